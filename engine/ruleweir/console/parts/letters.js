// A rule's dead letters.

import { get } from "../api.js";
import { h } from "../dom.js";
import { Feed } from "../live.js";
import { dateTime, sentence } from "../words.js";
import { empty, loaded } from "./blocks.js";
import { purgeAll, replayAll, replayOne } from "./commands.js";
import { Pager } from "./controls.js";

export function lettersPanel(name) {
  const pager = new Pager();
  const feed = new Feed(2, () => get("dead-letters", { rule: name, cursor: pager.cursor }));
  // The list has only the start of each body.
  const wholes = new Map();

  function entry(letter) {
    const ontoggle = () => {
      if (wholes.has(letter.id)) return;
      wholes.set(letter.id, new Feed(Infinity, () => get(`dead-letters/${letter.id}`)));
      wholes.get(letter.id).refresh();
    };
    const what = h("span.what", sentence(letter.reason), h("small.mono.clipped", letter.body));
    const when = h("span.muted", letter.arrived_at && dateTime(letter.arrived_at));
    const more = wholes.has(letter.id) && loaded(wholes.get(letter.id), whole);
    return h(
      "div.letter",
      { key: letter.id },
      h("details", { ontoggle }, h("summary", what, when), h("div.stack", more)),
      replayOne(letter),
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
          h("div.entries", items.map(entry)),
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
