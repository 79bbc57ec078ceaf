"""Gathering a dataset's partitions into whole days or hours, for `complete` on a trigger."""

from collections.abc import Iterable
from datetime import datetime, time, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from ruleweir.model import Event, to_datetime, to_millis

SpanUnit = Literal["day", "hour"]
_HOUR = 3_600_000


def whole_spans(
    held: Iterable[Event], event: Event, unit: SpanUnit, zone: str
) -> tuple[list[Event], list[list[Event]]]:
    """Take a partition or a watermark. Returns what is still held, and the spans that are whole.

    A watermark follows time partitions. Other partitions have none, so their span is whole when
    a partition of a later one comes.
    """
    held = list(held)
    if event.kind == "partition":
        held.append(dated_as_span(event, unit, zone))
        if event.timed:
            return held, []
    through = event.time.start
    whole = by_span(one for one in held if one.time.end <= through)
    return [one for one in held if one.time.end > through], whole


def by_span(events: Iterable[Event]) -> list[list[Event]]:
    """Group events that are dated as their spans, oldest first, with each partition once."""
    spans: dict[int, dict[str, Event]] = {}
    for event in events:
        spans.setdefault(event.time.start, {})[event.partition] = event
    return [list(spans[start].values()) for start in sorted(spans)]


def dated_as_span(event: Event, unit: SpanUnit, zone: str) -> Event:
    """Give a partition's event the period of the day or hour in which the partition starts."""
    zone = zone or event.timezone
    local = to_datetime(event.time.start).astimezone(ZoneInfo(zone or "UTC"))
    if unit == "hour":
        start = to_millis(local.replace(minute=0, second=0, microsecond=0))
        end = start + _HOUR
    else:
        days = (local.date(), local.date() + timedelta(days=1))
        start, end = (to_millis(datetime.combine(day, time(), local.tzinfo)) for day in days)
    if event.timed:
        end = max(end, event.time.end)
    return replace(event, logical_time=start, period_start=start, period_end=end, timezone=zone)
