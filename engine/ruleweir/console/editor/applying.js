// Applying a draft, in place of only those texts that its writer has seen.

import { Refusal, call } from "../api.js";
import { h } from "../dom.js";
import { afterApplying, pretty, ruleIn, storedRule } from "../drafts.js";
import { go, link, ruleLink } from "../links.js";
import { asked, confirmed } from "../parts/feedback.js";
import { sentence } from "../words.js";

const CHANGED_MEANWHILE = 412;

/** `renames` is the rule whose secrets the text's *** stand for, whatever name the text has. */
export const checked = (body, renames, in_file) =>
  call("POST", "check", { body, query: { renames, in_file } });

/** A text that is a list of rules goes by their names, and not by the rule that was opened. */
export const ruleBehind = ({ name, text }) => (Array.isArray(ruleIn(text)) ? "" : name);

const refusal = (why) => new Refusal(422, `Nothing was applied. ${sentence(why)}`);

/** A rule that was opened is renamed by a new name, unless the text is to be a copy of it. */
export async function apply(draft, asCopy = false) {
  const [sent, address] = [{ ...draft }, location.hash];
  const applied = await send(sent, asCopy);
  if (!applied) return null;
  const said = applied.map(({ name, outcome }) => `“${name}” is ${outcome}.`).join(" ");
  const hasMore = afterApplying(draft, sent.text, applied);
  const shown = applied.length === 1 ? ruleLink(applied[0].name) : link("");
  if (location.hash === address) await go(hasMore ? link("editor", { rule: draft.name }) : shown);
  return hasMore ? `${said} What you have typed since is not applied yet.` : said;
}

/** The engine refuses it if a rule changes between the question and the answer. It asks anew. */
async function send(draft, asCopy) {
  for (;;) {
    const query = await agreed(draft, asCopy);
    try {
      return query && (await call("POST", "rules", { body: draft.text, query }));
    } catch (error) {
      if (error.status !== CHANGED_MEANWHILE) throw error;
    }
  }
}

/** Asks about each surprise. Gives the terms to apply on, or null if the writer declines. */
async function agreed(draft, asCopy) {
  const opened = draft.summary;
  let renames = asCopy ? "" : ruleBehind(draft);
  if (renames && !(await storedRule(renames).catch(ifMissing))) {
    const text = "It has been deleted or renamed since you opened it. Your text makes a new rule.";
    if (!(await confirmed(`Create “${opened.name}” again?`, text, "Create"))) return null;
    renames = "";
  }
  const { faults, schedules, replaces } = await checked(draft.text, renames);
  if (faults.length) throw refusal(faults[0].text);
  if (asCopy && replaces.includes(opened.name)) {
    throw refusal("A new rule needs a RuleName and RuleId of its own.");
  }
  const rules = [ruleIn(draft.text)].flat();
  const terms = { renames, version: [], revive: false };
  for (const [at, name] of replaces.entries()) {
    const found = name && (await storedRule(name));
    if (found && !(await mayReplace(found, rules[at], opened))) return null;
    terms.version.push(found ? found.summary.version : 0);
    terms.revive ||= found && found.summary.status === "Archived";
  }
  const [name] = Object.keys(schedules);
  if (renames && name !== replaces[0]) {
    const text = "It keeps its queue, pending messages, history and files.";
    if (!(await confirmed(`Rename “${replaces[0]}” to “${name}”?`, text, "Rename"))) return null;
  }
  return terms;
}

function ifMissing(error) {
  if (error.status !== 404) throw error;
}

function mayReplace({ summary, definition }, rule, opened) {
  const isOwn = summary.name === opened?.name;
  const isArchived = summary.status === "Archived";
  if (isOwn && summary.version === opened.version) {
    const text = "It is archived. If you apply it, it makes runs again.";
    return !isArchived || confirmed(`Revive “${summary.name}”?`, text, "Revive");
  }
  const why = isOwn
    ? "It has been changed since you opened it."
    : "A rule with this name or RuleId exists.";
  const effect = "Your text removes the red lines, and adds the green ones.";
  const [original, value] = [pretty(definition), pretty(rule)];
  const content = [
    h("p.muted", `${why} ${effect}`, isArchived && " It is archived, and makes runs again."),
    h("code-editor", { label: "Difference", language: "json", readonly: true, original, value }),
  ];
  return asked(`Replace “${summary.name}”?`, content, "Replace", "danger");
}
