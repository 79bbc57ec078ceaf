// A rule's runs: on a timeline, and in a list where one can be opened.

import { get, segment } from "../api.js";
import { h, isSelected } from "../dom.js";
import { Feed, redraw } from "../live.js";
import { clock, dateTime, duration, now, plural, sentence, titled } from "../words.js";
import { badge, empty, loaded, toneOf } from "./blocks.js";
import { Pager, select } from "./controls.js";
import { OpenRun } from "./run.js";

export { stages } from "./run.js";

const PAGE_SIZE = 20;
const STATUSES = "WAITING RUNNING COMPLETED FAILED KILLED REPLACED SKIPPED ABORTED DROPPED LATE".split(
  " ",
);

/** Pages of runs that stand still while one is read. `filters` gives the query, or null for none. */
export class RunList {
  pager = new Pager();
  opened = new OpenRun();
  runs = [];
  isHeld = false;
  #asked = null;
  #turn = 0;

  constructor(filters) {
    this.feed = new Feed(2, async () => {
      const query = { ...filters(), cursor: this.pager.cursor, limit: PAGE_SIZE };
      const [page, asked] = [await get("runs", query), JSON.stringify(query)];
      return { ...page, asked, strays: asked === this.#asked ? await this.#stray(page) : [] };
    });
    this.feed.isWanted = () => Boolean(filters());
    this.feeds = [this.feed, ...this.opened.feeds];
  }

  /** A run that is held on show may end after it has left the page, so each is asked in turn. */
  async #stray({ items }) {
    const known = new Set([this.opened.id, ...items.map((run) => run.id)]);
    const left = this.runs.filter((run) => !known.has(run.id) && (!run.finished_at || run.can_retry));
    if (!this.isHeld || !left.length) return [];
    const { id } = left[this.#turn++ % left.length];
    return get(`runs/${segment(id)}`).then(Array.of, () => []);
  }

  /** Call this before `entries`. New runs would push the one that is being read off the page. */
  update({ items, asked, strays }) {
    if (asked !== this.#asked) this.runs = items;
    this.isHeld = asked === this.#asked && (Boolean(this.opened.id) || isBeingRead());
    const fresh = new Map([...strays, ...items].map((run) => [run.id, run]));
    if (this.opened.run) fresh.set(this.opened.id, this.opened.run);
    this.runs = (this.isHeld ? this.runs : items).map((run) => fresh.get(run.id) ?? run);
    this.#asked = asked;
    if (!this.runs.some((run) => run.id === this.opened.id)) this.opened.id = "";
  }

  entries() {
    const one = (run) => entry(run, this.opened);
    return h("div.entries", { id: "runs" }, this.runs.map(one));
  }
}

export function runsPanel(name) {
  let status = "";
  const list = new RunList(() => ({ rule: name, status }));
  const { feed, pager } = list;
  const filter = (value) => {
    status = value;
    pager.reset();
    feed.refresh();
  };

  function body(page, summary) {
    list.update(page);
    const isBehind = page.items[0]?.id !== list.runs[0]?.id;
    const options = [["", "Any outcome"], ...STATUSES.map((one) => [one, titled(one)])];
    return [
      h(
        "div.padded.spread",
        h("p.muted", isBehind ? "Newer runs wait while you read this one." : "Newest first."),
        select("Outcome", options, status, filter),
      ),
      list.runs.length
        ? [timeline(list.runs, !list.isHeld && !pager.cursor), list.entries()]
        : noRuns(summary, status),
      pager.view(feed, "Newer", "Older"),
    ];
  }

  const view = ({ summary }) => loaded(feed, (page) => body(page, summary));
  return { feeds: list.feeds, view };
}

function isBeingRead() {
  const list = document.getElementById("runs");
  return Boolean(list && (list.querySelector("[open], :focus-visible") || isSelected(list)));
}

function noRuns({ kind }, status) {
  if (status) return empty("No such runs", ["Choose another outcome."]);
  const next =
    kind === "window"
      ? "Publish to its input. A run starts when the window closes."
      : "Wait for its trigger, or run it now.";
  return empty("No runs yet", [next]);
}

const startOf = (run) => Date.parse(run.started_at ?? run.created_at);
const endOf = (run) => (run.finished_at ? Date.parse(run.finished_at) : now());

function timeline(runs, reachesNow) {
  const from = Math.min(...runs.map(startOf));
  const to = Math.max(from + 1000, reachesNow ? now() : 0, ...runs.map(endOf));
  const share = (length) => `${(Math.max(0, length) * 100) / (to - from)}%`;
  const mark = (run) =>
    h("i", {
      key: run.id,
      class: toneOf(run.status),
      title: `${titled(run.status)}, ${dateTime(startOf(run))}`,
      style: { left: share(startOf(run) - from), width: share(endOf(run) - startOf(run)) },
      onclick: () => {
        const details = document.getElementById(`run-${run.id}`);
        details.open = true;
        details.firstChild.focus();
      },
    });
  const words = now() - from > 12 * 3_600_000 ? dateTime : clock;
  return h(
    "div.timeline",
    { role: "img", "aria-label": `A timeline of the ${plural(runs.length, "run")} below` },
    h("div.track", h("div", runs.map(mark))),
    h("div.axis", h("span", words(from)), h("span", words(to))),
  );
}

function entry(run, opened) {
  const facts = [
    run.cause,
    run.messages > 0 && plural(run.messages, "message"),
    run.dead_letters > 0 && plural(run.dead_letters, "dead letter"),
    run.parked && "parked",
  ];
  const took = run.started_at && duration(Math.max(0, endOf(run) - startOf(run)) / 1000);
  const isOpen = run.id === opened.id;
  const ontoggle = ({ target }) => {
    if (target.open !== (run.id === opened.id)) opened.open(target.open ? run.id : "");
    redraw();
  };
  return h(
    "details",
    { key: run.id, id: `run-${run.id}`, open: isOpen, ontoggle },
    h(
      "summary",
      badge(run.status),
      h("time", { datetime: run.started_at ?? run.created_at }, dateTime(startOf(run))),
      h(
        "span.what",
        facts.filter(Boolean).join(" · "),
        run.reason && h("small", sentence(run.reason)),
      ),
      h("span.muted", took),
    ),
    isOpen && h("div.stack", opened.view()),
  );
}
