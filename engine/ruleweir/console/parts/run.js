// One run in full: its period, input, attempts, neighbours and log.

import { call, parseExactly, segment } from "../api.js";
import { h } from "../dom.js";
import { link } from "../links.js";
import { Feed } from "../live.js";
import { dateTime, duration, number, sentence } from "../words.js";
import { badge, notice } from "./blocks.js";
import { cancelRun, retryRun } from "./commands.js";
import { attemptName, logFeed, logView } from "./run-log.js";

/** Follows the run that is open by its id, so it stays true whatever list it was found in. */
export class OpenRun {
  id = "";
  #detail = new Feed(2, async () => {
    const { id } = this;
    const run = await call("GET", `runs/${segment(id)}`, { parse: parseRun });
    // The log of a run that has just been opened does not wait for its turn.
    if (!this.run) setTimeout(() => this.#log.isWanted() && this.#log.refresh());
    return { id, run };
  });
  #log = logFeed(() => this.run);
  feeds = [this.#detail, this.#log];

  constructor(id = "") {
    this.id = id;
    this.#detail.isWanted = () => Boolean(this.id);
  }

  get run() {
    return this.id && this.#detail.value?.id === this.id ? this.#detail.value.run : null;
  }

  async open(id) {
    this.id = id;
    this.#detail.value = this.#detail.error = this.#log.error = null;
    this.#log.dueAt = 0;
    if (id) await this.#detail.refresh();
  }

  view() {
    const { error } = this.#detail;
    if (error?.status) return notice("bad", sentence(error.message));
    return this.run ? details(this.run, this.#log) : h("p.muted", "Loading…");
  }
}

function parseRun(text) {
  const { payload, events } = parseExactly(text);
  return { ...JSON.parse(text), payload, events };
}

/** A run's own times are shown in its zone, in which its dates are meant. */
export function inZone(iso, timeZone) {
  const style = { dateStyle: "medium", timeStyle: "medium" };
  try {
    return new Date(iso).toLocaleString("en-GB", { ...style, timeZone });
  } catch {
    return `${dateTime(iso)} (your time)`; // The browser does not know that zone.
  }
}

function details(run, log) {
  const at = (iso) => inZone(iso, run.timezone);
  const fact = (name, value) => value && h("div", { key: name }, h("dt", name), h("dd", value));
  const json = (value) => h("pre", JSON.stringify(value, null, 2));
  const failed = run.attempts.filter((attempt) => attempt.error);
  const through = run.through ? ` through ${at(run.through)}` : "";
  const { period_start: start, period_end: end, events, event_count: eventCount } = run;
  return [
    h("div.row", retryRun(run), cancelRun(run)),
    h(
      "dl.facts",
      fact("Run", h("a", { href: link("run", { id: run.id }) }, h("code", run.id))),
      fact("For", `${at(run.logical_time)}${through} (${run.timezone})`),
      fact("Period", start !== end && `${at(start)} to ${at(end)}`),
      fact("Before it", neighbours(run.before, run.timezone)),
      fact("After it", neighbours(run.after, run.timezone)),
      fact("Actions", [run.earlier_batches && h("p", run.earlier_batches), stages(run)]),
      fact("Attempts", failed.length > 0 && h("ol.attempts", run.attempts.map(attempt))),
      fact("Failover", run.failover.length > 0 && run.failover.map((result) => h("p", result))),
      fact("Log", run.started_at && logView(log, run)),
      fact("Payload", run.payload !== null && json(run.payload)),
      fact(
        "Events",
        eventCount > 0 && [
          json(events),
          eventCount > events.length && h("small", `The first of ${number(eventCount)}.`),
        ],
      ),
    ),
  ];
}

function neighbours(runs, zone) {
  const one = ({ id, rule, status, logical_time: time }) =>
    h(
      "p.pair",
      { key: id },
      h("a", { href: link("run", { id }) }, rule),
      badge(status),
      h("span.muted", inZone(time, zone)),
    );
  return runs.length > 0 && runs.map(one);
}

function attempt(one) {
  const when = one.started_at ? `${dateTime(one.started_at)}, ` : "";
  return h(
    "li",
    { class: one.error ? "bad" : "good" },
    h("span.dot", attemptName(one)),
    h("span.muted", ` · ${when}${one.error ? "failed" : "done"} in ${duration(one.seconds)}`),
    one.error && h("p", sentence(one.error)),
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
