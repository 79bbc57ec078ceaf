// One run, at an address of its own.

import { h } from "../dom.js";
import { link, ruleLink } from "../links.js";
import { badge, empty, heading } from "../parts/blocks.js";
import { OpenRun, inZone } from "../parts/run.js";
import { sentence } from "../words.js";

export function runPage({ id = "" }) {
  const opened = new OpenRun(id.trim());
  const top = ({ rule, status, logical_time: time, timezone, cause, reason }) =>
    heading(
      [h("span", `${rule}, ${inZone(time, timezone)}`), " ", badge(status)],
      [cause, reason && ` · ${sentence(reason)}`],
      h("a.button", { href: ruleLink(rule) }, "Its rule"),
      h("a.button", { href: ruleLink(rule, "dates") }, "Runs by date"),
    );
  const view = () =>
    opened.id
      ? [
          opened.run ? top(opened.run) : heading("Run"),
          h("section.card.padded.stack", opened.view()),
        ]
      : empty("No such run", [], h("a.button", { href: link("") }, "See all rules"));
  return { title: "Run", feeds: opened.feeds, view };
}
