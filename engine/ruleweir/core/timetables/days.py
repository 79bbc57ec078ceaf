"""The ways that cron picks days of a month. Weekdays count from Sunday, which is 0."""

from calendar import monthrange
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from ruleweir.core.timetables.words import WEEKDAYS, ordinal, ranges


def weekday(day: date) -> int:
    return day.isoweekday() % 7


class Month(NamedTuple):
    first_weekday: int
    length: int

    @classmethod
    def of(cls, year: int, month: int) -> "Month":
        monday_based, length = monthrange(year, month)
        return cls((monday_based + 1) % 7, length)

    def days_on(self, weekday: int) -> range:
        return range((weekday - self.first_weekday) % 7 + 1, self.length + 1, 7)


@dataclass(frozen=True)
class Dates:
    numbers: frozenset[int]

    def days(self, month: Month) -> Iterable[int]:
        return (number for number in self.numbers if number <= month.length)

    def describe(self) -> str:
        return f"the {ranges(self.numbers, ordinal)}"


@dataclass(frozen=True)
class OneDate:
    """A single day of the month, written as `L`, `L-3`, `15W` or `LW`."""

    number: int
    from_end: bool
    working: bool

    def days(self, month: Month) -> Iterable[int]:
        day = month.length - self.number if self.from_end else self.number
        if not 1 <= day <= month.length:
            return ()
        falls_on = (month.first_weekday + day - 1) % 7
        if self.working and falls_on == 6:
            return (day - 1 if day > 1 else day + 2,)
        if self.working and falls_on == 0:
            return (day + 1 if day < month.length else day - 2,)
        return (day,)

    def describe(self) -> str:
        if not self.from_end:
            day = f"the {ordinal(self.number)}"
        elif self.number:
            day = f"the {ordinal(self.number + 1)}-last day"
        else:
            return "the last weekday" if self.working else "the last day"
        return f"the weekday nearest {day}" if self.working else day


@dataclass(frozen=True)
class Weekdays:
    numbers: frozenset[int]

    def days(self, month: Month) -> Iterable[int]:
        return (day for number in self.numbers for day in month.days_on(number))

    def describe(self) -> str:
        return ranges(((n - 1) % 7 for n in self.numbers), lambda n: WEEKDAYS[(n + 1) % 7])


@dataclass(frozen=True)
class OneWeekday:
    """One occurrence of a weekday in the month: `MON#2`, or `MONL` for the last."""

    number: int
    occurrence: int | None

    def days(self, month: Month) -> Iterable[int]:
        days = month.days_on(self.number)
        return days[-1:] if self.occurrence is None else days[self.occurrence - 1 : self.occurrence]

    def describe(self) -> str:
        which = "last" if self.occurrence is None else ordinal(self.occurrence)
        return f"the {which} {WEEKDAYS[self.number]}"


DayRule = Dates | OneDate | Weekdays | OneWeekday
