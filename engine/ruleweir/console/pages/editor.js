// Writing a rule: checked as it is typed, tried on messages, and applied.

import { Refusal, get, isAdmin } from "../api.js";
import { h } from "../dom.js";
import { isEdited, openDraft, ruleIn, takeSchedule } from "../drafts.js";
import { apply, checked, ruleBehind } from "../editor/applying.js";
import { link, remember } from "../links.js";
import { Feed, debounced, redraw } from "../live.js";
import { card, faultList, faultsOf, heading, loaded, notice, ruleName } from "../parts/blocks.js";
import { action, confirmed, copyButton, say } from "../parts/feedback.js";
import { trialCard } from "../parts/trial.js";
import { timingOf } from "../rule-text.js";

// A check also depends on other rules, which may change while the text stands still.
const CHECK_SECONDS = 15;

const loadEditor = () =>
  import("../editor/index.js").catch(() => {
    throw new Refusal(0, "The editor could not be loaded. Reload this page.");
  });

const fileOf = ({ summary }) => summary?.status !== "Removed" && summary?.file;

/** `cron` and `timezone` come from the generator, and `from` is set if this page had opened it. */
export function editorPage({ rule: name = "", cron, timezone, from }) {
  let editor, query;
  let checks = 0;
  let marks = JSON.stringify({ ranges: [] });
  const opened = new Feed(Infinity, async () => {
    editor = await loadEditor();
    query ??= editor.queryCard(write);
    const draft = await openDraft(name);
    if (cron && !takeSchedule(draft, cron, timezone, from === "editor")) {
      say(`The text is not the JSON of one rule, so "${cron}" was not put in it.`, "bad");
    }
    cron = null;
    check.dueAt = 0;
    return draft;
  });
  const schema = new Feed(Infinity, () => get("schema"));
  const check = new Feed(CHECK_SECONDS, async () => {
    const draft = opened.value;
    const { text } = draft;
    const found = await checked(text, ruleBehind(draft), Boolean(fileOf(draft))).catch((error) => {
      if (error.status !== 404) throw error;
      return checked(text); // The rule has gone, and applying offers to create it again.
    });
    const ranges = editor.marksOf(text, found.faults);
    // The count makes equal ranges be marked anew, since an edit may have moved the old marks.
    if (text === draft.text) marks = JSON.stringify({ ranges, count: ++checks });
    return { ...found, text, ranges };
  });
  check.isWanted = () => opened.value && isAdmin();
  schema.isWanted = () => check.isWanted() && check.value;
  const checkSoon = debounced(400, () => check.refresh());
  const trial = trialCard();
  if (cron) remember(link("editor", { rule: name }));

  function write(text) {
    opened.value.text = text;
    checkSoon();
    redraw();
  }

  async function revert() {
    if (!(await confirmed("Discard your changes?", "The text goes back to how it was.", "Discard")))
      return;
    write(opened.value.saved);
    await opened.refresh();
  }

  function view(draft) {
    const file = fileOf(draft);
    const source = {
      key: isAdmin(),
      id: "source",
      label: "Rule",
      language: "json",
      readonly: !isAdmin(),
      value: draft.text,
      marks,
      oninput: (event) => write(event.target.value),
      oncomplete: (context) => editor.schemaCompletion(schema.value, context),
    };
    const generator = link("cron", { ...timingOf(ruleIn(draft.text)), rule: name, from: "editor" });
    const tools = [
      h("a.button", { href: generator }, "Choose a schedule"),
      copyButton(draft.text),
      name && isEdited(draft) && action("Apply as a new rule", "", () => apply(draft, true)),
      isEdited(draft) && h("button", { onclick: revert }, "Discard"),
    ];
    const lead = name
      ? ["The text of ", ruleName(draft.summary.name), "."]
      : "A new rule, as in a rule file.";
    const fromFile = ["You can change and try it here. To save it, edit ", h("code", file), "."];
    const said = h("div.padded", { "aria-live": "polite" }, verdict(check, draft.text));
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
        card("Rule", isAdmin() && tools, h("code-editor", source)),
        isAdmin() && h("div.stack", card("Check", null, said), trial(draft, check.value)),
      ),
      isAdmin() && query(draft),
    ];
  }

  return { title: "Editor", feeds: [opened, check, schema], view: () => loaded(opened, view) };
}

function verdict({ value, error }, text) {
  if (error) return faultList(faultsOf(error));
  if (value?.text !== text) return h("p.muted", "Checking…");
  if (value.faults.length) {
    const placed = (fault, at) => {
      const onclick = () => document.getElementById("source").select(value.ranges[at]);
      const place = fault.place && h("button", { onclick, title: "Show it" }, fault.place);
      return { ...fault, place };
    };
    return faultList(value.faults.map(placed));
  }
  const line = ([name, words]) => h("p.muted", h("b", name), ": ", words);
  return [h("p.dot.good", "No faults"), Object.entries(value.schedules).map(line)];
}
