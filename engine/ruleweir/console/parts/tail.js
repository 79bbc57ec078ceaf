// A rule's messages, as they are delivered.

import { call, parseExactly, rulePath } from "../api.js";
import { h, isSelected } from "../dom.js";
import { Feed, redraw } from "../live.js";
import { clock, plural, sentence } from "../words.js";
import { empty, loaded } from "./blocks.js";

const MOST_SHOWN = 50;
const PREVIEW_CHARACTERS = 300;

export function tailPanel(name) {
  const opened = new Set();
  let isStopped = false;
  let shown = null;
  let numbered = 0;
  const feed = new Feed(1, async () => {
    const before = feed.value ?? { cursor: "", messages: [] };
    const query = { cursor: before.cursor, limit: MOST_SHOWN };
    const page = await call("GET", `${rulePath(name)}/messages`, { query, parse: parseExactly });
    const added = page.messages.map((message) => ({ ...message, key: ++numbered })).reverse();
    return { ...page, messages: [...added, ...before.messages].slice(0, MOST_SHOWN) };
  });
  feed.isWanted = () => !isStopped;

  function entry(message) {
    const { key, arrived_at: at, routing_key: routingKey, filtered, problem } = message;
    const ontoggle = ({ target }) => {
      opened[target.open ? "add" : "delete"](key);
      redraw();
    };
    const preview = problem ? message.body : message.records.slice(1, -1);
    return h(
      "details",
      { key, open: opened.has(key), ontoggle },
      h(
        "summary",
        h("time", { datetime: at }, clock(at)),
        h("b.clipped", routingKey),
        filtered && h("span.badge", "Filtered"),
        problem && h("span.badge.bad", "Unreadable"),
        h("code.what.clipped", preview.slice(0, PREVIEW_CHARACTERS)),
      ),
      opened.has(key) && h("div.stack", whole(message)),
    );
  }

  function body(latest) {
    // New messages would take the one that is being read, or pointed at, away.
    const list = document.getElementById("tail");
    const isRead = opened.size > 0 || (list && (list.matches(":hover") || isSelected(list)));
    if (!isRead || !shown) shown = latest;
    const toggle = () => {
      isStopped = !isStopped;
      redraw();
    };
    const hurried = shown.skipped > 0 && ` ${plural(shown.skipped, "more message")} came too fast to show.`;
    const state = isRead ? "New messages wait while you read." : ["Live, newest first.", hurried];
    return [
      h(
        "div.padded.spread",
        h("p.muted", isStopped ? "The list is held. The rule still gets every message." : state),
        h("button", { onclick: toggle }, isStopped ? "Follow" : "Hold"),
      ),
      shown.messages.length
        ? h("div.entries", { id: "tail" }, shown.messages.map(entry))
        : empty("No messages yet", ["They appear here as the rule is delivered them."]),
    ];
  }

  return { feeds: [feed], view: () => loaded(feed, body) };
}

function whole({ exchange, properties, body, body_encoding: encoding, records, problem }) {
  const fact = (name, value) => value && h("div", h("dt", name), h("dd", value));
  const json = (value) => h("pre", JSON.stringify(value, null, 2));
  return h(
    "dl.facts",
    fact("Exchange", exchange),
    problem ? fact("Problem", sentence(problem)) : fact("Records", json(parseExactly(records))),
    fact(encoding === "text" ? "Body" : "Body in Base64", h("pre", body)),
    fact("Properties", Object.keys(properties).length > 0 && json(properties)),
  );
}
