"""Keeping the events of an `all` trigger apart by the day or hour that they are for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from ruleweir.core.timetables.timetable import Timetable
from ruleweir.core.triggers import Leaf
from ruleweir.model import Event, OpenJoin, TriggerState, to_datetime, to_millis


class Join(NamedTuple):
    """What has come for one day or hour."""

    tick: int | None
    hits: list[int]
    """How often each leaf has been hit."""
    events: list[Event]
    others: list[Event]
    """The gathered events of all other days or hours."""


@dataclass(frozen=True)
class Joins:
    """Sorts a trigger's events and ticks into spans, which are named such as "2027-01-03"."""

    state: TriggerState
    leaves: Sequence[Leaf]
    zone: str
    """The schedule's own zone. Without one, each event is read in that of its run."""

    def add(self, events: Iterable[Event], now: int) -> str:
        """Note these events, and the tick among the state's hits. Returns the last one's span."""
        state, span = self.state, ""
        for span in map(self._span_of, events):
            state.joins.setdefault(span, OpenJoin(now))
        for at, leaf in enumerate(self.leaves):
            if isinstance(leaf, Timetable) and state.hits[at] and state.tick is not None:
                span = self._span_at(state.tick, leaf)
                state.joins.setdefault(span, OpenJoin(now)).ticks[at] = state.tick
        state.clear_hits()
        return span

    def find(self, span: str, gathered: Iterable[Event], now: int) -> Join:
        events: list[Event] = []
        others: list[Event] = []
        for event in gathered:
            (events if self._span_of(event) == span else others).append(event)
        ticks = self._past_ticks(span, now) | self.state.joins[span].ticks
        hits = [
            int(at in ticks) if isinstance(leaf, Timetable) else sum(map(leaf.hears, events))
            for at, leaf in enumerate(self.leaves)
        ]
        return Join(max(ticks.values(), default=None), hits, events, others)

    def _past_ticks(self, span: str, now: int) -> dict[int, int]:
        """A span that is over has had its ticks, though none is held when it is backfilled."""
        ticks, start = {}, datetime.fromisoformat(span)
        for at, clock in enumerate(self.leaves):
            if not isinstance(clock, Timetable) or clock.max_runs:
                continue
            zone = start.tzinfo or (ZoneInfo(self.zone) if self.zone else clock.zone)
            tick = clock.next_after(to_millis(start.replace(tzinfo=zone)) - 1, self.state.anchor)
            if tick is not None and self._span_at(tick, clock) == span < self._span_at(now, clock):
                ticks[at] = tick
        return ticks

    def _span_of(self, event: Event) -> str:
        logical = event.at if event.logical_time is None else event.logical_time
        return _span(logical, self.zone or event.timezone, self.state.match)

    def _span_at(self, moment: int, clock: Timetable) -> str:
        return _span(moment, self.zone or clock.zone_name, self.state.match)


def missing(leaves: Sequence[Leaf], hits: Sequence[int]) -> str:
    """Say which parts of a trigger have not fired."""
    unmet = [
        leaf.describe()
        for leaf, count in zip(leaves, hits, strict=True)
        if count < (1 if isinstance(leaf, Timetable) else leaf.count)
    ]
    return "; ".join(unmet[:3]) + (f"; and {len(unmet) - 3} more" if unmet[3:] else "")


@lru_cache(maxsize=32_768)
def _span(moment: int, zone: str, unit: str) -> str:
    local = to_datetime(moment).astimezone(ZoneInfo(zone or "UTC"))
    if unit == "day":
        return local.date().isoformat()
    # An hour is named in UTC, which keeps the two passes through a repeated hour apart.
    start = to_datetime(moment - (local.minute * 60 + local.second) * 1000)
    return f"{start:%Y-%m-%d %H:%M}Z"
