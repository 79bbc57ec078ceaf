"""Which period a run is for, given the tick or the events that fired it."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from ruleweir.core.timetables.timetable import Timetable
from ruleweir.model import Event, RunTime, to_datetime, to_millis


def time_of_tick(clock: Timetable, tick: int, anchor: int) -> RunTime:
    """A tick's period runs from the tick before it."""
    return RunTime(tick, clock.before(tick, anchor), tick, clock.zone_name)


def time_of_events(events: Sequence[Event]) -> RunTime:
    """The time of the latest event. If that is a partition, the period spans all partitions."""
    latest = max(reversed(events), key=lambda event: event.time.logical)
    time = latest.time
    if latest.logical_time is None and not time.zone:
        time = time._replace(zone=next((one.timezone for one in events if one.timezone), ""))
    if latest.kind != "partition":
        return time
    spans = [event.time for event in events if event.kind == "partition"]
    return time._replace(start=min(one.start for one in spans), end=max(one.end for one in spans))


def time_asked(
    moment: datetime, clock: Timetable | None, anchor: int, zone: str, *, whole_day: bool = False
) -> RunTime:
    """The time of a run that a user asks for. A day stands for its first tick, if it has one.

    `clock` is the rule's own, or the one that it goes back to.
    """
    zone = zone or (clock.zone_name if clock else "")
    moment = moment.replace(tzinfo=moment.tzinfo or ZoneInfo(zone or "UTC"))
    at, next_day = to_millis(moment), to_millis(moment + timedelta(days=1))
    if clock is None:
        return RunTime(at, at, next_day if whole_day else at, zone)
    if whole_day and (tick := clock.unbounded().next_after(at - 1, clock.anchor(anchor))):
        at = tick if tick < next_day else at
    return time_of_tick(clock, at, anchor)._replace(zone=zone)


def read_in(zone: str, event: Event) -> Event:
    """Read the logical time that a report gave with no zone on the clocks of this one."""
    local = to_datetime(event.time.logical).replace(tzinfo=ZoneInfo(zone) if zone else UTC)
    return replace(event, logical_time=to_millis(local), timezone=zone, local=False)
