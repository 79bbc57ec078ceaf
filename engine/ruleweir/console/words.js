// Numbers and times, as people read them.

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const local = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium" });
const localClock = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const calendarDay = new Intl.DateTimeFormat("en-GB", { dateStyle: "full", timeZone: "UTC" });
const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["min", 60],
];
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];
let skew = 0;

/** The store's clock decides when things fire, and this browser's may differ from it. */
export const setStoreTime = (iso) => (skew = Date.parse(iso) - Date.now());
export const now = () => Date.now() + skew;

export const number = (value) => whole.format(value);
export const short = (value) => (value < 100_000 ? whole.format(value) : compact.format(value));
export const rate = (value) => short(value < 10 ? Math.round(value * 10) / 10 : Math.round(value));
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const titled = (text) => text.charAt(0) + text.slice(1).toLowerCase();
export const sentence = (text) => text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase());
export const dateTime = (time) => local.format(new Date(time));
export const clock = (time) => localClock.format(new Date(time));

export function bytes(size) {
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), BYTE_UNITS.length - 1);
  const scaled = size / 1024 ** power;
  return `${power && scaled < 10 ? scaled.toFixed(1) : number(Math.round(scaled))} ${BYTE_UNITS[power]}`;
}

export function span(seconds) {
  const [unit, size] = UNITS.find(([, length]) => seconds >= 1.5 * length) ?? ["s", 1];
  return `${number(Math.round(seconds / size))} ${unit}`;
}

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 10 ? `${seconds.toFixed(1)} s` : span(seconds);
}

export function relative(iso) {
  const ahead = (Date.parse(iso) - now()) / 1000;
  if (Math.abs(ahead) < 1) return "now";
  return ahead > 0 ? `in ${span(ahead)}` : `${span(-ahead)} ago`;
}

/** A time as its own zone's clocks show it. The engine has already applied the zone's rules. */
export function zoned(iso) {
  const [, day, time, offset] = iso.match(/^(.+)T([\d:]{8})(?:\.\d+)?(.*)$/);
  return { day: calendarDay.format(new Date(day)), time, offset: `UTC${offset.replace("Z", "")}` };
}
