// What an operator can do. Each gives a button, or nothing where it does not apply.

import { Refusal, call, get, isAdmin, post, rulePath, segment } from "../api.js";
import { h } from "../dom.js";
import { command } from "../idempotency.js";
import { go, link } from "../links.js";
import { plural, sentence } from "../words.js";
import { action, asked, confirmed } from "./feedback.js";

const TAKES_REQUESTS = ["Running", "Paused", "Stopped"];

const offer = (applies, ...button) => isAdmin() && applies && action(...button);
const outcome = (receipt, done) =>
  receipt.done ? done : "The request is stored, and the engine will carry it out when it can.";

export function pauseOrResume({ name, status, can_resume }) {
  const [words, verb, done] =
    status === "Paused" ? ["Resume", "resume", "Resumed"] : ["Pause", "pause", "Paused"];
  return offer(status === "Running" || can_resume, words, name, async () => {
    await post(`${rulePath(name)}/${verb}`);
    return `${done} “${name}”.`;
  });
}

export function runNow({ name, status, kind }) {
  if (!isAdmin() || kind !== "trigger" || !TAKES_REQUESTS.includes(status)) return null;
  const start = async (body) =>
    outcome(await command(`${rulePath(name)}/trigger`, { body }), `Started a run of “${name}”.`);
  const named = { "aria-label": `Run with a payload: ${name}`, title: "Run with a payload" };
  return h(
    "span.joined",
    action("Run now", name, () => start()),
    action("{…}", name, () => withPayload(name, start), named),
  );
}

/** A payload that is refused is offered again, with the reason. It is sent as it was typed. */
async function withPayload(name, start) {
  let payload = "";
  let fault = "";
  for (;;) {
    const box = {
      rows: 6,
      autofocus: true,
      spellcheck: "false",
      placeholder: '{"region": "north"}',
      value: payload,
      oninput: (event) => (payload = event.target.value),
    };
    const form = [
      h("p.muted", "This run takes it in place of the schedule's payload."),
      h("label.field", h("span", "Payload, as JSON"), h("textarea", box)),
      fault && h("ul.faults", { role: "alert" }, h("li", fault)),
    ];
    if (!(await asked(`Run “${name}” now`, form, "Run", "primary"))) return null;
    try {
      return await start(payload.trim() ? payload : undefined);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      fault = sentence(error.message);
    }
  }
}

export function flush({ name, status, window }) {
  return offer(window && status === "Running", "Flush", name, async () => {
    // The window that the page shows is a moment old, but the count of runs is exact.
    const fired = async () => (await get(rulePath(name))).summary.fired;
    const before = await fired();
    const receipt = await command(`${rulePath(name)}/flush`);
    const wasEmpty = receipt.done && (await fired()) === before;
    if (wasEmpty) return `The window of “${name}” was empty, so there was nothing to flush.`;
    return outcome(receipt, `Closed the window of “${name}”.`);
  });
}

const retry = async (target, done = "The parked messages are being run again.") =>
  outcome(await command(`retries/${segment(target)}`), done);

export const retryParked = ({ name, books }) =>
  offer(books.parked > 0, "Retry parked", name, () => retry(name));

export const retryRun = ({ id, can_retry: isPossible }) =>
  offer(isPossible, "Retry", id, () => retry(id, "The run goes on from the action that failed."));

export function cancelRun({ id, finished_at }) {
  return offer(!finished_at, "Cancel run", id, async () => {
    const text = "It ends now. Any messages that it holds are parked, and can be retried.";
    if (!(await confirmed("End this run?", text, "End the run"))) return null;
    return outcome(await command(`runs/${segment(id)}/cancel`), "Ended the run.");
  });
}

/** Those that come after the count are left alone, since nobody was asked about them. */
async function chooseLetters(name, verb, text, tone) {
  const { count, last } = await get("dead-letter-count", { rule: name });
  const question = `${verb} ${plural(count, "dead letter")} of “${name}”?`;
  return { count, last: count && (await confirmed(question, text, verb, tone)) && last };
}

async function replay(name, query) {
  const receipt = await command(`${rulePath(name)}/dead-letters/replay`, { query });
  if (!receipt.done) return outcome(receipt);
  const { count: stayed } = await get("dead-letter-count", { rule: name, ...query });
  const moved = `Replayed ${plural(receipt.count - stayed, "dead letter")}.`;
  if (!stayed) return moved;
  const why = "the rule's condition still cannot read them, or their bytes are lost";
  const left = `${plural(stayed, "dead letter")} could not be replayed, since ${why}.`;
  throw new Refusal(409, stayed < receipt.count ? `${moved} ${left}` : left);
}

export function replayAll({ name, status, has_dead_letters }, words = "Replay") {
  return offer(has_dead_letters && TAKES_REQUESTS.includes(status), words, name, async () => {
    const text =
      "They go back into its window, and to each action that has not finished with them.";
    const { count, last } = await chooseLetters(name, "Replay", text, "primary");
    if (!count) return "None is left to replay. Purged ones stay in the message counts.";
    return last && replay(name, { last });
  });
}

/** A letter with no arrival time has lost its bytes. */
export function replayOne({ rule, id, arrived_at }, { status }) {
  const applies = Boolean(arrived_at) && TAKES_REQUESTS.includes(status);
  return offer(applies, "Replay", `dead letter ${id}`, () => replay(rule, { id }));
}

export function purgeAll({ name }) {
  return offer(true, "Purge all", name, async () => {
    const text = "They are deleted for good. The message counts still include them.";
    const { last } = await chooseLetters(name, "Purge", text);
    if (!last) return null;
    const count = await call("DELETE", `${rulePath(name)}/dead-letters`, { query: { last } });
    return `Purged ${plural(count, "dead letter")}.`;
  });
}

export function archive({ name, status, file }) {
  return offer(!file && status !== "Archived", "Archive", name, async () => {
    const text = "It makes no more runs until it is applied again. Its history stays.";
    if (!(await confirmed(`Archive “${name}”?`, text, "Archive"))) return null;
    await post(`${rulePath(name)}/archive`);
    return `Archived “${name}”.`;
  });
}

export function remove({ name, can_delete }) {
  return offer(can_delete, "Delete", name, async () => {
    const text = "The rule and its history are forgotten. This cannot be undone.";
    if (!(await confirmed(`Delete “${name}”?`, text, "Delete"))) return null;
    const { queues, queued } = await call("DELETE", rulePath(name));
    await go(link(""));
    const left = ` ${queued ?? "Some"} of its messages may still wait in ${queues.join(", ")}.`;
    return `Deleted “${name}”.${queued === 0 ? "" : left}`;
  });
}
