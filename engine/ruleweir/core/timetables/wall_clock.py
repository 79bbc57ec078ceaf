"""From times on a wall clock to instants, through clock changes."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Protocol
from zoneinfo import ZoneInfo

DAY = 86_400
LAST_YEAR = 9000
_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001
_SECOND = timedelta(seconds=1)
# West of Greenwich, the first instant that Python knows has no local time.
_EARLIEST = (datetime(1, 1, 3) - _EPOCH) // _SECOND  # noqa: DTZ001


class Pattern(Protocol):
    """Some days, and the same times on each of them."""

    @property
    def elapsed(self) -> bool:
        """Whether it follows elapsed time: a skipped hour has no ticks, a repeated one has all."""

    def day_from(self, day: date, anchor: date) -> date | None:
        """The first of its days on or after this one."""

    def second_from(self, second: int) -> int | None:
        """The first of its times of day at or after this one."""

    def describe(self) -> str: ...


@dataclass(frozen=True)
class WallClock:
    """The instants at which a zone's clocks show a pattern's times."""

    pattern: Pattern
    zone: ZoneInfo

    def next_after(self, after: int, anchor: int) -> int | None:
        now = max(after // 1000, _EARLIEST)
        first_day = self._local(max(anchor // 1000, _EARLIEST)).date()
        local = self._local(now)
        found = self._search(local, None, now, first_day)
        first, second = self._readings(local)
        if self.pattern.elapsed and first == now < second:
            # The clock is about to go back, so times just behind us come round again.
            again = self._search(local - (second - first) * _SECOND, local, now, first_day)
            found = min(filter(None, (found, again)), default=None)
        return None if found is None else found * 1000

    def describe(self) -> str:
        return f"{self.pattern.describe()} ({self.zone.key})"

    def _search(
        self, local: datetime, until: datetime | None, now: int, anchor: date
    ) -> int | None:
        """Return the first instant after `now` at which the clock shows a later matching time."""
        while (later := self._next_local(local, anchor)) and (until is None or later <= until):
            local = later
            first, second = self._readings(local)
            if self.pattern.elapsed:
                instants: tuple[int, ...] = () if first > second else (first, second)
            else:
                instants = (self._end_of_gap(second, first) if first > second else first,)
            for instant in instants:
                if instant > now:
                    return instant
        return None

    def _next_local(self, local: datetime, anchor: date) -> datetime | None:
        today = local.date()
        if today.year > LAST_YEAR:
            return None
        second = self.pattern.second_from(local.hour * 3600 + local.minute * 60 + local.second + 1)
        day = self.pattern.day_from(today + timedelta(days=second is None), anchor)
        if day != today:
            second = self.pattern.second_from(0)
        if day is None or second is None:
            return None
        return datetime.combine(day, time()) + second * _SECOND

    def _local(self, instant: int) -> datetime:
        return datetime.fromtimestamp(instant, self.zone).replace(tzinfo=None, fold=0)

    def _readings(self, local: datetime) -> tuple[int, int]:
        """Return a local time's instant by the offset before a clock change, and by the one after.

        For a time that the change skips, the first is the later.
        """
        before, after = self.zone.utcoffset(local), self.zone.utcoffset(local.replace(fold=1))
        assert before is not None and after is not None  # noqa: PT018
        return (local - before - _EPOCH) // _SECOND, (local - after - _EPOCH) // _SECOND

    def _end_of_gap(self, before: int, after: int) -> int:
        old = datetime.fromtimestamp(before, self.zone).utcoffset()
        while after - before > 1:
            middle = (before + after) // 2
            if datetime.fromtimestamp(middle, self.zone).utcoffset() == old:
                before = middle
            else:
                after = middle
        return after
