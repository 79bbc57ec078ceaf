// What a run's commands and functions print, as it grows.

import { get, segment } from "../api.js";
import { h } from "../dom.js";
import { Feed } from "../live.js";

const MOST_CHARACTERS = 100_000;

export const attemptName = ({ action, number, batch, failover }) =>
  `${failover ? "Failover " : ""}${action}, attempt ${number}${batch ? `, batch ${batch + 1}` : ""}`;

/** `runOf` gives the run that is open, if any. A retry makes a finished log grow again. */
export function logFeed(runOf) {
  const known = () => (feed.value?.id === runOf()?.id ? feed.value : null);
  const feed = new Feed(1, async () => {
    const { id, finished_at: end } = runOf();
    let { cursor, pieces, isCut } = known() ?? { cursor: 0, pieces: [], isCut: false };
    let page;
    // To its end before anything is drawn, since drawing a page takes far longer than fetching it.
    do {
      page = await get(`runs/${segment(id)}/logs`, { cursor });
      cursor = page.cursor;
      const all = [...pieces, ...page.parts.map((part, at) => ({ ...part, key: `${cursor}.${at}` }))];
      pieces = newest(all);
      isCut ||= pieces[0] !== all[0];
    } while (page.has_more && runOf()?.id === id);
    const wholeAt = page.is_finished && !page.has_more ? end : null;
    return { id, cursor, pieces, isCut, wholeAt };
  });
  feed.isWanted = () => {
    const run = runOf();
    return Boolean(run) && (!run.finished_at || known()?.wholeAt !== run.finished_at);
  };
  return feed;
}

function newest(pieces) {
  let room = MOST_CHARACTERS;
  const at = pieces.findLastIndex(({ text }) => (room -= text.length) < 0);
  if (at < 0) return pieces;
  const rest = pieces[at].text.slice(-room);
  const text = rest.slice(rest.indexOf("\n") + 1) || rest;
  return [{ ...pieces[at], text }, ...pieces.slice(at + 1)];
}

export function logView(feed, run) {
  const log = feed.value?.id === run.id && feed.value;
  if (!log) return h("p.muted", feed.error?.message ?? "Loading…");
  if (!log.pieces.length) {
    return h("p.muted", run.finished_at ? "It printed nothing." : "It has printed nothing yet.");
  }
  const sameAttempt = (a, b) => JSON.stringify(a?.attempt) === JSON.stringify(b.attempt);
  const piece = (one, at) =>
    h(
      "span",
      { key: one.key },
      !sameAttempt(log.pieces[at - 1], one) && h("b", attemptName(one.attempt)),
      one.text,
    );
  return [
    log.isCut && h("p.muted", "This is its end. ", h("code", `ruleweir logs ${run.id}`), " prints all."),
    h("div.log", { role: "log", "aria-label": "Log", tabindex: 0 }, h("pre", log.pieces.map(piece))),
  ];
}
