// The editor's texts. They outlast a change of page, but are never stored: they may hold secrets.

import { call, parseExactly, rulePath } from "./api.js";
import { withCron } from "./rule-text.js";

const pretty = (rule) => JSON.stringify(rule, null, 2);
const WINDOW = {
  RuleName: "New rule",
  input: { type: "Topic", exchange: "shop", topic: "order.#" },
  schedule: { trigger: "periodic", window: "count", countsize: 1000, maxWait: "1m" },
  actions: [{ type: "ParquetAction", parameter: { url: "out/new-rule" } }],
};
const SCHEDULE = {
  RuleName: "New schedule",
  schedule: {},
  actions: [{ type: "LogAction", parameter: { message: "tick at {time}" } }],
};
const drafts = new Map();

export const isEdited = (draft) => draft.text !== draft.saved;
export const editedDrafts = () => [...drafts.values()].filter(isEdited);
export const discard = (name) => drafts.delete(name);

/** With no name, it is the draft of a new rule. */
export async function openDraft(name) {
  const kept = drafts.get(name);
  if (kept && isEdited(kept)) return kept;
  const found = name && (await call("GET", rulePath(name), { parse: parseExactly }));
  const text = pretty(found ? found.definition : WINDOW);
  const draft = {
    name,
    text,
    saved: text,
    messages: kept?.messages ?? "",
    summary: found?.summary,
  };
  drafts.set(name, draft);
  return draft;
}

/** False if the text is not one rule, and so has no place for a schedule. */
export function takeSchedule(draft, cron, timezone) {
  const rule = draft.name || isEdited(draft) ? ruleIn(draft.text) : SCHEDULE;
  if (rule?.constructor !== Object) return false;
  draft.text = pretty(withCron(rule, cron, timezone));
  return true;
}

export function ruleIn(text) {
  try {
    return parseExactly(text);
  } catch {
    return null;
  }
}

addEventListener("beforeunload", (event) => {
  if ([...drafts.values()].some(isEdited)) event.preventDefault();
});
