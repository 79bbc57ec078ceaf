"""Which period a run is for, given the tick or the events that fired it."""

from collections.abc import Sequence

from ruleweir.core.timetables.timetable import Timetable
from ruleweir.model import Event, RunTime


def time_of_tick(clock: Timetable, tick: int, anchor: int) -> RunTime:
    """A tick's period runs from the tick before it."""
    return RunTime(tick, clock.before(tick, anchor), tick, clock.zone_name)


def time_of_events(events: Sequence[Event]) -> RunTime:
    """The time of the latest event. If that is a partition, the period spans all partitions."""
    latest = max(reversed(events), key=lambda event: event.time.logical)
    time = latest.time._replace(zone=latest.timezone or zone_of(events))
    if latest.kind != "partition":
        return time
    spans = [event.time for event in events if event.kind == "partition"]
    return time._replace(start=min(one.start for one in spans), end=max(one.end for one in spans))


def zone_of(events: Sequence[Event]) -> str:
    """The first zone that any of the events names."""
    return next((event.timezone for event in events if event.timezone), "")
