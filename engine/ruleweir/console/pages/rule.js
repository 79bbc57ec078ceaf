// One rule: its books, and a tab each for its runs, dead letters, data and text.

import { call, get, isAdmin, parseExactly, rulePath } from "../api.js";
import { h } from "../dom.js";
import { link, rememberQuery } from "../links.js";
import { Feed } from "../live.js";
import {
  deadLetterFigure,
  empty,
  figure,
  heading,
  loaded,
  moment,
  notice,
  ruleBadge,
} from "../parts/blocks.js";
import { windowMeter } from "../parts/charts.js";
import { archive, flush, pauseOrResume, remove, retryParked, runNow } from "../parts/commands.js";
import { tabs } from "../parts/controls.js";
import { datasetPanel } from "../parts/dataset.js";
import { gridPanel } from "../parts/grid.js";
import { lettersPanel } from "../parts/letters.js";
import { noticeList } from "../parts/notices.js";
import { flowCharts } from "../parts/rates.js";
import { runsPanel } from "../parts/runs.js";
import { tailPanel } from "../parts/tail.js";
import { cronOf, lookUp } from "../rule-text.js";
import { ratesOf, record } from "../samples.js";
import { dateTime, number, plural, sentence } from "../words.js";

export function rulePage({ name = "", tab: asked }) {
  if (!name.trim()) return { title: "No such rule", feeds: [], view: () => missing("") };
  const detail = new Feed(1, async () => {
    const found = await get(rulePath(name));
    record([found.summary]);
    return found;
  });
  const isGone = () => detail.error?.status === 404;
  detail.isWanted = () => !isGone();
  const panels = {
    runs: runsPanel(name),
    dates: gridPanel(name),
    messages: tailPanel(name),
    letters: lettersPanel(name),
    data: datasetPanel(name),
    text: textPanel(name),
  };
  let tab = Object.hasOwn(panels, asked) ? asked : "runs";
  for (const [id, panel] of Object.entries(panels)) {
    for (const feed of panel.feeds) onlyWhile(feed, () => tab === id && !isGone());
  }
  const charts = flowCharts(name);
  onlyWhile(charts.feed, () => Boolean(detail.value?.summary.window) && !isGone());
  const choose = (id) => {
    tab = id;
    rememberQuery({ tab: id });
    for (const feed of panels[id].feeds) if (feed.isWanted()) feed.refresh();
  };

  function view(found) {
    const { summary } = found;
    const labels = {
      runs: "Runs",
      dates: "By date",
      ...((summary.window || tab === "messages") && { messages: "Messages" }),
      letters: "Dead letters",
      data: "Files and schema",
      text: "Definition",
    };
    return [
      top(found),
      summary.problem &&
        notice("bad", "This rule needs attention", sentence(summary.problem), retryParked(summary)),
      noticeList(found.books.notices, summary.name),
      summary.window ? flow(summary, charts) : timing(summary),
      h("section.card", tabs("About this rule", labels, tab, choose, panels[tab].view(found))),
    ];
  }

  return {
    title: name,
    feeds: [detail, charts.feed, ...Object.values(panels).flatMap((panel) => panel.feeds)],
    view: () => (isGone() ? missing(detail.error.message) : loaded(detail, view)),
  };
}

function onlyWhile(feed, isShown) {
  const { isWanted } = feed;
  feed.isWanted = () => isShown() && isWanted();
}

const missing = (why) =>
  h(
    "section.card",
    empty("No such rule", [why], h("a.button", { href: link("") }, "See all rules")),
  );

function top({ summary, definition }) {
  const description = lookUp(definition, "RuleDescription");
  const cron = cronOf(definition);
  return heading(
    [h("span", summary.name), " ", ruleBadge(summary)],
    [sentence(summary.schedule), description && [" · ", String(description)]],
    runNow(summary),
    flush(summary),
    pauseOrResume(summary),
    cron &&
      h(
        "a.button",
        { href: link("cron", { ...cron, rule: summary.name }) },
        "Open in the generator",
      ),
    isAdmin() &&
      h(
        "a.button",
        { href: link("editor", { rule: summary.name }) },
        summary.file ? "Try" : "Edit",
      ),
  );
}

function flow({ name, books, window, queued, next_run, has_dead_letters }, charts) {
  const left = `${number(books.filtered)} filtered, ${number(books.duplicates)} duplicates`;
  return h(
    "section.card.flow",
    { "aria-label": "Message counts" },
    h(
      "dl.figures.six",
      figure("Received", number(books.received), left),
      figure(
        "Done",
        number(books.done),
        books.rescued ? `${plural(books.rescued, "value")} rescued` : plural(books.runs, "run"),
      ),
      figure(
        "Pending",
        number(books.pending),
        `${number(books.parked)} parked`,
        books.parked > 0 && "bad",
      ),
      deadLetterFigure(books.dead_letters, has_dead_letters),
      figure("Backlog", queued === null ? "–" : number(queued), "at the broker"),
      h(
        "div.figure",
        h("dt", "Window"),
        h("dd", windowMeter(window), next_run && h("small", "Next run ", moment(next_run))),
      ),
    ),
    charts.view(ratesOf(name)),
  );
}

function timing({ fired, waiting, last_run: last, next_run: next, has_ended }) {
  const unplanned = has_ended ? "its schedule has ended" : "no time is planned";
  const lastAt = last && (last.started_at ?? last.created_at);
  return h(
    "section.card",
    { "aria-label": "Timing" },
    h(
      "dl.figures.across",
      figure("Fired", number(fired), fired === 1 ? "time" : "times"),
      figure("Last run", moment(lastAt), lastAt ? dateTime(lastAt) : "none yet"),
      figure("Next run", moment(next), next ? dateTime(next) : unplanned),
      figure("Waiting", number(waiting), "runs", waiting > 0 && "warn"),
    ),
  );
}

function textPanel(name) {
  let version = null;
  const text = new Feed(Infinity, () => call("GET", rulePath(name), { parse: parseExactly }));
  const view = ({ summary }) => {
    if (version !== null && version !== summary.version) text.dueAt = 0;
    version = summary.version;
    const source = summary.file ? ["from ", h("code", summary.file)] : "applied through the API";
    return h(
      "div.padded.stack",
      h(
        "div.spread",
        h("p.muted", `Version ${version}, `, source),
        h("div.row", archive(summary), remove(summary)),
      ),
      isAdmin() &&
        !summary.file &&
        !summary.can_delete &&
        h("p.muted", "It can be deleted once it has no run, pending message or dead letter."),
      loaded(text, ({ definition }) => h("pre", JSON.stringify(definition, null, 2))),
    );
  };
  return { feeds: [text], view };
}
