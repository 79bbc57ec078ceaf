// Running a rule for dates that have passed. The rules that wait for it follow.

import { isAdmin, rulePath } from "../api.js";
import { h } from "../dom.js";
import { command } from "../idempotency.js";
import { number, plural } from "../words.js";
import { action, asked, say } from "./feedback.js";

/** `dates` are those on show, and `show` is given the last date of the backfill. */
export function backfill({ rule, timezone, can_backfill: isPossible }, dates, show) {
  const work = async () => {
    const query = { first: dates[0], last: dates.at(-1), rerun: false };
    if (!(await asked(`Backfill “${rule}”?`, form(query, timezone), "Backfill", "primary"))) {
      return null;
    }
    if (!query.first || !query.last) return say("Give both dates of the backfill.", "bad");
    const { count, covered } = await command(`${rulePath(rule)}/backfill`, { query });
    show(query.last);
    const left = covered ? ` Left out ${number(covered)} that had run already.` : "";
    return `Queued ${plural(count, "run")}.${left}`;
  };
  return isAdmin() && isPossible && action(`Backfill ${rule}`, "", work);
}

function form(query, timezone) {
  const date = (label, key) => {
    const oninput = ({ target }) => (query[key] = target.value);
    const input = h("input", { type: "date", value: query[key], oninput });
    return h("label.field", h("span", label), input);
  };
  const onchange = ({ target }) => (query.rerun = target.checked);
  return h(
    "div.backfill",
    h("p.muted", `Both dates are included, in ${timezone}. The rules that wait for it follow.`),
    date("From", "first"),
    date("To", "last"),
    h("label.pair", h("input", { type: "checkbox", onchange }), "Also repeat completed runs"),
  );
}

export function runFor({ rule, status, has_input: hasInput }, date) {
  const work = async () => {
    const { done } = await command(`${rulePath(rule)}/trigger`, { query: { logical_time: date } });
    return done ? `Started a run of “${rule}” for ${date}.` : "The engine will start it when it can.";
  };
  const applies = !hasInput && ["Running", "Paused", "Stopped"].includes(status);
  return isAdmin() && applies && action("Run for this date", rule, work);
}
