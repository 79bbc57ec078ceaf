// Asking first, and saying what came of it.

import { Refusal } from "../api.js";
import { h, patch } from "../dom.js";
import { redraw, refreshAll } from "../live.js";
import { pulse } from "../pulse.js";
import { sentence } from "../words.js";

const SHOWN_MS = { good: 6000, bad: 20_000 };
const busy = new Set();
let latest = null;

function show(said) {
  latest = said;
  const dismiss = h("button.quiet", { onclick: () => show(null) }, "Dismiss");
  const toast = said && h("div.toast", { class: said.tone }, h("span", said.text), dismiss);
  patch(document.getElementById("toasts"), [toast]);
}

/** It goes after a while, though not from under the pointer, or as soon as `isOver` says so. */
export function say(text, tone = "good", isOver = () => false) {
  const said = { text, tone };
  const until = performance.now() + SHOWN_MS[tone];
  show(said);
  const timer = setInterval(() => {
    const isOld = performance.now() > until && !document.querySelector(".toast:hover");
    if (latest === said && (isOld || isOver())) show(null);
    if (latest !== said) clearInterval(timer);
  }, 250);
}

/** A failure is about what was last tried, so it goes once the operator has moved on. */
const forgetFailure = () => latest?.tone === "bad" && show(null);
addEventListener("hashchange", forgetFailure);
addEventListener("input", forgetFailure, { capture: true });

function sayRefusal(error) {
  const before = pulse.value;
  const answersAgain = () => error.status === 0 && pulse.value !== before;
  say(sentence(error.message), "bad", answersAgain);
}

/** By the second click of a double click, another button may lie under the pointer. */
const singly = (work) => ({
  onclick: (event) => void (event.detail < 2 && work()),
  onkeydown: (event) => void (event.repeat && event.key === "Enter" && event.preventDefault()),
});

export const confirmed = (question, text, verb, tone = "danger") =>
  asked(question, h("p.muted", text), verb, tone);

/** Shows `content` in a dialog, and resolves to whether the answer was `verb`. */
export function asked(question, content, verb, tone) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.setAttribute("aria-labelledby", "question");
  patch(dialog, [
    h("h2", { id: "question" }, question),
    content,
    h(
      "div.row",
      h("button", { autofocus: true, ...singly(() => dialog.close()) }, "Cancel"),
      h("button", { class: tone, ...singly(() => dialog.close("yes")) }, verb),
    ),
  ]);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

/** A button for `work`, which returns what to say. `about` tells it from others of its words. */
export function action(words, about, work, props = {}) {
  const label = about ? `${words}: ${about}` : words;
  const press = async () => {
    if (busy.has(label)) return;
    forgetFailure();
    busy.add(label);
    redraw();
    try {
      const said = await work();
      if (said) say(said);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      sayRefusal(error);
    } finally {
      await refreshAll();
      busy.delete(label);
      redraw();
    }
  };
  // Not `disabled`, which would drop the focus.
  const state = { "aria-label": label, "aria-disabled": busy.has(label) };
  return h("button", { ...singly(press), ...state, ...props }, words);
}

export function copyButton(text) {
  // Browsers offer no clipboard over plain HTTP, except on localhost.
  if (!navigator.clipboard) return null;
  const onclick = () =>
    navigator.clipboard.writeText(text).then(
      () => say("Copied."),
      () => say("The browser refused to copy. Select the text instead.", "bad"),
    );
  return h("button", { onclick }, "Copy");
}
