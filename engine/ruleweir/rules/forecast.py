"""When a schedule will fire."""

import json
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from functools import cache
from itertools import islice, takewhile
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import TypeAdapter, ValidationError

from ruleweir.core.timetables.timetable import Every, Timetable
from ruleweir.core.triggers import Trigger, is_met, leaves
from ruleweir.errors import InvalidRule, Refused
from ruleweir.language.fields import is_whole_day, parse_time
from ruleweir.model import ProgramScope, StoredRule, to_datetime, to_millis
from ruleweir.replies import Forecast
from ruleweir.rules.clocks import instant
from ruleweir.rules.files import faults_of
from ruleweir.rules.schedules import Schedule, Triggered
from ruleweir.rules.stored import rule_of


def next_fire_times(schedule: Mapping[str, Any], after: datetime, count: int) -> list[datetime]:
    """The next times of a rule's `schedule` object, strictly after `after`, in UTC.

    They are the logical times, before any jitter. There are fewer than `count` if the schedule
    ends, and none if only messages or events can fire it. A bad schedule raises `InvalidRule`,
    which is a `ValueError`.
    """
    if after.utcoffset() is None:
        raise ValueError("`after` has no time zone. Give an aware datetime.")
    if count < 0:
        raise ValueError("`count` is negative. Give 0 or more.")
    moment = to_millis(after)
    ticks = fire_times(read_schedule(schedule), moment, moment)
    return [to_datetime(tick) for tick in islice(ticks, count)]


def read_schedule(schedule: Mapping[str, Any]) -> Schedule:
    try:
        return _adapter().validate_python(
            dict(schedule) if isinstance(schedule, Mapping) else schedule
        )
    except ValidationError as error:
        raise InvalidRule(faults_of(error, "", ("schedule",))) from None


def read_sent_schedule(schedule: Any) -> Schedule:
    """Read a schedule from the API. Its sender must not learn our environment's variables."""
    if "${" in json.dumps(schedule):
        raise Refused("a schedule that is only forecast cannot use ${env:…}. Write the value.")
    return read_schedule(schedule)


def forecast(schedule: Schedule, count: int, after: str, now: int, anchor: int = 0) -> Forecast:
    """List a schedule's times from `after`, which is read in its zone, or else from now."""
    zone = ZoneInfo(getattr(schedule, "timezone", "") or "UTC")
    try:
        start = instant(parse_time(after), zone) if after else now
    except ValueError as error:
        raise Refused(f"after: {error}") from None
    ticks = islice(fire_times(schedule, start, anchor or start), count)
    times = [
        to_datetime(tick).astimezone(zone).isoformat().replace("+00:00", "Z") for tick in ticks
    ]
    return Forecast(schedule.describe(), zone.key, times)


def fire_times(schedule: Schedule, after: int, created: int) -> Iterator[int]:
    """The times at which clocks alone meet a schedule that began at `created`."""
    if isinstance(schedule, Triggered):
        return _met_by_clocks(schedule.build(ProgramScope()), after, created)
    policy = schedule.window_policy()
    if not policy.interval:
        return iter(())
    return Timetable(Every(policy.interval), ZoneInfo("UTC")).after(
        max(after, policy.origin), policy.origin
    )


def _met_by_clocks(trigger: Trigger, after: int, created: int) -> Iterator[int]:
    all_leaves = leaves(trigger)
    clocks = {at: leaf for at, leaf in enumerate(all_leaves) if isinstance(leaf, Timetable)}
    hits, runs = [0] * len(all_leaves), dict.fromkeys(clocks, 0)
    while True:
        # A clock that has already hit can add nothing, so its ticks are not walked.
        ticks = {
            at: tick
            for at, clock in clocks.items()
            if not hits[at] and runs[at] != clock.max_runs
            if (tick := clock.next_after(after, created)) is not None
        }
        if not ticks:
            return
        after = min(ticks.values())
        for at in [at for at, tick in ticks.items() if tick == after]:
            hits[at], runs[at] = 1, runs[at] + 1
        if is_met(trigger, iter(hits)):
            hits = [0] * len(all_leaves)
            yield after


@cache
def _adapter() -> TypeAdapter[Schedule]:
    return TypeAdapter(Schedule)


def logical_range(first: str, last: str, zone_name: str) -> tuple[int | None, int | None]:
    """Read the bounds of a range of logical times. Either may be empty."""
    zone = ZoneInfo(zone_name or "UTC")
    return bound(first, zone) if first else None, bound(last, zone, is_end=True) if last else None


def bound(written: str, zone: ZoneInfo, *, is_end: bool = False) -> int:
    """Read one end of a stretch of time. A last end that names only a day includes all of it."""
    try:
        if is_end and is_whole_day(written):
            return instant(parse_time(written) + timedelta(days=1), zone) - 1
        return instant(parse_time(written), zone)
    except (ValueError, OverflowError) as error:
        raise Refused(str(error)) from None


def past_ticks(
    stored: StoredRule, anchor: int, first: str, last: str, now: int, most: int
) -> list[int]:
    """The ticks to backfill between two written times, which are read in the schedule's zone."""
    rule = rule_of(stored)
    clock = rule.plan and rule.plan.trigger
    if rule.input or not isinstance(clock, Timetable):
        raise Refused(
            f'"{rule.name}" cannot be backfilled: that takes one time or partitions trigger, and '
            "no input."
        )
    start, end = bound(first, clock.zone), bound(last, clock.zone, is_end=True)
    ticks = takewhile(lambda tick: tick <= min(end, now), clock.after(start - 1, anchor))
    found = list(islice(ticks, most + 1))
    if not found:
        raise Refused(
            f'"{rule.name}" has no past tick from {first} to {last}. It fires {stored.timing}.'
        )
    if len(found) > most:
        raise Refused(f"that is over {most:,} ticks. Backfill a shorter stretch at a time.")
    return found
