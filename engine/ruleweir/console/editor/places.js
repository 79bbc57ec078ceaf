// Finding the engine's places, such as `actions[0].parameter.url`, in a rule's text.

import { parseTree } from "../vendor/codemirror.js";

const LINE = /^line (\d+)(?:, column (\d+))?$/;

/** The node of an object's value, whose key matches in any letter case. */
export const member = (node, key) =>
  node?.type === "object"
    ? node.children.find(({ children }) => fold(children[0].value) === fold(key))?.children[1]
    : undefined;

const fold = (key) => String(key).trim().toLowerCase();

/** For each fault, the range of the text that it is about. */
export function marksOf(text, faults) {
  const tree = parseTree(text);
  return faults.map(({ place = "", text: message }) => {
    const line = place.match(LINE);
    const range = line ? atLine(text, line[1], line[2]) : rangeOf(tree && nodeAt(tree, place));
    return { ...range, message };
  });
}

function atLine(text, line, column = 1) {
  const lines = text.split("\n");
  const start = lines.slice(0, line - 1).reduce((sum, one) => sum + one.length + 1, 0);
  // The engine counts an emoji as one letter, and JavaScript as two.
  const before = [...(lines[line - 1] ?? "")].slice(0, column - 1).join("");
  const from = Math.min(start + before.length, text.length);
  return { from, to: Math.min(from + 1, text.length) };
}

/** The node at a place or, for a key that is missing, the nearest one above it. */
function nodeAt(node, place) {
  const rest = place.replace(/^\./, "");
  const index = rest.match(/^\[(\d+)\]/);
  if (index) {
    const item = node.type === "array" ? node.children[index[1]] : node;
    return item ? nodeAt(item, rest.slice(index[0].length)) : node;
  }
  // A key may hold dots itself, so the place is not split at them.
  const leadsOn = ([key]) =>
    fold(rest).startsWith(fold(key)) && /^($|[.[])/.test(rest.slice(key.length));
  const found = rest && entriesOf(node).findLast(leadsOn);
  if (found) return nodeAt(found[1], rest.slice(found[0].length));
  // The faults of a list of one rule may come without its index.
  const isOnly = rest && !node.parent && node.type === "array" && node.children.length === 1;
  return isOnly ? nodeAt(node.children[0], rest) : node;
}

/** Parameters may also be written as a list of `{"name": …, "value": …}`. */
function entriesOf(node) {
  const entry = (child) =>
    child.type === "property"
      ? [child.children[0].value, child.children[1]]
      : [member(child, "name")?.value, member(child, "value")];
  return (node.children ?? []).map(entry).filter(([key, value]) => typeof key === "string" && value);
}

/** A plain value is marked with its key. Of an object or list, only the start is marked. */
function rangeOf(node) {
  if (!node) return { from: 0, to: 0 };
  const from = node.parent?.type === "property" ? node.parent.offset : node.offset;
  return { from, to: node.offset + (node.children ? 1 : node.length) };
}
