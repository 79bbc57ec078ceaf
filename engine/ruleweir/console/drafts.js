// The editor's texts. They outlast a change of page, but are never stored: they may hold secrets.

import { call, parseExactly, rulePath } from "./api.js";
import { withCron } from "./rule-text.js";

export const pretty = (rule) => JSON.stringify(rule, null, 2);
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
export const storedRule = (name) => call("GET", rulePath(name), { parse: parseExactly });

/** With no name, it is the draft of a new rule. */
export async function openDraft(name) {
  const kept = drafts.get(name);
  if (kept && isEdited(kept)) return kept;
  const found = name && (await storedRule(name));
  if (kept && isEdited(kept)) return kept; // It has been typed in meanwhile.
  const text = pretty(found ? found.definition : WINDOW);
  const draft = {
    name,
    text,
    saved: text,
    messages: kept?.messages ?? "",
    fetched: kept?.fetched,
    summary: found?.summary,
  };
  drafts.set(name, draft);
  return draft;
}

/** The draft becomes that of the rule that it made. True if it has been typed in since `sent`. */
export function afterApplying(draft, sent, applied) {
  draft.saved = sent;
  if (applied.length === 1) {
    const [{ name, version }] = applied;
    drafts.delete(draft.name);
    Object.assign(draft, { name, summary: { window: draft.summary?.window, name, version } });
    drafts.set(name, draft);
  }
  return isEdited(draft);
}

/**
 * False if the text is not one rule, and so has no place for a schedule. A writer who has not seen
 * the template gets one that needs no input.
 */
export function takeSchedule(draft, cron, timezone, isSeen) {
  const rule = isSeen || draft.name || isEdited(draft) ? ruleIn(draft.text) : SCHEDULE;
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
