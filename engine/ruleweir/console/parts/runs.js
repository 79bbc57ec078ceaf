// A rule's runs: on a timeline, and each with its stages.

import { get } from "../api.js";
import { h, isSelected } from "../dom.js";
import { Feed, redraw } from "../live.js";
import { clock, dateTime, duration, now, plural, sentence, titled } from "../words.js";
import { badge, empty, loaded, toneOf } from "./blocks.js";
import { cancelRun, retryRun } from "./commands.js";
import { Pager, select } from "./controls.js";

const PAGE_SIZE = 20;
const STATUSES = "WAITING RUNNING COMPLETED FAILED KILLED REPLACED SKIPPED ABORTED DROPPED LATE".split(
  " ",
);

export function runsPanel(name) {
  const pager = new Pager();
  let status = "";
  let shown = { asked: null, runs: [] };
  const feed = new Feed(2, async () => {
    const query = { rule: name, status, cursor: pager.cursor, limit: PAGE_SIZE };
    return { ...(await get("runs", query)), asked: JSON.stringify(query) };
  });
  const filter = (value) => {
    status = value;
    pager.reset();
    feed.refresh();
  };

  function body({ items, asked }, summary) {
    // New runs would push the one that is being read down the page, and then off it.
    const isHeld = asked === shown.asked && isBeingRead();
    const fresh = new Map(items.map((run) => [run.id, run]));
    shown = { asked, runs: isHeld ? shown.runs.map((run) => fresh.get(run.id) ?? run) : items };
    const isBehind = items[0]?.id !== shown.runs[0]?.id;
    const options = [["", "Any outcome"], ...STATUSES.map((one) => [one, titled(one)])];
    return [
      h(
        "div.padded.spread",
        h("p.muted", isBehind ? "Newer runs wait while you read this one." : "Newest first."),
        select("Outcome", options, status, filter),
      ),
      shown.runs.length
        ? [
            timeline(shown.runs, !isHeld && !pager.cursor),
            h("div.entries", { id: "runs" }, shown.runs.map(entry)),
          ]
        : noRuns(summary, status),
      pager.view(feed, "Newer", "Older"),
    ];
  }

  return { feeds: [feed], view: ({ summary }) => loaded(feed, (page) => body(page, summary)) };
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

function entry(run) {
  const facts = [
    run.cause,
    run.messages > 0 && plural(run.messages, "message"),
    run.dead_letters > 0 && plural(run.dead_letters, "dead letter"),
    run.parked && "parked",
  ];
  const took = run.started_at && duration(Math.max(0, endOf(run) - startOf(run)) / 1000);
  const ticks =
    dateTime(run.logical_time) + (run.through ? ` through ${dateTime(run.through)}` : "");
  return h(
    "details",
    { key: run.id, id: `run-${run.id}`, ontoggle: redraw },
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
    h(
      "div.stack",
      h("p.muted", "Run ", h("code", run.id), `, for ${ticks}`),
      run.earlier_batches && h("p", run.earlier_batches),
      stages(run),
      run.failover.map((result) => h("p", h("b", "Failover: "), result)),
      h("div.row", retryRun(run), cancelRun(run)),
    ),
  );
}

export function stages(run) {
  const stage = ({ action, state, result, seconds, files }) =>
    h(
      "li",
      h("b", action),
      h("span.muted", ` ${state} in ${duration(seconds)}`),
      result && h("p", result),
      files.map((file) => !result.includes(file) && h("code.file", file)),
    );
  return run.stages.length
    ? h("ol.stages", run.stages.map(stage))
    : h("p.muted", "No action has finished.");
}
