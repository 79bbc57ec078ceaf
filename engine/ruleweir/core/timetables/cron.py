"""Cron expressions: five fields are Unix, six or seven are Quartz."""

import re
from bisect import bisect_left
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache

from ruleweir.core.timetables import foreign_cron, words
from ruleweir.core.timetables.days import Dates, DayRule, Month, OneDate, OneWeekday, Weekdays
from ruleweir.core.timetables.times import Times
from ruleweir.core.timetables.wall_clock import LAST_YEAR

_MACROS = {
    "@HOURLY": "0 * * * *",
    **dict.fromkeys(("@DAILY", "@MIDNIGHT"), "0 0 * * *"),
    "@WEEKLY": "0 0 * * 0",
    "@MONTHLY": "0 0 1 * *",
    **dict.fromkeys(("@YEARLY", "@ANNUALLY"), "0 0 1 1 *"),
}
_LONGEST = 1000
# Any month comes round on any weekday within 40 years, even across 2100.
_YEARS_SEARCHED = 41
# Quartz writes `*/n` as `0/n` or `/n`.
_WHOLE_RANGE = re.compile(r"\*|0*/|0+-59$")
_ITEM = re.compile(r"(\*|\w+)(?:-(\w+))?(?:/(\d+))?", re.ASCII)


@dataclass(frozen=True)
class _Field:
    name: str
    low: int
    high: int
    names: tuple[str, ...] = ()
    period: int = 0
    """How many values it takes to come round, where that is not all of them."""

    def value(self, text: str) -> int:
        for at, name in enumerate(self.names):
            if text in (name[:3].upper(), name.upper()):
                return self.low + at
        if text.isascii() and text.isdigit() and self.low <= int(text) <= self.high:
            return int(text)
        names = (
            f" or {self.names[0][:3].upper()} to {self.names[-1][:3].upper()}" if self.names else ""
        )
        raise ValueError(f'"{text}" is not {self.name}. Use {self.low} to {self.high}{names}.')

    def values(self, text: str) -> tuple[int, ...]:
        found: set[int] = set()
        for item in text.split(","):
            match = _ITEM.fullmatch(f"*{item}" if item.startswith("/") else item)
            if not match or (match[1] == "*" and match[2]):
                raise ValueError(
                    f'"{item}" is not {self.name}. For example, write 5, 1-5, */5 or 1,3.'
                )
            step = int(match[3] or 1)
            if not 1 <= step <= self.high - self.low + 1:
                raise ValueError(
                    f'the step in "{item}" does not fit {self.name}. Use 1 to '
                    f'{self.high - self.low + 1}, or the trigger "every".'
                )
            first = self.low if match[1] == "*" else self.value(match[1])
            open_ended = match[1] == "*" or match[3]
            last = self.value(match[2]) if match[2] else self.high if open_ended else first
            period = self.period or self.high - self.low + 1
            if last < first and self is _YEAR:
                raise ValueError(f'the years "{item}" run backwards. Put the earlier one first.')
            last += period if last < first else 0
            found.update((n - self.low) % period + self.low for n in range(first, last + 1, step))
        return tuple(sorted(found))


_SECOND, _MINUTE = _Field("a second", 0, 59), _Field("a minute", 0, 59)
_HOUR, _DATE = _Field("an hour", 0, 23), _Field("a day of the month", 1, 31)
_MONTH, _YEAR = _Field("a month", 1, 12, words.MONTHS), _Field("a year", 1970, 2199)
_UNIX_WEEKDAY = _Field("a day of the week", 0, 7, words.WEEKDAYS, period=7)
_QUARTZ_WEEKDAY = _Field("a day of the week in six-field cron", 1, 7, words.WEEKDAYS)


@dataclass(frozen=True)
class Cron:
    times: Times
    elapsed: bool
    months: tuple[int, ...]
    years: tuple[int, ...] | None
    by_date: tuple[DayRule, ...]
    by_weekday: tuple[DayRule, ...]
    """Each is empty if its field allows every day."""
    either: bool
    """A day needs to match only one of the two fields."""
    _days: dict[Month, list[int]] = field(default_factory=dict, compare=False)

    def second_from(self, second: int) -> int | None:
        return self.times.second_from(second)

    def day_from(self, day: date, anchor: date) -> date | None:
        years = self.years or range(day.year, min(day.year + _YEARS_SEARCHED, LAST_YEAR))
        for year in years[bisect_left(years, day.year) :]:
            for month in self.months[bisect_left(self.months, day.month * (year == day.year)) :]:
                days = self._days_of(Month.of(year, month))
                at = bisect_left(days, day.day * ((year, month) == (day.year, day.month)))
                if at < len(days):
                    return date(year, month, days[at])
        return None

    def describe(self) -> str:
        text = self.times.describe()
        fields = [
            words.listed(rule.describe() for rule in rules)
            for rules in (self.by_date, self.by_weekday)
            if rules
        ]
        months = words.ranges(self.months, lambda month: words.MONTHS[month - 1])
        monthly = not all(isinstance(rule, Weekdays) for rule in self.by_date + self.by_weekday)
        if fields:
            text += f" on {(' and on ' if self.either else ' if it is a ').join(fields)}"
        elif "every" not in text:
            text += " every day"
        if len(self.months) < 12:
            text += f" in {months}"
        elif monthly and len(fields) == 1:
            text += " of each month"
        return f"{text}, in {words.ranges(self.years)}" if self.years else text

    def _days_of(self, month: Month) -> list[int]:
        if month not in self._days:
            dates, weekdays = (
                {day for rule in rules for day in rule.days(month)}
                if rules
                else set(range(1, month.length + 1))
                for rules in (self.by_date, self.by_weekday)
            )
            self._days[month] = sorted(dates | weekdays if self.either else dates & weekdays)
        return self._days[month]


@lru_cache(maxsize=1024)
def parse_cron(expression: str) -> Cron:
    """Parse a cron expression. A fault raises ValueError, with advice on how to fix it."""
    if len(expression.strip()) > _LONGEST:
        raise ValueError(f"this is over {_LONGEST} characters. Use ranges and steps.")
    try:
        return _parse(expression)
    except ValueError as fault:
        raise ValueError(foreign_cron.advice(expression, _is_valid) or str(fault)) from None


def _is_valid(expression: str) -> bool:
    try:
        _parse(expression)
    except ValueError:
        return False
    return True


def _parse(expression: str) -> Cron:
    text = expression.strip().upper()
    if text.startswith("@") and text not in _MACROS:
        raise ValueError(
            f'"{expression}" is not a macro. Use one of: {", ".join(_MACROS).lower()}.'
        )
    fields = _MACROS.get(text, text).split()
    if not 5 <= len(fields) <= 7:
        raise ValueError(
            f"this has {len(fields)} fields. Give five (minute, hour, day, month, weekday), or "
            "six or seven (seconds first, year last)."
        )
    unix = len(fields) == 5
    second, minute, hour, dates, month, weekdays, year = ["0"] * unix + [*fields, "*"][: 7 - unix]
    if not unix and dates == weekdays == "?":
        raise ValueError('both day fields are "?". Write "*" in one of them.')
    if not unix and dates not in ("*", "?") and weekdays not in ("*", "?"):
        raise ValueError('with six or seven fields, only one day field may be set. Make one "?".')
    foreign_cron.check_weekdays(fields)
    hours = _HOUR.values(hour)
    cron = Cron(
        Times(hours, _MINUTE.values(minute), _SECOND.values(second)),
        elapsed=len(hours) == 24 or any(map(_WHOLE_RANGE.match, (hour, minute))),
        months=_MONTH.values(month),
        years=None if year == "*" else _YEAR.values(year),
        by_date=_by_date(dates),
        by_weekday=_by_weekday(weekdays, _UNIX_WEEKDAY if unix else _QUARTZ_WEEKDAY),
        either=unix and dates[0] not in "*?" and weekdays[0] not in "*?",
    )
    if cron.day_from(date(1970, 1, 1), date(1970, 1, 1)) is None:
        raise ValueError("this never fires, since no such day exists. Check the day and month.")
    return cron


def _by_date(text: str) -> tuple[DayRule, ...]:
    if text in ("*", "?"):
        return ()
    special: list[DayRule] = []
    plain = []
    for item in text.split(","):
        if last := re.fullmatch(r"L(?:-([0-9]+))?(W?)", item):
            if int(last[1] or 0) > 30:
                raise ValueError(f'"{item}" is before any month begins. Go back 30 days at most.')
            special.append(OneDate(int(last[1] or 0), from_end=True, working=bool(last[2])))
        elif re.fullmatch(r"\d+W", item):
            special.append(OneDate(_DATE.value(item[:-1]), from_end=False, working=True))
        elif item == "W":
            raise ValueError('"W" needs a day before it. For example, write 15W or LW.')
        else:
            plain.append(item)
    return (*([Dates(frozenset(_DATE.values(",".join(plain))))] if plain else ()), *special)


def _by_weekday(text: str, numbering: _Field) -> tuple[DayRule, ...]:
    if text in ("*", "?"):
        return ()
    special: list[DayRule] = []
    plain: set[int] = set()
    for item in text.split(","):
        if one := re.fullmatch(r"(\w+)(?:L|#(\w*))", item):
            if one[2] not in (None, *"12345"):
                raise ValueError(f'no month has "{item}". After # comes 1 to 5.')
            number = (numbering.value(one[1]) - numbering.low) % 7
            special.append(OneWeekday(number, int(one[2]) if one[2] else None))
        else:
            # Alone, Quartz's L is the week's last day.
            plain.update(
                n - numbering.low for n in numbering.values("SAT" if item == "L" else item)
            )
    return (*([Weekdays(frozenset(plain))] if plain else ()), *special)
