// Rates over time, and how full a window is.

import { h } from "../dom.js";
import { now, number, rate, relative } from "../words.js";

const SPARK_SECONDS = 60;

/** The newest point is at the right edge, and null leaves a gap. A step lasts until the next. */
export function plot(points, length, top, areSteps = false) {
  const shown = points.slice(-length - 1);
  const x = (at) => (100 - ((shown.length - 1 - at) * 100) / length).toFixed(2);
  const lines = [[]];
  for (const [at, value] of shown.entries()) {
    const y = (100 - (value * 100) / top).toFixed(2);
    if (value === null) lines.push([]);
    else lines.at(-1).push(...(areSteps ? [[x(at - 1), y]] : []), [x(at), y]);
  }
  const drawn = lines.filter((line) => line.length > 1);
  const area = (line) => `M${line[0][0]},100L${line.join("L")}V100Z`;
  return h(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true },
    drawn.length > 0 && [
      h("path.area", { d: drawn.map(area).join("") }),
      h("path.line", { d: drawn.map((line) => `M${line.join("L")}`).join("") }),
    ],
  );
}

export function sparkline(points) {
  const seconds = Math.min(SPARK_SECONDS, Math.max(10, points.length - 1));
  const top = 1.1 * Math.max(1, ...points.slice(-seconds - 1));
  const latest = points.length ? `${rate(points.at(-1))}/s` : "…";
  return h("div.spark", plot(points, seconds, top), h("span", latest));
}

/** A window closes at a count, at a time, or at whichever comes first. */
export function windowMeter({ messages, closes_with, opened_at, closes_at }) {
  const [opened, closes] = [Date.parse(opened_at), Date.parse(closes_at)];
  const byTime = (now() - opened) / (closes - opened) || 0;
  const share = Math.max(0, Math.min(1, closes_with ? messages / closes_with : byTime));
  const until = closes_at ? `· closes ${closes > now() ? relative(closes_at) : "now"}` : "held";
  const limit = closes_with ? `of ${number(closes_with)}` : until;
  const held = messages || closes_with ? `${number(messages)} ${limit}` : "Empty";
  // While the rule has no room for another run, more wait than one window takes.
  const words = closes_with && messages > closes_with ? `Full · ${number(messages)} waiting` : held;
  const bar = h("i", { style: { width: `${(messages ? share : 0) * 100}%` } });
  return h("div.meter", h("span", words), h("div", { "aria-hidden": true }, bar));
}
