// The runs of a rule's chain, by date. A cell opens that date's runs below the grid.

import { get, rulePath } from "../api.js";
import { h } from "../dom.js";
import { here, link, remember, ruleLink } from "../links.js";
import { Feed, redraw } from "../live.js";
import { number, plural, titled } from "../words.js";
import { backfill, runFor } from "./backfill.js";
import { loaded, toneOf } from "./blocks.js";
import { RunList } from "./runs.js";

const DAY_MS = 86_400_000;
const MARKS = { good: "✓", bad: "✕", busy: "▸", warn: "…", plain: "–" };
const LEGEND = { good: "Completed", bad: "Failed", busy: "Running", warn: "Waiting", plain: "Other" };
const tidy = new Intl.NumberFormat("en", { notation: "compact" });

const isDate = (text) => /^(19|2\d)\d\d-\d\d-\d\d$/.test(text) && !Number.isNaN(Date.parse(text));
const moved = (date, days) => new Date(Date.parse(date) + days * DAY_MS).toISOString().slice(0, 10);
const worded = (date, parts) =>
  new Date(date).toLocaleDateString("en-GB", { ...parts, timeZone: "UTC" });

export function gridPanel(name) {
  const { query } = here();
  const days = innerWidth < 760 ? 7 : innerWidth < 1100 ? 14 : 21;
  let last = isDate(query.last) ? query.last : "";
  let chosen = query.of && isDate(query.date) ? { rule: query.of, date: query.date } : null;
  const feed = new Feed(2, () => get(`${rulePath(name)}/grid`, { last, days }));
  const list = new RunList(
    () => chosen && { rule: chosen.rule, first: chosen.date, last: chosen.date },
  );
  const keepPlace = () =>
    remember(link("rule", { name, tab: "dates", last, of: chosen?.rule, date: chosen?.date }));

  function show(date) {
    last = date;
    keepPlace();
    feed.refresh();
  }

  async function choose(rule, date) {
    const own = (chosen = { rule, date });
    keepPlace();
    list.pager.reset();
    list.feed.value = null;
    redraw();
    await list.feed.refresh();
    const items = list.feed.value?.items;
    if (chosen === own && items?.length === 1) await list.opened.open(items[0].id);
  }

  function cell({ rule }, { date, counts }) {
    const found = Object.entries(counts).sort();
    const total = found.reduce((sum, [, count]) => sum + count, 0);
    const said = found.map(([status, count]) => `${number(count)} ${status.toLowerCase()}`);
    const label = `${rule}, ${date}: ${said.join(", ") || "no runs"}`;
    const share = ([status, count]) =>
      h("i", { key: status, class: toneOf(status), style: { flexGrow: count } });
    const props = {
      title: label,
      "aria-label": label,
      "aria-pressed": chosen?.rule === rule && chosen.date === date,
      onclick: () => choose(rule, date),
    };
    const mark = total > 1 ? tidy.format(total) : total === 1 && MARKS[toneOf(found[0][0])];
    return h("td", { key: date }, h("button", props, found.map(share), h("span", mark)));
  }

  function row(one) {
    const notes = [one.status !== "Running" && titled(one.status), one.timezone].filter(Boolean);
    return h(
      "tr",
      { key: one.rule },
      h(
        "th",
        { scope: "row" },
        h("a.name", { href: ruleLink(one.rule, "dates") }, one.rule),
        h("small", notes.join(" · ")),
      ),
      one.cells.map((day) => cell(one, day)),
    );
  }

  function controls({ dates, rows }) {
    const end = last || dates.at(-1);
    const onchange = ({ target }) => isDate(target.value) && show(target.value);
    const starts = rows.filter((one) => one.can_backfill);
    return h(
      "div.padded.spread",
      h(
        "div.row",
        h("button", { onclick: () => show(moved(end, -days)) }, "Earlier"),
        h("input", { type: "date", "aria-label": "Last date", value: end, onchange }),
        h("button", { onclick: () => show(moved(end, days)) }, "Later"),
        last && h("button.quiet", { onclick: () => show("") }, "Today"),
      ),
      h(
        "div.row",
        starts.map((one) => backfill(one, dates, (date) => dates.includes(date) || show(date))),
      ),
    );
  }

  function runsOfDate({ rows }) {
    const own = rows.find((one) => one.rule === chosen.rule);
    const body = (page) => {
      list.update(page);
      return list.runs.length
        ? [list.entries(), list.pager.view(list.feed, "Newer", "Older")]
        : h("p.loading", "It has no run for this date.");
    };
    return h(
      "section.dated",
      { "aria-label": "Runs of the chosen date" },
      h(
        "div.padded.spread",
        h("h3", `${chosen.rule}, ${worded(chosen.date, { dateStyle: "full" })}`),
        own && runFor(own, chosen.date),
      ),
      loaded(list.feed, body),
    );
  }

  const body = (grid) => [
    controls(grid),
    h(
      "div.scroller.grid",
      h(
        "table",
        { "aria-label": "Runs by date" },
        h("thead", h("tr", h("td"), grid.dates.map(dateHead))),
        h("tbody", grid.rows.map(row)),
      ),
    ),
    legend(grid),
    chosen && runsOfDate(grid),
  ];
  return { feeds: [feed, ...list.feeds], view: () => loaded(feed, body) };
}

function dateHead(date, at) {
  const month = (at === 0 || date.endsWith("-01")) && worded(date, { month: "short" });
  return h(
    "th",
    { key: date, scope: "col", title: worded(date, { dateStyle: "full" }) },
    h("b", month),
    h("span", Number(date.slice(8))),
    h("small", worded(date, { weekday: "narrow" })),
  );
}

function legend({ left_out: leftOut }) {
  return h(
    "div.row.legend",
    Object.entries(LEGEND).map(([tone, words]) => h("span.dot", { class: tone }, words)),
    leftOut > 0 && h("span", `${plural(leftOut, "more distant rule")} not shown.`),
  );
}
