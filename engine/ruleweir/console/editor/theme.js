// CodeMirror in the console's colours, which follow the light or dark scheme by themselves.

import { EditorView, HighlightStyle, syntaxHighlighting, tags } from "../vendor/codemirror.js";

const tint = (colour, percent) => `color-mix(in srgb, var(--${colour}) ${percent}%, transparent)`;

const frame = EditorView.theme({
  "&": { maxHeight: "var(--most-height)", background: "var(--card)", fontSize: "13px" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { overflow: "auto", fontFamily: "var(--mono)", lineHeight: "1.55" },
  ".cm-content, .cm-gutter": { minHeight: "var(--least-height, 0)" },
  ".cm-content": { padding: "10px 0", caretColor: "var(--text)" },
  ".cm-gutters": { border: "0", background: "var(--sunk)", color: "var(--muted)" },
  ".cm-lineNumbers .cm-gutterElement": { minWidth: "30px", padding: "0 6px", fontSize: "12px" },
  ".cm-gutter-lint": { width: "14px" },
  ".cm-gutter-lint .cm-gutterElement": { padding: "6px 2px" },
  ".cm-lint-marker": { width: "8px", height: "8px" },
  ".cm-lintRange-error": { backgroundColor: tint("bad", 12) },
  "&.cm-focused .cm-matchingBracket": { background: tint("accent", 22) },
  ".cm-tooltip": {
    border: "1px solid var(--edge)",
    borderRadius: "7px",
    background: "var(--card)",
    boxShadow: "0 4px 16px #0003",
  },
  ".cm-diagnostic": { maxWidth: "min(480px, 80vw)", padding: "6px 10px", border: "0" },
  ".cm-tooltip.cm-tooltip-autocomplete > ul": { borderRadius: "6px", fontFamily: "var(--mono)" },
  ".cm-tooltip.cm-tooltip-autocomplete > ul > li": { padding: "3px 10px" },
  ".cm-tooltip-autocomplete ul li[aria-selected]": {
    background: "var(--accent)",
    color: "var(--on-accent)",
  },
  ".cm-tooltip.cm-completionInfo": { padding: "6px 10px" },
  ".cm-deletedChunk": { background: tint("bad", 12) },
  "&.cm-merge-b .cm-changedLine": { background: tint("good", 12) },
  "&.cm-merge-b .cm-changedText": { background: tint("good", 28) },
  ".cm-deletedChunk .cm-deletedText": { background: tint("bad", 28) },
  ".cm-collapsedLines": { background: "var(--sunk)", color: "var(--muted)" },
});

const words = HighlightStyle.define([
  { tag: [tags.propertyName, tags.keyword], color: "var(--accent)" },
  { tag: tags.string, color: "var(--good)" },
  { tag: [tags.number, tags.bool, tags.null, tags.typeName], color: "var(--warn)" },
  { tag: [tags.comment, tags.punctuation], color: "var(--muted)" },
]);

export const theme = [frame, syntaxHighlighting(words)];
