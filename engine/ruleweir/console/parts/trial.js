// Trying the editor's rule on pasted messages.

import { call, parseExactly } from "../api.js";
import { h } from "../dom.js";
import { Feed, redraw } from "../live.js";
import { number, plural, sentence } from "../words.js";
import { card, faultList, faultsOf, rowsTable } from "./blocks.js";
import { select } from "./controls.js";
import { stages } from "./runs.js";

const MOST_RUNS = 5;
const SAMPLE = '{"id": 1, "total": 12.5}\n{"id": 2, "total": 40}';

export function trialCard() {
  let asked = null;
  let chosen = "";
  let isBusy = false;
  const trial = new Feed(Infinity, async () => {
    const parse = (text) => ({ ...JSON.parse(text), rows: parseExactly(text).rows });
    return call("POST", "try", { body: JSON.stringify(asked), parse }).finally(
      () => (isBusy = false),
    );
  });

  const choose = (name) => {
    chosen = name;
    redraw();
  };

  return (draft, checked) => {
    const names = Object.keys(checked?.schedules ?? {});
    const name = names.length > 1 ? (names.includes(chosen) ? chosen : names[0]) : "";
    const onclick = () => {
      if (isBusy) return;
      [asked, isBusy] = [{ rule: draft.text, messages: draft.messages, name }, true];
      trial.refresh();
      redraw();
    };
    const oninput = (event) => (draft.messages = event.target.value);
    const messages = {
      rows: 5,
      wrap: "off",
      spellcheck: "false",
      placeholder: SAMPLE,
      value: draft.messages,
      oninput,
    };
    const outcome = () =>
      trial.error ? faultList(faultsOf(trial.error)) : trial.value && rehearsal(trial.value);
    return card(
      "Try it",
      name &&
        select(
          "Rule to try",
          names.map((one) => [one, one]),
          name,
          choose,
        ),
      h(
        "div.padded.stack",
        h("label.field", h("span", "Messages, one on each line"), h("textarea", messages)),
        h(
          "div.row",
          h("button", { onclick, "aria-disabled": isBusy }, "Try"),
          h("small", "Its files are thrown away, and other actions are only described."),
        ),
        h("div.stack", { "aria-live": "polite" }, isBusy ? h("p.muted", "Trying…") : outcome()),
      ),
    );
  };
}

function transformSample({ place, columns, rows }) {
  const typed = Object.entries(columns).map(([name, type]) => `${name} ${type}`);
  return h(
    "div.stack",
    h("p", h("b", `${place}: `), typed.join(", ")),
    rows.length > 0 && rowsTable(rows),
  );
}

function rehearsal({ books, runs, dead_letters, rows, transforms }) {
  const counts = [
    `${number(books.done)} done`,
    `${number(books.filtered)} filtered`,
    plural(books.dead_letters, "dead letter"),
  ];
  const rejected = dead_letters.map(({ line, reason }) => ({
    place: `line ${line}`,
    text: sentence(reason),
  }));
  return [
    h("p", h("b", `${plural(books.received, "message")}: `), counts.join(", ")),
    rejected.length > 0 && faultList(rejected),
    runs.slice(0, MOST_RUNS).map(stages),
    runs.length > MOST_RUNS && h("p.muted", `And ${plural(runs.length - MOST_RUNS, "more run")}.`),
    transforms.map(transformSample),
    rows.length > 0 && rowsTable(rows),
  ];
}
