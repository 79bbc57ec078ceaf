// A page of rules, with its search and filters, and the tables that show it.

import { get } from "../api.js";
import { h } from "../dom.js";
import { ruleLink } from "../links.js";
import { Feed, debounced } from "../live.js";
import { ratesOf, record } from "../samples.js";
import { number, plural, sentence, short } from "../words.js";
import { badge, empty, moment, none, ruleBadge, ruleName, table } from "./blocks.js";
import { sparkline, windowMeter } from "./charts.js";
import { flush, pauseOrResume, replayAll, runNow } from "./commands.js";
import { Pager, select } from "./controls.js";

const PAGE_SIZE = 25;
// A search reads every rule's text, so it is not repeated each second.
const SEARCH_SECONDS = 5;
const STATUSES = ["Running", "Paused", "Stopped", "Created", "Removed", "Archived"];

export class RuleList {
  pager = new Pager();

  constructor(kind, seconds) {
    this.filters = { kind, search: "", status: "" };
    this.feed = new Feed(seconds, async () => {
      const page = await get("rules", {
        ...this.filters,
        cursor: this.pager.cursor,
        limit: PAGE_SIZE,
      });
      record(page.items);
      return page;
    });
    this.reload = () => {
      this.feed.seconds = this.filters.search ? SEARCH_SECONDS : seconds;
      this.pager.reset();
      this.feed.refresh();
    };
    this.reloadSoon = debounced(300, this.reload);
  }

  get isNarrowed() {
    return Boolean(this.filters.search || this.filters.status || this.pager.cursor);
  }

  choice(label, filter, options) {
    return select(label, options, this.filters[filter], (value) => {
      this.filters[filter] = value;
      this.reload();
    });
  }

  controls() {
    const oninput = (event) => {
      this.filters.search = event.target.value;
      this.reloadSoon();
    };
    const { search } = this.filters;
    return [
      h("input", {
        type: "search",
        placeholder: "Search",
        "aria-label": "Search rules",
        value: search,
        oninput,
      }),
      this.choice("Status", "status", [["", "Any status"], ...STATUSES.map((one) => [one, one])]),
    ];
  }
}

export const noMatch = () => empty("No rule matches", ["Change the search or the filters."]);

const byName = (rule) => rule.name;
const problem = (rule) => rule.problem && h("small.problem", sentence(rule.problem));
const STATE = { head: "State", class: "state", cell: ruleBadge };
const count = (head, cell) => ({ head, class: "number", cell });

function books({ books: b }) {
  const parts = ["done", "filtered", "duplicates", "dead_letters", "pending"];
  const title = parts.map((part) => `${number(b[part])} ${part.replace("_", " ")}`).join(" + ");
  return h("span", { title }, short(b.received));
}

function deadLetters({ name, books: { dead_letters } }) {
  return dead_letters ? h("a.warn", { href: ruleLink(name, "letters") }, short(dead_letters)) : 0;
}

export function flowTable(rules) {
  const about = (rule) => [ruleName(rule.name), h("small", sentence(rule.schedule)), problem(rule)];
  const columns = [
    { head: "Rule", class: "lead", cell: about },
    STATE,
    { head: "Rate", class: "gauge", cell: (rule) => sparkline(ratesOf(rule.name)) },
    { head: "Window", class: "gauge", cell: (rule) => windowMeter(rule.window) },
    count("Backlog", (rule) => (rule.queued === null ? none() : short(rule.queued))),
    count("Received", books),
    count("Done", (rule) => short(rule.books.done)),
    count("Pending", (rule) => short(rule.books.pending)),
    count("Dead", deadLetters),
    { head: "Actions", class: "actions", cell: (r) => [replayAll(r), flush(r), pauseOrResume(r)] },
  ];
  return table("Rules with an input", columns, rules, byName);
}

export function scheduleTable(rules) {
  const last = ({ last_run: run }) =>
    run ? h("span.pair", badge(run.status), moment(run.started_at ?? run.created_at)) : none();
  const next = (rule) => [
    moment(rule.next_run),
    rule.waiting > 0 && h("small", `${plural(rule.waiting, "run")} waiting`),
  ];
  const columns = [
    { head: "Rule", class: "lead", cell: (rule) => [ruleName(rule.name), problem(rule)] },
    STATE,
    { head: "Timing", class: "timing", cell: (rule) => sentence(rule.schedule) },
    count("Fired", (rule) => number(rule.fired)),
    { head: "Last run", class: "last", cell: last },
    { head: "Next run", class: "next", cell: next },
    { head: "Actions", class: "actions", cell: (rule) => [runNow(rule), pauseOrResume(rule)] },
  ];
  return table("Schedules", columns, rules, byName);
}
