// Trying the editor's rule on pasted messages, or on those that it has lately been delivered.

import { Refusal, call, get, parseExactly, rulePath } from "../api.js";
import { h } from "../dom.js";
import { ruleIn } from "../drafts.js";
import { ruleBehind } from "../editor/applying.js";
import { Feed, redraw } from "../live.js";
import { number, plural, sentence } from "../words.js";
import { card, faultList, faultsOf, rowsTable } from "./blocks.js";
import { select } from "./controls.js";
import { action, confirmed } from "./feedback.js";
import { stages } from "./runs.js";

const MOST_RUNS = 5;
const SAMPLE = '{"id": 1, "total": 12.5}\n{"id": 2, "total": 40}';

const hasInput = (draft) => Boolean(draft.summary?.window);
const question = ({ text, messages }, name) => JSON.stringify([text, messages, name]);

/** Rows keep their numbers as they were written, and counts are plain numbers. */
function parse(text) {
  const { files, transforms } = parseExactly(text);
  return { ...JSON.parse(text), files, transforms };
}

/** A trial's result is shown only beside the text and the messages that it came from. */
export class Trial {
  #asked = null;
  #feed = null;

  get #isBusy() {
    return Boolean(this.#feed && !this.#feed.value && !this.#feed.error);
  }

  /** With no messages, it takes the rule's recent ones. `rewrite` changes the text that is sent. */
  button(words, draft, name, rewrite = (text) => text) {
    const load = async () => {
      if (!draft.messages.trim() && hasInput(draft)) {
        const recent = await recentMessages(draft.name);
        if (!draft.messages.trim()) draft.messages = draft.fetched = recent.lines;
      }
      this.#asked = question(draft, name);
      const { text, messages } = draft;
      const asked = { rule: rewrite(text), messages, name, renames: ruleBehind(draft) };
      return call("POST", "try", { body: JSON.stringify(asked), parse });
    };
    const onclick = () => {
      if (this.#isBusy) return;
      this.#asked = question(draft, name);
      this.#feed = new Feed(Infinity, load);
      this.#feed.refresh();
      redraw();
    };
    return h("button", { onclick, "aria-disabled": this.#isBusy }, words);
  }

  view(draft, name, show) {
    if (!this.#feed) return null;
    if (this.#isBusy) return h("p.muted", "Trying…");
    if (this.#asked !== question(draft, name)) {
      return h("p.muted", "The rule or the messages have changed since the last result.");
    }
    const { value, error } = this.#feed;
    return error ? faultList(faultsOf(error)) : show(value);
  }
}

/** A trial takes lines of text, so a binary body is left out unless it unpacks to JSON. */
async function recentMessages(name) {
  const { messages } = await get(`${rulePath(name)}/messages`);
  const line = ({ body, body_encoding, records, problem, properties }) => {
    if (body_encoding === "text") {
      return ruleIn(body) === null ? body.trimEnd() : body.replace(/\s*[\r\n]\s*/g, " ").trim();
    }
    return properties.content_encoding && !problem ? records : null;
  };
  const lines = messages.map(line).filter(Boolean);
  if (lines.length) return { lines: lines.join("\n"), count: lines.length, of: messages.length };
  const why = messages.length
    ? "Its recent messages are binary, and a trial takes lines of text."
    : "It has had no message since it was last started.";
  throw new Refusal(409, `${why} Paste some to try it.`);
}

async function useRecent(draft) {
  const { lines, count, of } = await recentMessages(draft.name);
  if (draft.messages.trim() && draft.messages !== draft.fetched) {
    const text = "The rule's recent messages take the place of those that you have written.";
    if (!(await confirmed("Replace your messages?", text, "Replace"))) return null;
  }
  draft.messages = draft.fetched = lines;
  const left = count < of ? ` ${number(of - count)} more are binary or empty.` : "";
  return `Took ${plural(count, "recent message")}.${left}`;
}

export function trialCard() {
  const trial = new Trial();
  let chosen = "";
  const choose = (name) => {
    chosen = name;
    redraw();
  };

  return (draft, checked) => {
    const names = Object.keys(checked?.schedules ?? {});
    const name = names.length > 1 ? (names.includes(chosen) ? chosen : names[0]) : "";
    const oninput = (event) => {
      draft.messages = event.target.value;
      redraw();
    };
    const messages = {
      rows: 5,
      wrap: "off",
      spellcheck: "false",
      placeholder: SAMPLE,
      value: draft.messages,
      oninput,
    };
    const options = names.map((one) => [one, one]);
    return card(
      "Try it",
      [
        name && select("Rule to try", options, name, choose),
        hasInput(draft) && action("Use recent messages", "", () => useRecent(draft)),
      ],
      h(
        "div.padded.stack",
        h("label.field", h("span", "Messages, one on each line"), h("textarea", messages)),
        h(
          "div.row",
          trial.button("Try", draft, name),
          h("small", "Its files are thrown away, and other actions are only described."),
        ),
        h("div.stack.outcome", { "aria-live": "polite" }, trial.view(draft, name, rehearsal)),
      ),
    );
  };
}

export function transformSample({ place, columns, rows }) {
  const typed = Object.entries(columns).map(([name, type]) => `${name} ${type}`);
  return h(
    "div.stack",
    h("p.muted", place && h("b", `${place}: `), typed.join(", ")),
    rows.length > 0 && rowsTable(rows),
  );
}

export function rejections(letters) {
  const fault = ({ line, reason }) => ({ place: `line ${line}`, text: sentence(reason) });
  return letters.length > 0 && faultList(letters.map(fault));
}

function fileSample({ path, count, rows }) {
  const all = plural(count, "row");
  const shown = rows.length < count ? `the first ${rows.length} of ${all}` : all;
  return h("div.stack", h("p.muted", h("span.mono", path), `: ${shown}`), rowsTable(rows));
}

function rehearsal({ books, runs, dead_letters, transforms, files, file_count }) {
  const counts = [
    `${number(books.done)} done`,
    `${number(books.filtered)} filtered`,
    books.duplicates > 0 && plural(books.duplicates, "duplicate"),
    plural(books.dead_letters, "dead letter"),
  ];
  const more = (count, what) => count > 0 && h("p.muted", `And ${plural(count, `more ${what}`)}.`);
  return [
    h("p", h("b", `${plural(books.received, "message")}: `), counts.filter(Boolean).join(", ")),
    rejections(dead_letters),
    runs.slice(0, MOST_RUNS).map(stages),
    more(runs.length - MOST_RUNS, "run"),
    transforms.map(transformSample),
    files.map(fileSample),
    more(file_count - files.length, "file"),
  ];
}
