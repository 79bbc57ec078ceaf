// Notices: lasting conditions that do not stop a rule, but need a look.

import { call, isAdmin } from "../api.js";
import { h } from "../dom.js";
import { plural, sentence } from "../words.js";
import { moment, notice, ruleName } from "./blocks.js";
import { action } from "./feedback.js";

/** With no `rule`, these are the notices about the whole engine. */
export function noticeList(notices, rule = "") {
  return notices.map(({ kind, subject, text, count, first_at: first }) => {
    const about = [kind, subject].filter(Boolean).join(", ");
    const dismiss = async () => {
      await call("DELETE", "notices", { query: { rule, kind, subject } });
      return "Dismissed the notice.";
    };
    const often = count > 0 && `${plural(count, "time")}, `;
    return notice(
      "warn",
      [rule ? ruleName(rule) : "Engine", `: ${about}`],
      [sentence(text), " ", h("span.muted", "(", often, "first seen ", moment(first), ")")],
      isAdmin() && action("Dismiss", `${rule || "Engine"}, ${about}`, dismiss),
      JSON.stringify([rule, kind, subject]),
    );
  });
}
