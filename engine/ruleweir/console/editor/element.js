// <code-editor>: CodeMirror, with a `value` and `input` events like those of a text area.
//
// It lives in a shadow root. `patch` does not reach there, and CodeMirror then needs no inline
// style sheet, which the content security policy forbids.

import * as cm from "../vendor/codemirror.js";
import { theme } from "./theme.js";

const fromOutside = cm.Annotation.define();
const LANGUAGES = { json: () => cm.json(), sql: () => cm.sql({ dialect: cm.PostgreSQL }) };

/**
 * The attributes `label`, `language`, `readonly` and `original` (a text to show the difference
 * from) are read once. `marks` is the JSON of `{ranges}`, and `oncomplete` a completion source.
 */
class CodeEditor extends HTMLElement {
  static observedAttributes = ["marks"];
  #root = this.attachShadow({ mode: "open" });
  #view = null;
  #text = "";

  constructor() {
    super();
    // The browser's own event comes before CodeMirror has read the change.
    this.#root.addEventListener("input", (event) => event.stopPropagation());
  }

  get value() {
    return this.#text;
  }

  set value(text) {
    const changes = difference(this.#text, text);
    this.#text = text;
    this.#view?.dispatch({ changes, annotations: fromOutside.of(true) });
  }

  /** Selects a part of the text, and brings it into view. */
  select({ from, to }) {
    this.#view.dispatch({ selection: { anchor: from, head: to }, scrollIntoView: true });
    this.#view.focus();
  }

  connectedCallback() {
    const root = this.#root;
    const extensions = this.#extensions();
    this.#view = new cm.EditorView({ doc: this.#text, extensions, root, parent: root });
    this.attributeChangedCallback();
  }

  disconnectedCallback() {
    this.#view.destroy();
    this.#view = null;
  }

  attributeChangedCallback() {
    if (!this.#view || !this.hasAttribute("marks")) return;
    const { ranges } = JSON.parse(this.getAttribute("marks"));
    const fitting = ranges.filter(({ to }) => to <= this.#text.length);
    const faults = fitting.map((range) => ({ ...range, severity: "error" }));
    this.#view.dispatch(cm.setDiagnostics(this.#view.state, faults));
  }

  #extensions() {
    const original = this.getAttribute("original");
    const sources = [{ autocomplete: (context) => this.oncomplete?.(context) ?? null }];
    const shown = [
      cm.lineNumbers(),
      cm.EditorView.lineWrapping,
      cm.EditorView.contentAttributes.of({ "aria-label": this.getAttribute("label") }),
      LANGUAGES[this.getAttribute("language")](),
      theme,
    ];
    if (original !== null) {
      const collapseUnchanged = { margin: 2, minSize: 4 };
      shown.push(cm.unifiedMergeView({ original, mergeControls: false, collapseUnchanged }));
    }
    if (this.hasAttribute("readonly")) return [shown, cm.EditorState.readOnly.of(true)];
    return [
      shown,
      this.hasAttribute("marks") ? cm.lintGutter() : [],
      cm.EditorView.domEventHandlers({ beforeinput: typeOverSelection }),
      cm.history(),
      cm.indentOnInput(),
      cm.bracketMatching(),
      cm.closeBrackets(),
      cm.autocompletion({ icons: false }),
      cm.EditorState.languageData.of(() => sources),
      cm.keymap.of([...cm.closeBracketsKeymap, ...cm.defaultKeymap, ...cm.historyKeymap]),
      cm.EditorView.updateListener.of(({ docChanged, state, transactions }) => {
        if (!docChanged || transactions.some((one) => one.annotation(fromOutside))) return;
        this.#text = state.doc.toString();
        this.dispatchEvent(new Event("input", { bubbles: true }));
      }),
    ];
  }
}

/** Left to itself, Chrome would give the new text an inline style, and report it as blocked. */
function typeOverSelection({ inputType, data }, view) {
  if (inputType !== "insertText" || !data || view.state.selection.main.empty) return false;
  const typed = { userEvent: "input.type", scrollIntoView: true };
  view.dispatch(view.state.replaceSelection(data), typed);
  return true;
}

/** One change that leaves the common start and end alone, and so the cursor and the scrolling. */
function difference(old, text) {
  const most = Math.min(old.length, text.length);
  let [from, kept] = [0, 0];
  while (from < most && old[from] === text[from]) from++;
  while (from + kept < most && old.at(-1 - kept) === text.at(-1 - kept)) kept++;
  return { from, to: old.length - kept, insert: text.slice(from, text.length - kept) };
}

customElements.define("code-editor", CodeEditor);
