// The charts of a flow: its rate as this page watches it, or the engine's record of the last day.

import { get } from "../api.js";
import { h } from "../dom.js";
import { Feed, redraw } from "../live.js";
import { clock, duration, now, rate, span } from "../words.js";
import { loaded } from "./blocks.js";
import { plot } from "./charts.js";

const STORED = "ruleweir.range";
const RANGES = { live: "Live", day: "24 hours" };
const SHORTEST_SECONDS = 15;
const FEWEST_STEPS = 12;
const LAG_TOPS = [2, 10, 20, 60, 240, 600, 1200, 3600, 4 * 3600, 12 * 3600, 24 * 3600];

/** With no `rule`, these are the charts of all rules together. */
export function flowCharts(rule = "") {
  const feed = new Feed(10, () => get("rates", { rule }));
  // Until there is some history, the live chart says more.
  const range = () => localStorage.getItem(STORED) ?? (feed.value?.points.length > 3 ? "day" : "live");
  feed.isWanted = () => !feed.value || range() === "day";
  let pointed = null;

  function choice([id, words]) {
    const onclick = () => {
      localStorage.setItem(STORED, id);
      feed.dueAt = 0;
      redraw();
    };
    return h("button", { "aria-pressed": id === range(), onclick }, words);
  }

  function day({ step_seconds: step, points }) {
    const steps = stepsUntilNow(points, step * 1000);
    const point = (share) => {
      pointed = share;
      redraw();
    };
    const chosen = pointed === null ? null : steps[Math.floor(pointed * steps.length)];
    const one = (title, field, words, topOf) => {
      const values = steps.map((each) => each?.[field] ?? null);
      const peak = Math.max(0, ...values);
      const note = chosen
        ? `${words(chosen[field])} at ${clock(chosen.start).slice(0, 5)}`
        : points.length > 0 && `peak ${words(peak)}`;
      // Each value holds for its whole step, so it is drawn from that step's start to its end.
      const drawn = (top) => plot(values, values.length, top, true);
      const seconds = steps.length * step;
      const chart = { title, note, seconds, peak, top: topOf(peak), words, drawn, point };
      return frame({ ...chart, hint: !points.length && "Nothing is recorded yet." });
    };
    const lagTop = (peak) => LAG_TOPS.find((top) => top >= peak) ?? roundUp(peak / 86_400) * 86_400;
    const lag = (seconds) => (seconds > 0 && seconds < 1 ? duration(seconds) : span(seconds));
    return [one("Messages a second", "rate", rate, roundUp), one("Lag", "lag_seconds", lag, lagTop)];
  }

  const view = (livePoints) =>
    h(
      "div.charts",
      h("div.ranges", { role: "group", "aria-label": "Range" }, Object.entries(RANGES).map(choice)),
      range() === "day" ? loaded(feed, day) : live(livePoints),
    );
  return { feed, view };
}

/** A step in which no engine was up is null. */
function stepsUntilNow(points, stepMs) {
  const byStep = new Map(points.map((point) => [Date.parse(point.start) / stepMs, point]));
  const last = Math.max(Math.floor(now() / stepMs), ...byStep.keys());
  const length = Math.max(FEWEST_STEPS, last + 1 - Math.min(last, ...byStep.keys()));
  return Array.from({ length }, (_, at) => byStep.get(last - length + 1 + at) ?? null);
}

function live(points) {
  const seconds = Math.max(SHORTEST_SECONDS, points.length - 1);
  const peak = Math.max(0, ...points);
  const drawn = (top) => plot(points, seconds, top);
  const chart = { title: "Messages a second", seconds, peak, top: roundUp(peak), words: rate, drawn };
  return frame({ ...chart, hint: points.length < 2 && "Measuring…" });
}

function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, value)));
  return power * [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= value);
}

function frame({ title, note, hint, seconds, peak, top, words, drawn, point }) {
  const label = `${title} over the last ${span(seconds)}. The peak was ${words(peak)}.`;
  const pointer = point && {
    onpointermove: ({ clientX, currentTarget }) => {
      const { left, width } = currentTarget.getBoundingClientRect();
      point((clientX - left) / width);
    },
    onpointerleave: () => point(null),
  };
  return h(
    "div.chart",
    { role: "img", "aria-label": label },
    h("p.caption", h("b", title), note && ` · ${note}`),
    h(
      "div.scale",
      [top, top / 2, 0].map((value) => h("span", words(value))),
    ),
    h("div.plot", { ...pointer }, drawn(top), hint && h("span", hint)),
    h("div.axis", h("span", `${span(seconds)} ago`), h("span", "now")),
  );
}
