// Rates, worked out from the books as the pages read them. They outlast a change of page.

const KEPT_MS = 300_000;
// The books may be half a second old, so a rate over a single second would jump about.
const SMOOTHED_MS = 4000;
// After a longer time on another page, nobody knows when in it the messages came.
const UNWATCHED_MS = 5000;
const byRule = new Map();
const ofAll = [];
let totalsSeenAt = 0;

export function record(summaries) {
  const at = Date.now();
  for (const { name, books, window } of summaries) {
    if (!window) continue;
    const samples = byRule.get(name) ?? [];
    // A rule that was deleted and made anew counts from nothing.
    if (books.received < samples.at(-1)?.count) samples.length = 0;
    const since = at - (samples.at(-1)?.at ?? 0);
    if (since >= 500) samples.push({ at, count: books.received, isFirst: since > UNWATCHED_MS });
    byRule.set(name, samples);
  }
  for (const [name, samples] of byRule) {
    while (samples[0]?.at < at - KEPT_MS) samples.shift();
    if (!samples.length) byRule.delete(name);
  }
}

/** The API may give the same totals several times, so these go by its time. */
export function recordTotals({ time, received }) {
  const at = Date.parse(time);
  if (received < ofAll.at(-1)?.count || at < ofAll.at(-1)?.at) ofAll.length = 0;
  const isFirst = Date.now() - totalsSeenAt > UNWATCHED_MS;
  totalsSeenAt = Date.now();
  if (!(at - ofAll.at(-1)?.at < 500)) ofAll.push({ at, count: received, isFirst });
  while (ofAll[0].at < at - KEPT_MS) ofAll.shift();
}

export const ratesOf = (name) => rates(byRule.get(name) ?? []);
export const totalRates = () => rates(ofAll);

/** Messages a second, oldest first, and null for a second that was not watched. The last is known. */
function rates(samples) {
  const stretches = [];
  for (const sample of samples) {
    if (sample.isFirst || !stretches.length) stretches.push([]);
    stretches.at(-1).push(sample);
  }
  if (!(stretches.at(-1)?.length > 1)) return [];
  const points = [];
  let at = samples.at(-1).at;
  for (const stretch of stretches.filter((one) => one.length > 1).reverse()) {
    for (; at >= stretch[1].at; at -= 1000) {
      points.push(at > stretch.at(-1).at ? null : rateAt(stretch, at));
    }
  }
  return points.reverse();
}

function rateAt(samples, to) {
  const from = Math.max(to - SMOOTHED_MS, samples[0].at);
  return to > from ? ((countAt(samples, to) - countAt(samples, from)) * 1000) / (to - from) : 0;
}

function countAt(samples, at) {
  let [low, high] = [0, samples.length - 1];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (samples[middle].at <= at) low = middle;
    else high = middle;
  }
  const [before, after] = [samples[low], samples[high]];
  return before.count + ((after.count - before.count) * (at - before.at)) / (after.at - before.at);
}
