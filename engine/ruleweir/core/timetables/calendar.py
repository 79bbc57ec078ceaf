"""A period, and an offset into it: `1M` and `15d`, `1W` and `2FT7:30`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, timedelta

from ruleweir.core.timetables import words
from ruleweir.core.timetables.days import Month, weekday
from ruleweir.core.timetables.times import Times
from ruleweir.core.timetables.wall_clock import DAY, LAST_YEAR

_UNITS = {"Y": "year", "M": "month", "W": "week", "w": "week", "D": "day", "d": "day"}
_LONGEST = {"year": 100, "month": 1200, "week": 5200, "day": 36_500}
_LETTERS = {
    "M": ("month", 12),
    "W": ("week of the month", 5),
    "w": ("week of the year", 54),
    "D": ("day of the year", 366),
    "d": ("day of the month", 31),
    "F": ("day of the week", 7),
}
_IN_A_MONTH = ("", "d", "F", "W", "FW")
_OFFSETS = {
    "year": {*_IN_A_MONTH, *("".join(sorted(f"M{o}")) for o in _IN_A_MONTH), "D", "w", "Fw"},
    "month": {*_IN_A_MONTH, *("".join(sorted(f"M{o}")) for o in _IN_A_MONTH)},
    "week": {"", "F"},
    "day": {""},
}
_ADVICE = {
    "year": "Use M with d, F or W; or D; or w with F.",
    "month": "Use d, F, or W with F.",
    "week": "Use F, such as 2F for Monday.",
    "day": "Use a clock time, such as 2:00.",
}
_NUMBER = r"([0-9]{1,5}|\*)"
_CLOCK = re.compile(rf"{_NUMBER}:{_NUMBER}(?::{_NUMBER})?")
_PERIODS_SEARCHED = 500
Offset = Mapping[str, int | None]
"""A number for each letter that is given. None is `*`."""


@dataclass(frozen=True)
class ShortPeriods:
    """Periods of under a day, counted from midnight."""

    length: int
    offsets: Times
    elapsed: bool = True

    def day_from(self, day: date, anchor: date) -> date:
        return day

    def second_from(self, second: int) -> int | None:
        start = second - second % self.length
        offset = self.offsets.second_from(second - start)
        if offset is None or offset >= self.length:
            start, offset = start + self.length, self.offsets.second_from(0) or 0
        return start + offset if start + offset < DAY else None

    def describe(self) -> str:
        first = self.offsets.second_from(0) or 0
        text = f"{words.every_span(self.length)} from {words.clock(first)}"
        more = self.offsets.second_from(first + 1)
        return f"{text}, {self.offsets.describe()} of each" if more and more < self.length else text


@dataclass(frozen=True)
class LongPeriods:
    """Periods of days, weeks, months or years. The first is the one that holds the anchor."""

    count: int
    unit: str
    offset: Offset
    times: Times
    elapsed: bool

    def second_from(self, second: int) -> int | None:
        return self.times.second_from(second)

    def day_from(self, day: date, anchor: date) -> date | None:
        first = self._index(day) - (self._index(day) - self._index(anchor)) % self.count
        end = self._index(date(LAST_YEAR, 1, 1))
        for index in range(first, min(first + _PERIODS_SEARCHED * self.count, end), self.count):
            if found := min((one for one in self._days(index) if one >= day), default=None):
                return found
        return None

    def describe(self) -> str:
        def phrase(letter: str, number: int | None) -> str:
            if number is None:
                return f"every {_LETTERS[letter][0]}"
            if letter == "F":
                first = self.unit != "week" and not self.offset.keys() & {"W", "w"}
                return f"{'the first ' * first}{words.WEEKDAYS[number - 1]}"
            if letter == "M" and self.unit == "year":
                return words.MONTHS[number - 1]
            return f"the {words.ordinal(number)} {_LETTERS[letter][0].split()[0]}"

        days = [phrase(letter, self.offset[letter]) for letter in "FdDWwM" if letter in self.offset]
        if not days and self.unit != "day":
            days = ["Sunday" if self.unit == "week" else "the 1st day"]
        where = f" on {' of '.join(days)}" if days else ""
        return f"{words.every(self.count, self.unit)}{where} {self.times.describe()}"

    def _index(self, day: date) -> int:
        if self.unit in ("day", "week"):
            return day.toordinal() // (7 if self.unit == "week" else 1)  # Day 7 is a Sunday.
        return day.year if self.unit == "year" else day.year * 12 + day.month - 1

    def _days(self, index: int) -> Iterator[date]:
        if self.unit in ("day", "week"):
            start = max(index * (7 if self.unit == "week" else 1), 7)
            yield from (date.fromordinal(start + n - 1) for n in self._numbers("F", 7))
        elif self.offset.keys() & {"D", "w"}:
            start_of_year = date(index, 1, 1)
            yield from self._within(
                start_of_year, (date(index + 1, 1, 1) - start_of_year).days, "Dw"
            )
        else:
            first, months = (index * 12, 12) if self.unit == "year" else (index, self.count)
            for number in self._numbers("M", months):
                year, month = divmod(first + number - 1, 12)
                if year >= 1:
                    length = Month.of(year, month + 1).length
                    yield from self._within(date(year, month + 1, 1), length, "dW")

    def _within(self, start: date, length: int, letters: str) -> Iterator[date]:
        """The chosen days of one month or year. Week 1 holds its first day."""
        day_letter, week_letter = letters[0], letters[1]
        lead = weekday(start)
        if week_letter in self.offset and "F" in self.offset:
            weeks, weekdays = self._numbers(week_letter, 54), self._numbers("F", 7)
            numbers = [7 * (week - 1) + day - lead for week in weeks for day in weekdays]
        elif week_letter in self.offset:
            numbers = [max(7 * week - 6 - lead, 1) for week in self._numbers(week_letter, 54)]
        elif "F" in self.offset:
            first = self.offset["F"]
            numbers = [(first - 1 - lead) % 7 + 1] if first else list(range(1, length + 1))
        else:
            numbers = [min(number, length) for number in self._numbers(day_letter, length)]
        return (start + timedelta(days=n - 1) for n in numbers if 1 <= n <= length)

    def _numbers(self, letter: str, most: int) -> range:
        number = self.offset.get(letter, 1)
        return range(1, most + 1) if number is None else range(number, number + 1)


def parse_interval(text: str) -> tuple[int, str]:
    """A count and a unit, which is "second" for a period of under a day."""
    text = text.strip()
    lettered = re.fullmatch(r"([0-9]{1,5})\s*([YMWwDdH])", text)
    clock = re.fullmatch(r"([0-9]{1,5}):([0-5]?[0-9])(?::([0-5]?[0-9]))?", text)
    if lettered and lettered[2] != "H":
        count, unit = int(lettered[1]), _UNITS[lettered[2]]
    elif lettered:
        count, unit = int(lettered[1]) * 3600, "second"
    elif clock:
        count, unit = int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3] or 0), "second"
    else:
        raise ValueError(
            f'"{text[:50]}" is not an interval. Write a number and Y, M, W, D or H in that case, '
            'such as "1M" for a month, or a clock time such as "0:15:00".'
        )
    if unit == "second" and count >= DAY:
        if count % DAY:
            raise ValueError(f'"{text}" is not a whole number of days. Use the trigger "every".')
        count, unit = count // DAY, "day"
    if not 1 <= count <= _LONGEST.get(unit, DAY):
        raise ValueError(f'"{text}" is out of range. Use from a second to 100 years.')
    return count, unit


def parse_calendar(interval: str, time: str) -> ShortPeriods | LongPeriods:
    count, unit = parse_interval(interval)
    offset, clock = _parse_time(time.strip(), bare_seconds=unit == "second" and count <= 60)
    too_large = f'the offset "{time}" does not lie within the interval "{interval}".'
    times = Times(
        *(
            tuple(range(size)) if n is None else (n,)
            for n, size in zip(clock, (24, 60, 60), strict=True)
        )
    )
    if unit == "second":
        if offset or (times.second_from(0) or 0) >= count:
            raise ValueError(f"{too_large} Use a smaller clock time.")
        return ShortPeriods(count, times)
    if "".join(sorted(offset)) not in _OFFSETS[unit]:
        raise ValueError(f"{too_large} {_ADVICE[unit]}")
    if unit == "month" and (offset.get("M") or 0) > count:
        raise ValueError(f"{too_large} Use a month from 1 to {count}.")
    return LongPeriods(count, unit, offset, times, elapsed=None in clock[:2])


def _parse_time(text: str, *, bare_seconds: bool) -> tuple[Offset, list[int | None]]:
    if text.isascii() and text.isdigit() and len(text) < 5 and (bare_seconds or not int(text)):
        text = f"0:0:{text}"
    found = re.fullmatch(
        rf"((?:{_NUMBER}[MWwDdFH])*)(?:(?:^|T)(.+))?", "*:*" if text == "*" else text
    )
    pairs = re.findall(rf"{_NUMBER}(.)", found[1]) if found else []
    offset = {letter: None if number == "*" else int(number) for number, letter in pairs}
    clock = _CLOCK.fullmatch(found[3] or "0:0") if found else None
    if not found or not clock or len(offset) < len(pairs) or ("H" in offset and found[3]):
        raise ValueError(
            f'"{text[:50]}" is not an offset. Examples are "15d", "2FT7:30", "2:00:00" or "*:30". '
            "The letters are M, W, w, D, d, F and H, each at most once and in that case."
        )
    fields = [None if number == "*" else int(number or 0) for number in clock.groups()]
    fields[0] = offset.pop("H", fields[0])
    limits = [(name, 0, high) for name, high in (("hour", 23), ("minute", 59), ("second", 59))]
    limits += [(_LETTERS[letter][0], 1, _LETTERS[letter][1]) for letter in offset]
    for number, (name, low, high) in zip([*fields, *offset.values()], limits, strict=True):
        if number is not None and not low <= number <= high:
            raise ValueError(f'there is no {name} {number} in "{text}". Use {low} to {high}.')
    return offset, fields
