// Whether data is flowing, what needs attention, and every rule's books.

import { get, isAdmin } from "../api.js";
import { h } from "../dom.js";
import { link } from "../links.js";
import { Feed } from "../live.js";
import {
  card,
  deadLetterFigure,
  empty,
  figure,
  heading,
  loaded,
  moment,
  ruleName,
  table,
} from "../parts/blocks.js";
import { noticeList } from "../parts/notices.js";
import { flowCharts } from "../parts/rates.js";
import { RuleList, flowTable, noMatch, scheduleTable } from "../parts/rule-list.js";
import { troubleList } from "../parts/troubles.js";
import { isAbsent, pulse, troubleCount } from "../pulse.js";
import { recordTotals, totalRates } from "../samples.js";
import { number, plural, rate, relative } from "../words.js";

const KINDS = [
  ["", "All rules"],
  ["window", "Windows"],
  ["trigger", "Triggers"],
];
const totals = new Feed(1, async () => {
  const sums = await get("totals");
  recordTotals(sums);
  return sums;
});
const charts = flowCharts();
let list;

export function overviewPage(query) {
  const kind = KINDS.some(([known]) => known === query.kind) ? query.kind : "";
  list = new RuleList({ ...query, kind });
  // Among thousands of schedules, the few rules that carry the data would be pages away.
  if (!Object.keys(query).length) list.prefer("window");
  totals.value = charts.feed.value = null;
  const feeds = [list.feed, totals, charts.feed];
  return { title: "Overview", feeds, view: () => pulse.value && view(pulse.value) };
}

function view(overview) {
  const counts = Object.entries(byState(overview)).filter(([, count]) => count);
  const page = list.feed.value;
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

const byState = ({ rules, ended }) =>
  ended ? { ...rules, Running: rules.Running - ended, Ended: ended } : rules;

function verdict(overview) {
  const points = totalRates();
  if (pulse.error || !points.length) return "Overview";
  const flows = points.at(-1) > 0;
  const words = flows ? "Data is flowing" : "No messages are coming";
  const count = troubleCount(overview);
  const problems = count > 0 && h("span.aside", ` · ${plural(count, "problem")}`);
  return [h("span.dot", { class: flows ? "good" : "plain" }, words), problems];
}

function troubles(overview) {
  return [
    troubleList(overview),
    noticeList(overview.notices),
    overview.noticed.map((books) => noticeList(books.notices, books.name)),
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

function flow({ queued, uncounted, pending, parked, dead_letters, has_dead_letters }) {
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
        queued === null ? "–" : number(queued),
        isPartial ? `${plural(uncounted, "rule")} still to count` : "waiting at the broker",
      ),
      figure(
        "Pending",
        number(pending),
        parked ? `${number(parked)} parked` : "in windows and runs",
      ),
      deadLetterFigure(dead_letters, has_dead_letters),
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
