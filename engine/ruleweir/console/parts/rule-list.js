// A page of rules, with its search and filters, and the tables that show it.

import { get } from "../api.js";
import { h } from "../dom.js";
import { rememberQuery, ruleLink } from "../links.js";
import { Feed, debounced } from "../live.js";
import { pulse } from "../pulse.js";
import { ratesOf, record } from "../samples.js";
import { number, plural, sentence, short } from "../words.js";
import { badge, brief, empty, moment, none, ruleBadge, ruleName, table } from "./blocks.js";
import { sparkline, windowMeter } from "./charts.js";
import { flush, pauseOrResume, replayAll, runNow } from "./commands.js";
import { Pager, select } from "./controls.js";

const PAGE_SIZE = 25;
// A search reads every rule's text, so it is not repeated each second.
const SEARCH_SECONDS = 5;
const STATUSES = "Failing Running Paused Stopped Ended Created Removed Archived".split(" ");

export class RuleList {
  pager = new Pager("after");
  #address = location.hash;
  #preferred = null;
  #isKindGuessed = false;

  /** The filters start as the address has them, and the address then follows them. */
  constructor({ kind = "", search = "", status = "" }) {
    this.filters = { kind, search, status: STATUSES.includes(status) ? status : "" };
    const read = (cursor) => get("rules", { ...this.filters, cursor, limit: PAGE_SIZE });
    const seconds = () => (this.filters.search ? SEARCH_SECONDS : 1);
    this.feed = new Feed(seconds(), async () => {
      const page = await this.#narrowed(await this.pager.load(read));
      record(page.items);
      return page;
    });
    this.reload = () => {
      this.feed.seconds = seconds();
      this.feed.refresh();
    };
    this.reloadSoon = debounced(300, this.reload);
  }

  /** Starts on this kind of rule, if there are some and all kinds would not fit one page. */
  prefer(kind) {
    this.#preferred = kind;
  }

  async #narrowed(page) {
    const kind = this.#preferred;
    if (!kind) return page;
    const some = page.next_cursor && (await get("rules", { kind, limit: PAGE_SIZE }));
    if (this.#preferred !== kind) return page;
    this.#preferred = null;
    if (!some?.items.length) return page;
    this.filters.kind = kind;
    this.#isKindGuessed = true;
    if (location.hash === this.#address) rememberQuery({ kind });
    return some;
  }

  /** A kind that nobody chose must not hide what a search or a filter would find. */
  #set(filter, value) {
    const changes = { ...(this.#isKindGuessed && { kind: "" }), [filter]: value };
    this.#preferred = null;
    this.#isKindGuessed = false;
    Object.assign(this.filters, changes);
    this.pager.reset();
    rememberQuery(changes);
  }

  get isNarrowed() {
    return Boolean(this.filters.search || this.filters.status || this.pager.cursor);
  }

  choice(label, filter, options) {
    return select(label, options, this.filters[filter], (value) => this.choose(filter, value));
  }

  choose(filter, value) {
    this.#set(filter, value);
    this.reload();
  }

  controls() {
    const oninput = (event) => {
      this.#set("search", event.target.value);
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
/** One that many rules have is cut to a line, since the overview says it once in full. */
function problem({ problem: text }) {
  const isShared = pulse.value?.shared_problems.some((one) => one.problem === text);
  return (
    text && h("small.problem", { style: { webkitLineClamp: isShared ? 1 : "" } }, sentence(text))
  );
}

const STATE = { head: "State", class: "state", cell: ruleBadge };
const count = (head, cell) => ({ head, class: "number", cell });

function books({ books: b }) {
  const parts = ["done", "filtered", "duplicates", "dead_letters", "pending"];
  const title = parts.map((part) => `${number(b[part])} ${part.replace("_", " ")}`).join(" + ");
  return h("span", { title: `${number(b.received)} = ${title}` }, short(b.received));
}

function deadLetters({ name, has_dead_letters, books: { dead_letters: count } }) {
  if (has_dead_letters) return h("a.warn", { href: ruleLink(name, "letters") }, brief(count));
  return count ? h("span.muted", { title: `${number(count)}, all purged` }, short(count)) : 0;
}

export function flowTable(rules) {
  const about = (rule) => [ruleName(rule.name), h("small", sentence(rule.schedule)), problem(rule)];
  const columns = [
    { head: "Rule", class: "lead", cell: about },
    STATE,
    { head: "Rate", class: "gauge", cell: (rule) => sparkline(ratesOf(rule.name)) },
    { head: "Window", class: "gauge", cell: (rule) => windowMeter(rule.window) },
    count("Backlog", (rule) => (rule.queued === null ? none() : brief(rule.queued))),
    count("Received", books),
    count("Done", (rule) => brief(rule.books.done)),
    count("Pending", (rule) => brief(rule.books.pending)),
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
