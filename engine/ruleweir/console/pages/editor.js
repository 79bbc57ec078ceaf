// Writing a rule: checked as it is typed, tried on messages, and applied.

import { call, get, isAdmin, rulePath } from "../api.js";
import { h } from "../dom.js";
import { discard, isEdited, openDraft, ruleIn, takeSchedule } from "../drafts.js";
import { go, link, remember, ruleLink } from "../links.js";
import { Feed, debounced, redraw } from "../live.js";
import { card, faultList, faultsOf, heading, loaded, notice, ruleName } from "../parts/blocks.js";
import { action, confirmed, copyButton, say } from "../parts/feedback.js";
import { trialCard } from "../parts/trial.js";
import { cronOf } from "../rule-text.js";
import { sentence } from "../words.js";

export function editorPage({ rule: name = "", cron, timezone }) {
  const opened = new Feed(Infinity, async () => {
    const draft = await openDraft(name);
    if (cron && !takeSchedule(draft, cron, timezone)) {
      say(`The text is not the JSON of one rule, so "${cron}" was not put in it.`, "bad");
    }
    cron = null;
    check.dueAt = 0;
    return draft;
  });
  const check = new Feed(Infinity, () => checked(opened.value.text, opened.value.name));
  check.isWanted = () => opened.value && isAdmin();
  const checkSoon = debounced(400, () => check.refresh());
  const trial = trialCard();
  if (cron) remember(link("editor", { rule: name }));

  async function revert() {
    if (!(await confirmed("Discard your changes?", "The text goes back to how it was.", "Discard")))
      return;
    discard(name);
    await opened.refresh();
  }

  function view(draft) {
    const file = draft.summary?.status !== "Removed" && draft.summary?.file;
    const oninput = (event) => {
      draft.text = event.target.value;
      checkSoon();
      redraw();
    };
    const text = { "aria-label": "Rule", spellcheck: "false", wrap: "off", readonly: !isAdmin() };
    const tools = [
      h(
        "a.button",
        { href: link("cron", { ...cronOf(ruleIn(draft.text)), rule: name }) },
        "Choose a schedule",
      ),
      copyButton(draft.text),
      name && isEdited(draft) && action("Apply as a new rule", "", () => apply(draft, true)),
      isEdited(draft) && h("button", { onclick: revert }, "Discard"),
    ];
    const lead = name
      ? ["The text of ", ruleName(draft.summary.name), "."]
      : "A new rule, as in a rule file.";
    const fromFile = ["You can change and try it here. To save it, edit ", h("code", file), "."];
    return [
      heading(
        "Editor",
        lead,
        isAdmin() && !file && action("Apply", "", () => apply(draft), { class: "primary" }),
      ),
      !isAdmin() &&
        notice(
          "plain",
          "Your token can only read",
          "Checking, trying and applying need an admin token.",
        ),
      isAdmin() && file && notice("plain", "This rule comes from a file", fromFile),
      h(
        "div.split",
        card(
          "Rule",
          isAdmin() && tools,
          h("textarea.source", { ...text, value: draft.text, oninput }),
        ),
        isAdmin() &&
          h(
            "div.stack",
            card("Check", null, h("div.padded", { "aria-live": "polite" }, verdict(check))),
            trial(draft, check.value),
          ),
      ),
    ];
  }

  return { title: "Editor", feeds: [opened, check], view: () => loaded(opened, view) };
}

function verdict({ value, error }) {
  if (!value && !error) return h("p.muted", "Checking…");
  const faults = error ? faultsOf(error) : value.faults;
  if (faults.length) return faultList(faults);
  const line = ([name, words]) => h("p.muted", h("b", name), ": ", words);
  return [h("p.dot.good", "No faults"), Object.entries(value.schedules).map(line)];
}

/** `renames` is the rule whose secrets the text's *** stand for, whatever name the text has. */
const checked = (body, renames) => call("POST", "check", { body, query: { renames } });

/** A rule that was opened is renamed by a new name, unless the text is to be a copy of it. */
async function apply(draft, asCopy = false) {
  const body = draft.text;
  const isOneRule = !Array.isArray(ruleIn(body));
  const renames = isOneRule && !asCopy ? draft.name : "";
  const { faults, schedules } = await checked(body, renames);
  if (faults.length) return say(`Nothing was applied. ${sentence(faults[0].text)}`, "bad");
  const names = Object.keys(schedules);
  if (asCopy && (names.includes(draft.summary.name) || keepsId(draft))) {
    return say("Nothing was applied. A new rule needs a RuleName and RuleId of its own.", "bad");
  }
  for (const name of renames ? [renames] : names) {
    if (!(await mayReplace(name, draft.summary))) return null;
  }
  if (renames && names[0] !== draft.summary.name) {
    const title = `Rename “${draft.summary.name}” to “${names[0]}”?`;
    const text = "It keeps its queue, pending messages, history and files.";
    if (!(await confirmed(title, text, "Rename"))) return null;
  }
  const applied = await call("POST", "rules", { body, query: { renames } });
  discard(draft.name);
  await go(applied.length === 1 ? ruleLink(applied[0].name) : link(""));
  return applied.map(({ name, outcome }) => `“${name}” is ${outcome}.`).join(" ");
}

function keepsId({ text, saved }) {
  const idIn = (rule) =>
    JSON.stringify(Object.entries(rule ?? {}).find(([key, id]) => /^ruleid$/i.test(key) && id)?.[1]);
  const before = idIn(ruleIn(saved));
  return before !== undefined && before === idIn(ruleIn(text));
}

/** Applying goes by name, so it would replace a text that the writer has never seen. */
async function mayReplace(name, opened) {
  const found = await get(rulePath(name)).catch((error) => {
    if (error.status !== 404) throw error;
  });
  if (!found) return true;
  const isOwn = found.summary.name === opened?.name;
  if (isOwn && found.summary.version === opened.version) return true;
  const why = isOwn ? "It has been changed since you opened it." : "A rule with this name exists.";
  return confirmed(
    `Replace “${found.summary.name}”?`,
    `${why} Your text takes its place.`,
    "Replace",
  );
}
