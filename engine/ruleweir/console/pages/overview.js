// Whether data is flowing, what needs attention, and every rule's books.

import { get, isAdmin } from "../api.js";
import { h } from "../dom.js";
import { link } from "../links.js";
import { Feed } from "../live.js";
import {
  card,
  empty,
  figure,
  heading,
  loaded,
  moment,
  notice,
  ruleName,
  table,
} from "../parts/blocks.js";
import { pauseOrResume, retryParked, runNow } from "../parts/commands.js";
import { noticeList } from "../parts/notices.js";
import { flowCharts } from "../parts/rates.js";
import { RuleList, flowTable, noMatch, scheduleTable } from "../parts/rule-list.js";
import { isAbsent, pulse, troubleCount } from "../pulse.js";
import { recordTotals, totalRates } from "../samples.js";
import { number, plural, rate, relative, sentence, short } from "../words.js";

const KINDS = [
  ["", "All rules"],
  ["window", "Windows"],
  ["trigger", "Triggers"],
];
const list = new RuleList("", 1);
const totals = new Feed(1, async () => {
  const sums = await get("totals");
  recordTotals(sums);
  return sums;
});
const charts = flowCharts();
let hasChosenKind = false;

export function overviewPage() {
  list.feed.value = totals.value = charts.feed.value = null;
  const feeds = [list.feed, totals, charts.feed];
  return { title: "Overview", feeds, view: () => pulse.value && view(pulse.value) };
}

function view(overview) {
  const counts = Object.entries(overview.rules).filter(([, count]) => count);
  const page = list.feed.value;
  if (page?.next_cursor && !hasChosenKind) preferWindows();
  const states = counts.map(([status, count]) => `${number(count)} ${status.toLowerCase()}`);
  const due = overview.next_due;
  const lead = [
    states.join(", "),
    due && [" · Next due: ", ruleName(due.rule), " ", relative(due.at)],
  ];
  const create = isAdmin() && h("a.button", { href: link("editor") }, "New rule");
  const hasRules = counts.length > 0 || page?.items.length > 0;
  return [
    heading(totals.value?.rules ? verdict(overview) : "Overview", lead, hasRules && create),
    h("div.stack", troubles(overview)),
    totals.value?.rules > 0 && flow(totals.value),
    hasRules ? loaded(list.feed, rules) : firstSteps(),
    overview.nodes.length > 1 && nodes(overview.nodes),
  ];
}

/** Among thousands of schedules, the few rules that carry the data would be pages away. */
async function preferWindows() {
  hasChosenKind = true;
  list.filters.kind = "window";
  await list.feed.refresh();
  if (list.feed.value?.items.length === 0) {
    list.filters.kind = "";
    list.reload();
  }
}

function verdict(overview) {
  const points = totalRates();
  if (pulse.error || !points.length) return "Overview";
  const flows = points.at(-1) > 0;
  const words = flows ? "Data is flowing" : "No messages are coming";
  const count = troubleCount(overview);
  const problems = count > 0 && h("span.aside", ` · ${plural(count, "problem")}`);
  return [h("span.dot", { class: flows ? "good" : "plain" }, words), problems];
}

function troubles({ nodes: all, refused_files, troubled, notices, noticed }) {
  const node = ({ id, host, state, pending, path }) =>
    notice(
      pending ? "bad" : "warn",
      `Node ${id} on ${host} is ${state}${pending ? `, and holds ${plural(pending, "message")}` : ""}`,
      [
        "Start it, or run ",
        h("code", "ruleweir drain"),
        " on its state directory, ",
        h("code", path),
        ".",
      ],
      null,
      id,
    );
  const rule = (one) => {
    const edit =
      isAdmin() && !one.file && h("a.button", { href: link("editor", { rule: one.name }) }, "Edit");
    const fixes = [
      retryParked(one),
      runNow(one),
      one.status === "Paused" && pauseOrResume(one),
      edit,
    ];
    const parked = one.books.parked > 0 && ` has ${plural(one.books.parked, "message")} parked`;
    return notice("bad", [ruleName(one.name), parked], sentence(one.problem), fixes, one.name);
  };
  const file = ([path, why]) => notice("warn", ["A rule file is refused: ", path], why, null, path);
  return [
    all.filter(isAbsent).map(node),
    troubled.map(rule),
    Object.entries(refused_files).map(file),
    noticeList(notices),
    noticed.map((books) => noticeList(books.notices, books.name)),
  ];
}

function rules({ items }) {
  const [flowing, timed] = [items.filter((one) => one.window), items.filter((one) => !one.window)];
  return card(
    "Rules",
    [list.controls(), list.choice("Kind", "kind", KINDS)],
    flowing.length > 0 && flowTable(flowing),
    timed.length > 0 && scheduleTable(timed),
    !items.length && noMatch(),
    list.pager.view(list.feed),
  );
}

function flow({ queued, uncounted, pending, parked, dead_letters: dead }) {
  const points = totalRates();
  const isPartial = queued !== null && uncounted > 0;
  return h(
    "section.card.flow",
    { "aria-label": "Flow" },
    h(
      "dl.figures",
      figure("Coming in", points.length ? rate(points.at(-1)) : "…", "messages a second"),
      figure(
        "Backlog",
        queued === null ? "–" : short(queued),
        isPartial ? `${plural(uncounted, "rule")} still to count` : "waiting at the broker",
      ),
      figure("Pending", short(pending), parked ? `${short(parked)} parked` : "in windows and runs"),
      figure("Dead letters", short(dead), "set aside", dead > 0 && "warn"),
    ),
    charts.view(points),
  );
}

function nodes(all) {
  const columns = [
    { head: "Node", class: "lead", cell: (node) => [h("b", node.id), h("small", node.host)] },
    {
      head: "State",
      cell: (node) => h("span.badge", { class: isAbsent(node) ? "bad" : "good" }, node.state),
    },
    { head: "Last seen", cell: (node) => moment(node.seen_at) },
    { head: "Processes", class: "number", cell: (node) => node.processes },
    { head: "Pending", class: "number", cell: (node) => number(node.pending) },
  ];
  return card(
    "Nodes",
    null,
    table("Nodes", columns, all, (node) => node.id),
  );
}

function firstSteps() {
  const lines = [
    "A rule says when to run and what to do.",
    [
      "Put a .json file in the rules directory: ",
      h("code", "ruleweir init"),
      " writes one to start from.",
    ],
  ];
  const ways = isAdmin() && [
    h("a.button.primary", { href: link("editor") }, "Write a rule"),
    h("a.button", { href: link("cron") }, "Build a schedule"),
  ];
  return h("section.card", empty("No rules yet", lines, ways));
}
