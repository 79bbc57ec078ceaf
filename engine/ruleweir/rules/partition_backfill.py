"""The existing partitions over which a partition-triggered rule is backfilled."""

import secrets
from collections.abc import Iterator
from zoneinfo import ZoneInfo

from ruleweir.action import Action, Context, Dataset
from ruleweir.action.sources import ReadsPartitions
from ruleweir.core.spans import by_span, dated_as_span
from ruleweir.core.triggers import Partitions
from ruleweir.errors import Refused
from ruleweir.language.secrets import seal
from ruleweir.model import Event
from ruleweir.rules.forecast import bound

# Enough for any zone's offset, and then for a whole day.
_MARGIN = 2 * 86_400_000


def existing_partitions(
    dataset: Dataset, context: Context, trigger: Partitions, first: str, last: str, now: int
) -> list[list[Event]]:
    """The events of each run, oldest first, as they would be if the partitions came now.

    The two written times are read in the schedule's zone, or else in that of the partitions.
    """
    utc = ZoneInfo("UTC")
    start, end = bound(first, utc) - _MARGIN, bound(last, utc, is_end=True) + _MARGIN
    found = list(_events(dataset, context, trigger, start, end, now))
    if not found:
        return []
    zone = ZoneInfo(trigger.zone or found[0][0].timezone or "UTC")
    start, end = bound(first, zone), bound(last, zone, is_end=True)
    found = [(one, is_open) for one, is_open in found if start <= one.time.start <= end]
    if trigger.complete:
        unfinished = {one.time.start for one, is_open in found if is_open or one.time.end > now}
        return by_span(one for one, _ in found if one.time.start not in unfinished)
    events = sorted((one for one, is_open in found if not is_open), key=lambda one: one.time.start)
    return [events[at : at + trigger.count] for at in range(0, len(events), trigger.count)]


def _events(
    dataset: Dataset, context: Context, trigger: Partitions, start: int, end: int, now: int
) -> Iterator[tuple[Event, bool]]:
    """An event for each time partition in a stretch, and whether the partition is still open."""
    assert isinstance(dataset, Action)
    tracker = dataset.partition_tracker
    if not (isinstance(dataset, ReadsPartitions) and tracker and tracker.period_of):
        raise Refused(f'"{context.rule}" writes no time partitions that can be listed.')
    still_open = tracker.open_partitions(context)
    for name in dataset.partitions_during(context, start, end):
        if period := tracker.period_of(name):
            event = Event(
                "partition",
                secrets.token_hex(12),
                now,
                context.rule,
                dataset=tracker.dataset or context.rule,
                partition=seal(name),
                path=seal(tracker.url_of(name)),
                logical_time=period.start,
                period_start=period.start,
                period_end=period.end,
                timezone=period.zone,
                timed=True,
            )
            if trigger.complete:
                event = dated_as_span(event, trigger.complete, trigger.zone)
            yield event, name in still_open or period.end > now
