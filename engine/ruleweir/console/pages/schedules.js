// The rules that a time or an event fires.

import { h } from "../dom.js";
import { link } from "../links.js";
import { card, empty, heading, loaded } from "../parts/blocks.js";
import { RuleList, noMatch, scheduleTable } from "../parts/rule-list.js";
import { dateTime, now } from "../words.js";

export function schedulesPage(query) {
  const list = new RuleList({ ...query, kind: "trigger" });
  return { title: "Schedules", feeds: [list.feed], view: () => view(list) };
}

function view(list) {
  const build = h("a.button.primary", { href: link("cron") }, "Build a schedule");
  const isBare = list.feed.value?.items.length === 0 && !list.isNarrowed;
  const firstSteps = [
    "A schedule runs actions at a time, or when files land or another rule ends.",
  ];
  const body = ({ items }) => {
    if (items.length) return scheduleTable(items);
    return isBare ? empty("No schedules yet", firstSteps, build) : noMatch();
  };
  return [
    heading("Schedules", `The store's time is ${dateTime(now())}, in your zone.`, !isBare && build),
    card(
      "Time and event triggers",
      list.controls(),
      loaded(list.feed, body),
      list.pager.view(list.feed),
    ),
  ];
}
