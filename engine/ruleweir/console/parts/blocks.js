// The small pieces that pages are made of.

import { h } from "../dom.js";
import { ruleLink } from "../links.js";
import { dateTime, number, relative, sentence, short, titled } from "../words.js";

const TONES = {
  Running: "good",
  COMPLETED: "good",
  RUNNING: "busy",
  WAITING: "warn",
  Paused: "warn",
  Stopped: "warn",
  Failing: "bad",
  FAILED: "bad",
  KILLED: "bad",
};

export const toneOf = (status) => TONES[status] ?? "plain";
export const badge = (status) => h("span.badge", { class: toneOf(status) }, titled(status));
export const ruleName = (name) => h("a.name", { href: ruleLink(name) }, name);
export const none = () => h("span.muted", "–");

export function ruleBadge({ status, health, has_ended }) {
  if (status === "Running" && health === "failing") return badge("Failing");
  return badge(has_ended ? "Ended" : status);
}

/** A count for a narrow column. One that is shortened has its exact form as its title. */
export const brief = (value) =>
  h("span.brief", { title: short(value) !== number(value) && number(value) }, short(value));

export const moment = (iso) =>
  iso ? h("time", { datetime: iso, title: dateTime(iso) }, relative(iso)) : none();

export function heading(title, lead, ...actions) {
  return h("div.heading", h("div", h("h1", title), h("p.muted", lead)), h("div.row", actions));
}

export function card(title, aside, ...body) {
  return h("section.card", h("header", h("h2", title), h("div.row", aside)), body);
}

export function notice(tone, title, text, actions, key) {
  const said = h("div", h("strong", title), text && h("p", text));
  return h("div.notice", { class: tone, key }, said, actions && h("div.row", actions));
}

export function empty(title, lines, ...actions) {
  const said = lines.map((line) => h("p.muted", line));
  return h("div.empty", h("h2", title), said, h("div.row", actions));
}

export function figure(label, value, note, tone) {
  const shown = h(value?.length > 11 ? "b.long" : "b", { class: tone }, value);
  return h("div.figure", h("dt", label), h("dd", shown, h("small", note)));
}

/** The count includes the letters that were purged, which are no cause for alarm. */
export function deadLetterFigure(count, areStored) {
  const note = count > 0 && !areStored ? "all purged" : "set aside";
  return figure("Dead letters", number(count), note, areStored && "warn");
}

/** What a feed holds, or else why it holds nothing yet. */
export function loaded(feed, view) {
  const failed = feed.error && (feed.error.status || !feed.value);
  return [
    failed && notice("bad", sentence(feed.error.message)),
    feed.value ? view(feed.value) : !feed.error && h("p.loading", "Loading…"),
  ];
}

/** Each column has a `head` and a `cell`. On a narrow screen a row becomes a block of pairs. */
export function table(label, columns, items, keyOf = (_, at) => at) {
  const cell = (item) => (column) =>
    h("td", { class: column.class, "data-head": column.head }, column.cell(item));
  return h(
    "table.list",
    { "aria-label": label },
    h(
      "thead",
      h(
        "tr",
        columns.map((one) => h("th", { class: one.class, scope: "col" }, one.head)),
      ),
    ),
    h(
      "tbody",
      items.map((item, at) => h("tr", { key: keyOf(item, at) }, columns.map(cell(item)))),
    ),
  );
}

/** A dataset's rows, which may have any number of columns. */
export function rowsTable(rows) {
  const names = [...new Set(rows.flatMap(Object.keys))];
  const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const cells = (row) =>
    names.map((name) => h("td", row[name] == null ? none() : shown(row[name])));
  return h(
    "div.scroller",
    { tabindex: 0, role: "group", "aria-label": "Rows" },
    h(
      "table.rows",
      h(
        "thead",
        h(
          "tr",
          names.map((name) => h("th", { scope: "col" }, name)),
        ),
      ),
      h(
        "tbody",
        rows.map((row) => h("tr", cells(row))),
      ),
    ),
  );
}

export function faultList(faults) {
  const item = ({ place, text }) => h("li", place && [h("code", place), " "], text);
  return h("ul.faults", faults.map(item));
}

export const faultsOf = (error) => (error.faults.length ? error.faults : [{ text: error.message }]);
