// One chain of the graph, drawn as boxes and arrows or, where that would not fit, told in words.

import { h, patch } from "../dom.js";
import { arrange, wiringOf } from "../graph-layout.js";
import { ruleLink } from "../links.js";
import { sentence } from "../words.js";
import { toneOf } from "./blocks.js";

// The layout takes seconds beyond this, and the drawing could not be followed.
const MOST_DRAWN = 200;
const KINDS = { dataset: "Dataset", program: "Outside program", clock: "Clock" };
const VERBS = {
  writes: "Writes",
  partition: "Its partitions trigger",
  status: "Its status triggers",
  tick: "Triggers",
};
const JOINS = { all: "if all its triggers are met", any: "as one of its triggers" };

/** `layouts` keeps each chain's layout for as long as the chain keeps its shape. */
export function chainView(chain, layouts) {
  const key = chain[0].id;
  if (chain.length > MOST_DRAWN) {
    return h(
      "div.canvas.worded",
      { key },
      chain.map((node) => vertex(node)),
    );
  }
  const { joins, arrows } = wiringOf(chain);
  const shape = JSON.stringify([chain.map(({ id, name }) => [id, name]), arrows]);
  if (layouts.get(key)?.shape !== shape)
    layouts.set(key, { shape, ...laidOut(chain, joins, arrows) });
  const { width, height, places, routes } = layouts.get(key);
  return h(
    "div.canvas",
    { key, style: { width: `${width}px`, height: `${height}px` } },
    h("svg", { width, height, "aria-hidden": true }, routes.map(arrow)),
    routes.map((route) => route.label && label(route, styleAt(route))),
    joins.map((one) => join(one, styleAt(places.get(one.id)))),
    chain.map((node) => vertex(node, styleAt(places.get(node.id)))),
  );
}

/** Names are never clipped, so the browser first says how large each box has to be. */
function laidOut(chain, joins, arrows) {
  const probe = document.body.appendChild(document.createElement("div"));
  probe.className = "measuring";
  const members = [...chain, ...joins];
  patch(probe, [
    chain.map((node) => vertex(node)),
    joins.map((one) => join(one)),
    arrows.map((one) => label(one)),
  ]);
  const sizes = [...probe.children].map((node) => ({
    width: node.offsetWidth && node.offsetWidth + 1,
    height: node.offsetHeight,
  }));
  probe.remove();
  return arrange(
    members.map(({ id }, at) => ({ id, ...sizes[at] })),
    arrows.map((one, at) => ({ ...one, ...sizes[members.length + at] })),
  );
}

const styleAt = ({ x, y, width, height }) => ({
  left: `${x - width / 2}px`,
  top: `${y - height / 2}px`,
  width: `${width}px`,
  height: `${height}px`,
});

const isAlarm = (words) => /FAILED|KILLED|LATE/.test(words) && !/COMPLETED/.test(words);

function arrow({ stretches: [first, ...rest], label: words }) {
  let [path, before] = [`M${first.left},${first.y}H${first.right}`, first];
  for (const next of rest) {
    const bend = (before.right + next.left) / 2;
    path += `C${bend},${before.y} ${bend},${next.y} ${next.left},${next.y}H${next.right}`;
    before = next;
  }
  const head = `M${before.right - 7},${before.y - 4}l7,4l-7,4Z`;
  return h(
    "g",
    { class: isAlarm(words) && "bad" },
    h("path", { d: path }),
    h("path.head", { d: head }),
  );
}

const label = ({ label: words }, style) =>
  h("span.condition", { class: isAlarm(words) && "bad", style, "aria-hidden": true }, words);

const join = ({ word }, style) => h("span.join", { class: word, style, "aria-hidden": true }, word);

function vertex({ id, kind, name, status, is_failing, targets }, style) {
  const state = is_failing && status === "Running" ? "Failing" : status;
  const isRule = kind === "rule";
  return h(
    isRule ? "a.vertex" : "div.vertex",
    { key: id, class: kind, style, href: isRule && ruleLink(name) },
    h("b", kind === "clock" ? sentence(name) : name),
    isRule
      ? h("small.dot", { class: is_failing ? "bad" : toneOf(state) }, `Rule · ${state}`)
      : kind !== "any" && h("small", KINDS[kind]),
    h("span.unseen", targets.map(inWords)),
  );
}

function inWords({ kind, node, on, joins }) {
  const how = [on && `on ${on}`, joins.length > 0 && JOINS[joins.at(-1).split(":")[0]]];
  return h("small", ` ${[`${VERBS[kind]} ${node.name}`, ...how].filter(Boolean).join(", ")}.`);
}
