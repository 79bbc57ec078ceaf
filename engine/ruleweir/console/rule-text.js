// Reading and changing a rule's JSON, whose keys match in any letter case.

const CLOCKS = ["cron", "every", "once", "calendar"];
const COMBINED = ["all", "any"];
// The keys that belong to one kind of trigger. All other keys of a schedule also suit cron.
const TRIGGER_KEYS = new Set(
  `trigger cron every at interval time timezone window countsize unit starttime dataset count
  complete program statuses namespace application version programtype for key`.split(/\s+/),
);

const keyIn = (object, key) =>
  Object.keys(object ?? {}).find((own) => own.toLowerCase() === key.toLowerCase());

export const lookUp = (object, key) => object?.[keyIn(object, key)];

export const withValue = (object, key, value) => ({
  ...object,
  [keyIn(object, key) ?? key]: value,
});

const kindOf = (trigger) => String(lookUp(trigger, "trigger")).trim().toLowerCase();
const isCombined = (trigger) => COMBINED.includes(kindOf(trigger));
const membersOf = (trigger) => [lookUp(trigger, "of") ?? []].flat();

/** The clocks in a trigger, each with the zone that it would have without one of its own. */
function clocksIn(trigger, inherited) {
  if (!isCombined(trigger)) return CLOCKS.includes(kindOf(trigger)) ? [{ trigger, inherited }] : [];
  const zone = lookUp(trigger, "timezone") || inherited;
  return membersOf(trigger).flatMap((one) => clocksIn(one, zone));
}

/** The clock that the generator edits: the first cron trigger, or else the first of any kind. */
function clockOf(schedule) {
  const clocks = clocksIn(schedule);
  return clocks.find(({ trigger }) => kindOf(trigger) === "cron") ?? clocks[0];
}

/** What the generator starts from: the rule's zone, and its expression if it has one. */
export function timingOf(rule) {
  const schedule = lookUp(rule, "schedule");
  const { trigger = schedule, inherited } = clockOf(schedule) ?? {};
  const text = (value) => (typeof value === "string" ? value : "");
  const zone = lookUp(trigger, "timezone") || inherited;
  return { expression: text(lookUp(trigger, "cron")), zone: text(zone) };
}

export const cronOf = (rule) => (timingOf(rule).expression ? timingOf(rule) : null);

/** Only the timing changes. `all` and `any` keep their other members, and gain a missing clock. */
export function withCron(rule, cron, timezone) {
  const schedule = lookUp(rule, "schedule") ?? {};
  const clock = clockOf(schedule);
  const timed = (old, inherited) => {
    const kept = Object.entries(old).filter(([key]) => !TRIGGER_KEYS.has(key.toLowerCase()));
    const zone = timezone === inherited ? {} : { timezone };
    return { trigger: "cron", cron, ...zone, ...Object.fromEntries(kept) };
  };
  const changed = (trigger) => {
    if (trigger === clock.trigger) return timed(trigger, clock.inherited);
    return isCombined(trigger) ? withValue(trigger, "of", membersOf(trigger).map(changed)) : trigger;
  };
  if (clock) return withValue(rule, "schedule", changed(schedule));
  if (!isCombined(schedule)) return withValue(rule, "schedule", timed(schedule));
  const members = [...membersOf(schedule), timed({}, lookUp(schedule, "timezone"))];
  return withValue(rule, "schedule", withValue(schedule, "of", members));
}
