"""A source of ticks, with its bounds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from typing import Protocol
from zoneinfo import ZoneInfo

from xxhash import xxh3_64_intdigest

from ruleweir.core.timetables import words
from ruleweir.core.timetables.wall_clock import DAY, WallClock
from ruleweir.model import to_datetime, to_millis


class Ticks(Protocol):
    """A series of instants with no bounds, such as those of a cron expression."""

    def next_after(self, after: int, anchor: int) -> int | None:
        """The first tick strictly after an instant. Periods are counted from `anchor`."""

    def describe(self) -> str: ...


@dataclass(frozen=True)
class Every:
    period: int

    def next_after(self, after: int, anchor: int) -> int:
        return after + self.period - (after - anchor) % self.period

    def describe(self) -> str:
        return words.every_span(self.period // 1000)


@dataclass(frozen=True)
class Once:
    at: int
    zone: ZoneInfo

    def next_after(self, after: int, anchor: int) -> int | None:
        return self.at if self.at > after else None

    def describe(self) -> str:
        return f"once, at {_moment(self.at, self.zone)}"


_END_OF_TIME = to_millis(datetime.fromisoformat("9000-01-01T00:00Z"))
_FURTHEST_BACK = 100 * 366 * 86_400_000


@dataclass(frozen=True)
class Timetable:
    """A time trigger: its ticks, less those outside its bounds or on an excluded date."""

    ticks: Ticks
    zone: ZoneInfo
    start: int | None = None
    end: int | None = None
    excluded: frozenset[date] = frozenset()
    max_runs: int | None = None
    jitter: int = 0

    def next_after(self, after: int, created: int) -> int | None:
        anchor = self.anchor(created)
        after = after if self.start is None else max(after, self.start - 1)
        end = _END_OF_TIME if self.end is None else self.end
        while after < end and (tick := self.ticks.next_after(after, anchor)) is not None:
            if tick > end:
                break
            if not self.excluded:
                return tick
            day = to_datetime(tick).astimezone(self.zone).date()
            if day not in self.excluded:
                return tick
            midnight = to_millis(datetime.combine(day + timedelta(days=1), time(), self.zone))
            after = max(tick, midnight - 1)
        return None

    def after(self, moment: int, created: int) -> Iterator[int]:
        while (tick := self.next_after(moment, created)) is not None:
            yield (moment := tick)

    def anchor(self, created: int) -> int:
        """The moment from which its periods are counted."""
        return created if self.start is None else self.start

    def unbounded(self) -> "Timetable":
        return self if self.start is self.end is None else replace(self, start=None, end=None)

    def before(self, moment: int, created: int) -> int:
        """The last tick before a moment, were there no start or end. With none, the moment."""
        anchor = self.anchor(created)
        if isinstance(self.ticks, Every) and not self.excluded:
            return self.ticks.next_after(moment - 1, anchor) - self.ticks.period
        # The gap to the next tick is a good first guess, and for most schedules the only one.
        clock = self.unbounded()
        reach = max((clock.next_after(moment, anchor) or 0) - moment, 1000)
        while reach < 8 * _FURTHEST_BACK:
            tick = clock.next_after(max(moment - reach - 1, -1), anchor)
            if tick is not None and tick < moment:
                return clock.last_until(tick, moment - 1, anchor)
            reach *= 8
        return moment

    @property
    def is_at_most_daily(self) -> bool:
        if isinstance(self.ticks, WallClock):
            times = self.ticks.pattern
            return times.second_from((times.second_from(0) or 0) + 1) is None
        return not isinstance(self.ticks, Every) or self.ticks.period >= DAY * 1000

    @property
    def zone_name(self) -> str:
        """Its zone, as a run stores it."""
        return "" if self.zone.key == "UTC" else self.zone.key

    def last_until(self, tick: int, until: int, created: int) -> int:
        """Find the last tick up to `until` by bisection, starting from an earlier `tick`."""
        while (later := self.next_after(tick, created)) is not None and later <= until:
            middle = (later + until) // 2
            beyond = self.next_after(middle, created)
            tick, until = (
                (beyond, until) if beyond is not None and beyond <= until else (later, middle)
            )
        return tick

    def due(self, tick: int, rule: str) -> int:
        """When a tick fires. Jitter is a hash, so a restart does not draw it again."""
        if not self.jitter:
            return tick
        return tick + xxh3_64_intdigest(f"{rule} {tick}".encode()) % (self.jitter + 1)

    def describe(self) -> str:
        clauses = [self.ticks.describe()]
        if self.start is not None:
            clauses.append(f"from {_moment(self.start, self.zone)}")
        if self.end is not None:
            clauses.append(f"until {_moment(self.end, self.zone)}")
        if len(self.excluded) > 3:
            clauses.append(f"except on {len(self.excluded)} dates")
        elif self.excluded:
            clauses.append(f"except on {words.listed(map(str, sorted(self.excluded)))}")
        if self.max_runs:
            clauses.append("once only" if self.max_runs == 1 else f"{self.max_runs} times at most")
        if self.jitter:
            clauses.append(f"up to {self.jitter / 1000:g} s late")
        return ", ".join(clauses)


def _moment(instant: int, zone: ZoneInfo) -> str:
    return f"{to_datetime(instant).astimezone(zone):%Y-%m-%d %H:%M:%S %Z}"
