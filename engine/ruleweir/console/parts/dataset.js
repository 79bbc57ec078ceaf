// What a rule has written. Its columns and rows come from the file system, so only on request.

import { call, get, parseExactly, rulePath } from "../api.js";
import { h } from "../dom.js";
import { Feed } from "../live.js";
import { dateTime } from "../words.js";
import { empty, loaded, rowsTable, table } from "./blocks.js";
import { select } from "./controls.js";

const MOST_FILES = 10;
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
  { head: "Since", cell: (one) => dateTime(one.since) },
];

export function datasetPanel(name) {
  let dataset = "";
  let rows = null;
  let dialect = "";
  let ddl = null;
  const runs = new Feed(Infinity, () => get("runs", { rule: name, limit: MOST_FILES }));
  const columns = new Feed(Infinity, () => get(`${rulePath(name)}/columns`, { dataset }));

  function read(chosen) {
    dataset = chosen;
    rows = columns.value = null;
    columns.refresh();
    readDdl("");
  }

  function readDdl(chosen) {
    dialect = chosen;
    const query = { dataset, dialect };
    ddl = dialect ? new Feed(Infinity, () => get(`${rulePath(name)}/ddl`, query)) : null;
    ddl?.refresh();
  }

  function readRows() {
    const options = { query: { dataset }, parse: parseExactly };
    rows ??= new Feed(Infinity, () => call("GET", `${rulePath(name)}/rows`, options));
    rows.refresh();
  }

  function view({ datasets }) {
    if (!datasets.length) {
      return empty("This rule writes no files", ["Give it a ParquetAction or a FileAction."]);
    }
    if (!dataset) read(datasets[0]);
    const again = () => [runs, columns, ddl].forEach((feed) => feed?.refresh());
    const chooser =
      datasets.length > 1 &&
      select(
        "Dataset",
        datasets.map((one) => [one, one]),
        dataset,
        read,
      );
    const schema = (all) =>
      all.length
        ? table("Columns", COLUMNS, all)
        : h("p.padded.muted", "Columns appear with the first file.");
    return [
      h(
        "div.padded.spread",
        h("h3", "Schema of ", dataset),
        h("div.row", chooser, h("button", { onclick: again }, "Refresh")),
      ),
      columns.error ? h("p.padded.muted", columns.error.message) : loaded(columns, schema),
      columns.value?.length > 0 &&
        h(
          "div.padded.stack",
          h("h3", "Table definition"),
          h("div.row", select("Query engine", DIALECTS, dialect, readDdl)),
          ddl && loaded(ddl, (text) => h("pre", { tabindex: 0 }, text)),
        ),
      h(
        "div.padded.stack",
        h("h3", "Latest files"),
        loaded(runs, files),
        h("div.row", h("button", { onclick: readRows }, "Show the newest rows")),
        rows &&
          loaded(rows, (all) =>
            all.length ? rowsTable(all) : h("p.muted", "There are none yet."),
          ),
      ),
    ];
  }

  return { feeds: [runs], view };
}

function files({ items }) {
  const all = items.flatMap((run) => run.stages.flatMap((stage) => stage.files));
  if (!all.length) return h("p.muted", "Its latest runs wrote none.");
  return h(
    "div",
    all.slice(0, MOST_FILES).map((file) => h("code.file", file)),
  );
}
