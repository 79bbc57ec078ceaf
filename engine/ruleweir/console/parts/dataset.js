// What a rule has written: its files, columns and rows. They come from the file system, so they are
// read only while the tab is open, and again only once something may have changed.

import { call, get, parseExactly, rulePath } from "../api.js";
import { h } from "../dom.js";
import { Feed } from "../live.js";
import { dateTime, sentence } from "../words.js";
import { empty, loaded, none, rowsTable, table } from "./blocks.js";
import { contentsView } from "./contents.js";
import { select } from "./controls.js";

// Upkeep changes files with no run of this rule.
const KEPT_MS = 60_000;
// A listing is not repeated for this many times as long as it took, so a large dataset costs little.
const REST = 10;
const DIALECTS = [
  ["", "Choose a query engine"],
  ["hive", "Hive"],
  ["spark", "Spark"],
  ["trino", "Trino"],
  ["duckdb", "DuckDB"],
];
const COLUMNS = [
  {
    head: "Column",
    class: "lead",
    cell: (one) => [h("b", one.name), " ", one.partition && h("span.badge", "partition")],
  },
  { head: "Type", cell: (one) => h("code", one.type) },
  { head: "Since", cell: (one) => (one.since ? dateTime(one.since) : none()) },
];

export function datasetPanel(name) {
  const datasets = new Feed(Infinity, () => get(`${rulePath(name)}/datasets`));
  let version = null;
  let shown = null;

  function body(all, summary) {
    if (!all.length) {
      return empty("This rule writes no files", [
        "Give it an action that writes files or a table.",
      ]);
    }
    const chosen = all.find((one) => one.id === shown?.dataset.id) ?? all[0];
    if (chosen !== shown?.dataset) shown = new DatasetView(name, chosen);
    shown.follow(summary);
    const choose = (id) => {
      shown = new DatasetView(
        name,
        all.find((one) => one.id === id),
      );
      shown.follow(summary);
    };
    const options = all.map((one) => [one.id, one.id === one.name ? one.id : labelOf(one)]);
    return [
      h(
        "div.padded.spread",
        h("h3", "Dataset ", chosen.name),
        h(
          "div.row",
          all.length > 1 && select("Dataset", options, chosen.id, choose),
          h("button", { onclick: () => shown.read() }, "Refresh"),
        ),
      ),
      h("div", { key: chosen.id }, shown.view()),
    ];
  }

  function view({ summary }) {
    if (version !== null && version !== summary.version) datasets.dueAt = 0;
    version = summary.version;
    return loaded(datasets, (all) => body(all, summary));
  }

  return { feeds: [datasets], view };
}

const labelOf = ({ id, name, action }) => `${name} (${id}, ${action})`;

class DatasetView {
  #mark = null;
  #readAt = 0;
  #restsUntil = 0;
  #dialect = "";
  #ddl = null;
  #rows = null;

  constructor(rule, dataset) {
    this.dataset = dataset;
    this.feedOf = (what, query, parse) => {
      const options = { query: { dataset: dataset.id, ...query }, parse };
      return new Feed(Infinity, () => call("GET", `${rulePath(rule)}/${what}`, options));
    };
    this.contents = this.feedOf("contents");
    this.columns = dataset.has_schema ? this.feedOf("columns") : null;
  }

  /** Reads the dataset again if a run has moved on since, or if what is shown is old. */
  follow({ books, last_run: run }) {
    const mark = JSON.stringify([books.done, run?.id, run?.status, run?.stages]);
    const isOld = mark !== this.#mark || performance.now() > this.#readAt + KEPT_MS;
    if (!isOld || performance.now() < this.#restsUntil) return;
    this.#mark = mark;
    this.read();
  }

  async read() {
    this.#readAt = performance.now();
    this.#restsUntil = Infinity;
    await this.contents.refresh();
    // Asking for the columns of a dataset with no files would only be refused.
    if (this.contents.value?.files !== 0) {
      await Promise.all([this.columns, this.#ddl, this.#rows].map((feed) => feed?.refresh()));
    }
    this.#restsUntil = performance.now() + REST * (performance.now() - this.#readAt);
  }

  view() {
    const hasFiles = this.contents.value?.files > 0;
    // A plug-in's dataset may have columns, but no way to list its files.
    const hasSchema = this.columns && (hasFiles || this.columns.value);
    return [loaded(this.contents, contentsView), hasSchema && this.#schema()];
  }

  #schema() {
    const { columns } = this;
    const readDdl = (dialect) => {
      this.#dialect = dialect;
      this.#ddl = dialect ? this.feedOf("ddl", { dialect }) : null;
      this.#ddl?.refresh();
    };
    const readRows = () => (this.#rows ??= this.feedOf("rows", {}, parseExactly)).refresh();
    const rows = (all) => (all.length ? rowsTable(all) : h("p.muted", "There are none yet."));
    if (columns.error) return h("p.padded.muted.section", sentence(columns.error.message));
    return [
      h("h3.padded.section", "Schema"),
      loaded(columns, (all) => table("Columns", COLUMNS, all)),
      h(
        "div.padded.stack.section",
        h(
          "div.row",
          h("button", { onclick: readRows }, "Show the newest rows"),
          select("Query engine", DIALECTS, this.#dialect, readDdl),
        ),
        this.#rows && loaded(this.#rows, rows),
        this.#ddl && loaded(this.#ddl, (text) => h("pre", { tabindex: 0 }, text)),
      ),
    ];
  }
}
