// A rule's SQL as plain text, with its result beside it. Each change goes into the rule's JSON.

import { h } from "../dom.js";
import { ruleIn } from "../drafts.js";
import { redraw } from "../live.js";
import { card } from "../parts/blocks.js";
import { select } from "../parts/controls.js";
import { Trial, rejections, transformSample } from "../parts/trial.js";
import { lookUp, withValue } from "../rule-text.js";
import { applyEdits, modify, parseTree } from "../vendor/codemirror.js";
import { plural } from "../words.js";
import { member } from "./places.js";

const FIRST_QUERY = "SELECT *\nFROM records";
const ONE_BATCH = { trigger: "periodic", window: "count", countsize: 1e9 };

/** `write` replaces the text of the draft. */
export function queryCard(write) {
  const trial = new Trial();
  let chosen = "";
  const choose = (place) => {
    chosen = place;
    redraw();
  };

  return (draft) => {
    const tree = parseTree(draft.text);
    const queries = queriesIn(tree);
    if (!queries.length) return offer(tree, () => write(withFirstQuery(draft.text)));
    const { place, node } = queries.find((one) => one.place === chosen) ?? queries[0];
    const oninput = ({ target }) => {
      const { offset, length } = node;
      write(applyEdits(draft.text, [{ offset, length, content: JSON.stringify(target.value) }]));
    };
    const editor = {
      key: place,
      label: "Query",
      language: "sql",
      value: node.value.replace(/\r\n?/g, "\n"),
      oninput,
      oncomplete: (context) => fieldCompletion(draft.messages, context),
    };
    const places = queries.map((one) => [one.place, one.place]);
    const note = draft.messages.trim()
      ? "It reads the messages under “Try it”, as one batch."
      : "It reads the rule's recent messages, as one batch.";
    return card(
      "SQL",
      queries.length > 1 && select("Query to edit", places, place, choose),
      h(
        "div.padded.split.query",
        h(
          "div.stack",
          h("code-editor", editor),
          h("div.row", trial.button("Run the query", draft, "", asOneBatch), h("small", note)),
        ),
        h(
          "div.stack.outcome",
          { role: "group", "aria-label": "Result of the query", "aria-live": "polite" },
          trial.view(draft, "", (found) => result(found, place)) ??
            h("p.muted", "Its columns and first rows appear here."),
        ),
      ),
    );
  };
}

/** The queries that are written in the rule itself, with the places that a trial gives them. */
function queriesIn(tree) {
  const actions = member(tree, "actions");
  const listed = actions?.type === "object" ? [actions] : (actions?.children ?? []);
  return [["", tree], ...listed.map((action, at) => [`actions[${at}].`, action])]
    .map(([under, holder]) => {
      const transform = member(holder, "transform");
      return { place: `${under}transform`, node: member(transform, "sql") ?? transform };
    })
    .filter(({ node }) => node?.type === "string");
}

function offer(tree, onclick) {
  if (!member(tree, "input") || member(tree, "transform")) return null;
  const text = "A query can filter, reshape or add up the messages before the actions get them.";
  return card("SQL", h("button", { onclick }, "Add a query"), h("p.padded.muted", text));
}

function withFirstQuery(text) {
  const beforeActions = (keys) => keys.findIndex((key) => key.toLowerCase() === "actions");
  const options = {
    formattingOptions: { insertSpaces: true, tabSize: 2 },
    getInsertionIndex: (keys) => (beforeActions(keys) < 0 ? keys.length : beforeActions(keys)),
  };
  return applyEdits(text, modify(text, ["transform"], FIRST_QUERY, options));
}

/** A trial shows only a transform's last result, which small windows would make a fragment. */
function asOneBatch(text) {
  const rule = ruleIn(text);
  return lookUp(rule, "input") ? JSON.stringify(withValue(rule, "schedule", ONE_BATCH)) : text;
}

function result({ books, transforms, dead_letters }, place) {
  const sample = transforms.find((one) => one.place === place);
  const from = `From ${plural(books.received, "message")}`;
  const shown = sample?.rows.length;
  const rows = shown === 20 ? "the first 20 rows" : plural(shown ?? 0, "row");
  return [
    h("p", h("b", sample ? `${from}: ${rows}` : `${from}: none reached this query`)),
    rejections(dead_letters),
    sample && transformSample({ ...sample, place: "" }),
  ];
}

function fieldCompletion(messages, context) {
  const word = context.matchBefore(/\w+/);
  const records = messages.split("\n", 20).flatMap((line) => ruleIn(line) ?? []);
  const fields = records.flatMap((one) => (one?.constructor === Object ? Object.keys(one) : []));
  const option = (label) => ({ label, boost: 1 });
  const names = [...new Set(["records", ...fields])].filter((name) => /^\w+$/.test(name));
  return word && { from: word.from, options: names.map(option) };
}
