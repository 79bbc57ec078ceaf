// Completing a rule's keys and values from the engine's JSON Schema.

import { lookUp } from "../rule-text.js";
import { getLocation, getNodeValue, parseTree } from "../vendor/codemirror.js";

// The keys that tell which of several forms an object has.
const TAGS = ["trigger", "type"];

export function schemaCompletion(schema, context) {
  const text = context.state.doc.toString();
  const word = wordAt(text, context);
  if (!schema || !word) return null;
  // A half-typed word would make the parser skip what follows it.
  const rest = text.slice(0, word.start) + text.slice(word.end);
  const { path, isAtPropertyKey } = getLocation(
    `${text.slice(0, word.start)}""${text.slice(word.end)}`,
    word.start + 1,
  );
  const hasColon = /^\s*:/.test(text.slice(word.end));
  const tree = parseTree(hasColon ? text : rest);
  const steps = isAtPropertyKey ? path.slice(0, -1) : path;
  const { forms, value } = formsAt(schema, tree && getNodeValue(tree), steps);
  const found = isAtPropertyKey ? keysOf(forms, value) : valuesOf(forms);
  const after = isAtPropertyKey && !hasColon ? ": " : "";
  const option = ([choice, info]) => ({
    label: String(choice),
    info,
    apply(view) {
      const insert = JSON.stringify(choice) + after;
      // Letters may have been typed since the list was made.
      const to = word.end + view.state.doc.length - text.length;
      const selection = { anchor: word.start + insert.length };
      view.dispatch({ changes: { from: word.start, to, insert }, selection });
    },
  });
  return { from: word.from, options: [...new Map(found)].map(option) };
}

/** The string or bare word at the cursor. `start` and `end` include its quotes. */
function wordAt(text, context) {
  const node = getLocation(text, context.pos).previousNode;
  const [start, end] = [node?.offset, node?.offset + node?.length];
  if (text[start] === '"' && start < context.pos && context.pos < end) {
    return { start, end, from: start + 1 };
  }
  const { from, to } = context.matchBefore(/\w*/);
  return from < to || context.explicit ? { start: from, end: to, from } : null;
}

/** The schemas that may describe what stands at a path, and the value that is there. */
function formsAt(root, document, path) {
  let value = document;
  let forms = expanded(root, root, value);
  for (const step of path) {
    const isIndex = typeof step === "number";
    const below = forms.map((form) => (isIndex ? form.items : lookUp(form.properties, step)));
    value = isIndex ? value?.[step] : lookUp(value, step);
    forms = below.filter(Boolean).flatMap((form) => expanded(root, form, value));
  }
  return { forms, value };
}

/** A schema with those that it refers to, less the alternatives that the value rules out. */
function expanded(root, form, value) {
  const all = (forms) => forms.flatMap((one) => expanded(root, one, value));
  const fits = (one) =>
    TAGS.every((tag) => {
      const [given, wanted] = [lookUp(value, tag), one.properties?.[tag]];
      return !given || !wanted || allows(root, wanted, given);
    });
  const holds = (condition) => TAGS.some((tag) => lookUp(value, tag)) && fits(condition);
  return [
    form,
    ...all(form.$ref ? [root.$defs[form.$ref.split("/").at(-1)]] : []),
    ...all(form.anyOf ?? form.oneOf ?? []).filter(fits),
    ...all((form.allOf ?? []).filter((one) => one.if && holds(one.if)).map((one) => one.then)),
  ];
}

function allows(root, form, given) {
  const choices = valuesOf(expanded(root, form)).map(([choice]) => String(choice).toLowerCase());
  return !choices.length || choices.includes(String(given).toLowerCase());
}

const keysOf = (forms, value) =>
  forms
    .flatMap((form) => Object.entries(form.properties ?? {}))
    .filter(([key]) => lookUp(value, key) === undefined)
    .map(([key, { description }]) => [key, description]);

const valuesOf = (forms) =>
  forms
    .flatMap((form) => form.enum ?? form.const ?? (form.type === "boolean" ? [true, false] : []))
    .map((choice) => [choice]);
