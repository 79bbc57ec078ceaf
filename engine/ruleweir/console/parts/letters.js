// A rule's dead letters.

import { call, get, parseExactly } from "../api.js";
import { h } from "../dom.js";
import { Feed } from "../live.js";
import { dateTime, sentence } from "../words.js";
import { empty, loaded } from "./blocks.js";
import { purgeAll, replayAll, replayOne } from "./commands.js";
import { Pager } from "./controls.js";

export function lettersPanel(name) {
  const pager = new Pager("letters");
  const feed = new Feed(2, () =>
    pager.load((cursor) => get("dead-letters", { rule: name, cursor })),
  );
  // The list has only the start of each body.
  const wholes = new Map();

  function entry(letter, summary) {
    const ontoggle = () => {
      if (wholes.has(letter.id)) return;
      const read = () => call("GET", `dead-letters/${letter.id}`, { parse: parseExactly });
      wholes.set(letter.id, new Feed(Infinity, read));
      wholes.get(letter.id).refresh();
    };
    const what = h("span.what", sentence(letter.reason), h("small.mono.clipped", letter.body));
    const when = h("span.muted", letter.arrived_at && dateTime(letter.arrived_at));
    const more = wholes.has(letter.id) && loaded(wholes.get(letter.id), whole);
    return h(
      "div.letter",
      { key: letter.id },
      h("details", { ontoggle }, h("summary", what, when), h("div.stack", more)),
      replayOne(letter, summary),
    );
  }

  const body = (items, summary) => [
    items.length
      ? [
          h(
            "div.padded.spread",
            h("p.muted", "Oldest first. Correct the rule, and then replay them."),
            h("div.row", replayAll(summary, "Replay all"), purgeAll(summary)),
          ),
          h(
            "div.entries",
            items.map((one) => entry(one, summary)),
          ),
        ]
      : empty("No dead letters", [
          "A message that an action cannot use is kept here, to be replayed.",
        ]),
    pager.view(feed),
  ];
  return {
    feeds: [feed],
    view: ({ summary }) => loaded(feed, ({ items }) => body(items, summary)),
  };
}

function whole({ id, action, exchange, routing_key, properties, body, body_encoding }) {
  return [
    h("p.muted", `Number ${id}, from the exchange “${exchange}” with the key “${routing_key}”.`),
    action && h("p.muted", `${action} refused it.`),
    body_encoding === "base64" && h("p.muted", "The body is not UTF-8, so this is its base64."),
    h("pre", { tabindex: 0 }, body),
    Object.keys(properties).length > 0 &&
      h("pre", { tabindex: 0 }, JSON.stringify(properties, null, 2)),
  ];
}
