// Notices: lasting conditions that do not stop a rule, but need a look.

import { call, get, isAdmin, rulePath } from "../api.js";
import { h } from "../dom.js";
import { command } from "../idempotency.js";
import { link, ruleLink } from "../links.js";
import { plural, sentence } from "../words.js";
import { moment, notice, ruleName } from "./blocks.js";
import { action, confirmed } from "./feedback.js";

const ENDED_BY_REPAIR = "files-left-alone partition-spelling rescued-values rewrite-waits type-waits";
const ENDED_BY_EDIT =
  "default-partition hop-limit missing-key no-dedupe-key old-name rescued-values too-many-keys";
const SEEN_IN_MESSAGES = "default-partition missing-key no-dedupe-key rescued-values";

/** The engine writes commands and keys between backticks. */
const withCode = (text) =>
  text.split(/`([^`]+)`/).map((piece, at) => (at % 2 ? h("code", piece) : piece));

function repair(rule, about) {
  return action("Repair", `${rule}, ${about}`, async () => {
    const text = "Files are rewritten with the types that the rule declares. This can take a while.";
    if (!(await confirmed(`Repair the files of “${rule}”?`, text, "Repair", "primary"))) return null;
    const results = [];
    for (const dataset of (await get(rulePath(rule))).datasets) {
      results.push(await command(`${rulePath(rule)}/repair`, { query: { dataset } }));
    }
    return sentence(results.join(" "));
  });
}

/** The steps of a notice's fix that can be taken here. */
function fixes(kind, rule, about) {
  const isIn = (kinds) => rule && kinds.split(" ").includes(kind);
  const way = (words, href) => h("a.button", { href }, words);
  return [
    isIn(SEEN_IN_MESSAGES) && way("See messages", ruleLink(rule, "messages")),
    isIn("hop-limit") && way("See dead letters", ruleLink(rule, "letters")),
    isIn("late") && way("See runs by date", ruleLink(rule, "dates")),
    isAdmin() && isIn(ENDED_BY_EDIT) && way("Open rule", link("editor", { rule })),
    isAdmin() && isIn(ENDED_BY_REPAIR) && repair(rule, about),
  ];
}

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
      [
        withCode(sentence(text)),
        h("span.muted", " (", often, "first seen ", moment(first), ")"),
      ],
      [
        fixes(kind, rule, about),
        isAdmin() && action("Dismiss", `${rule || "Engine"}, ${about}`, dismiss),
      ],
      JSON.stringify([rule, kind, subject]),
    );
  });
}
