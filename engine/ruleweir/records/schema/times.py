"""Reading times and dates in the forms that senders commonly use. Nothing ambiguous is guessed."""

import re
from bisect import bisect_right
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import ROUND_FLOOR, Context, Decimal
from typing import Any
from zoneinfo import ZoneInfo

from ruleweir.language.fields import from_iso
from ruleweir.records.json.documents import Number

MICROS_PER: dict[str, int | Decimal] = {"s": 10**6, "ms": 1000, "us": 1, "ns": Decimal("0.001")}
FIRST_MICRO, LAST_MICRO = -62_135_596_800 * 10**6, 253_402_300_800 * 10**6 - 1
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_WIDE = Context(prec=80)
_LONGEST = 200
_MOST_DAYS = 100_000

# The numbers whose size tells their unit are the times from 1980 to 2200. This leaves out
# 20270103, 202701031000 and 20270103100000. Nanoseconds start in 2001, above .NET's ticks.
_FIRST_SECOND, _LAST_SECOND = 315_532_800, 7_258_118_400
_EPOCH_EDGES = [edge * 1000**n for n in range(3) for edge in (_FIRST_SECOND, _LAST_SECOND)]
_EPOCH_EDGES += [10**18, _LAST_SECOND * 10**9]
_EPOCH_UNITS = ("", "s", "", "ms", "", "us", "", "ns", "")

_DIGITS = re.compile(r"[0-9]{10,19}(\.[0-9]+)?")
_DOT_NET = re.compile(r"/Date\((-?[0-9]+)([+-][0-9]{4})?\)/")
_ZONE_NAME = re.compile(r"\[([\w/+:-]+)\]$| ([A-Z][a-z]+/[\w/+-]+)$")
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_MONTH = re.compile("|".join(_MONTHS))
_CLOCK = r"(\d\d:\d\d(?::\d\d(?:\.\d+)?)?)"
# Each turns one spelling, in upper case, into ISO 8601 with perhaps a month's name.
_SPELLINGS = [
    (re.compile(pattern, re.ASCII), replacement)
    for pattern, replacement in (
        (r"^(MON|TUE|WED|THU|FRI|SAT|SUN),? ", ""),
        (r" +(\d)(?= )|^(\d)(?=[ -])", r" 0\1\2"),
        (r"^ ?(\d\d)[ /-]([A-Z]{3})[ /-](\d{4})(?:[ :]|$)", r"\3-\2-\1 "),  # Mail, HTTP, logs
        (rf"^([A-Z]{{3}}) (\d\d) {_CLOCK}( \S+)? (\d{{4}})$", r"\5-\1-\2 \3\4"),  # ctime, Java
        (r"^([A-Z]{3}) (\d\d),? (\d{4})", r"\3-\1-\2"),  # JavaScript
        (r"^(\d{4})/(\d\d)/(\d\d)", r"\1-\2-\3"),
        (r"(?<=[+-]\d{4}) (\(.*\)|[A-Z]{3,5}|[+-]\d+)( M=\S+)?$", ""),  # A zone after its offset
        (r" ?(UTC|GMT)(?=[+-])", ""),
        (r" ?(UTC|GMT)$", "Z"),
        (r" (?=[+-]\d|Z$|$)", ""),
    )
]


def epoch_unit(number: int | Decimal) -> str:
    """The unit that a number's size implies. It is empty if none gives a likely time."""
    return _EPOCH_UNITS[bisect_right(_EPOCH_EDGES, number)]


def to_micros(value: Any, unit: str = "", pattern: str = "", zone: tzinfo = UTC) -> int | None:
    """A JSON value as microseconds since 1970, or None if it is not a time.

    `unit` is that of epoch numbers, and `pattern` is one for `strptime`. A time that names no zone
    is in `zone`. Digits finer than a microsecond are cut.
    """
    if (moment := _moment(value, unit, pattern)) is None:
        return None
    micros = (moment.replace(tzinfo=moment.tzinfo or zone) - _EPOCH) // timedelta.resolution
    return micros if FIRST_MICRO <= micros <= LAST_MICRO else None


def to_date(value: Any, pattern: str = "") -> date | None:
    """A JSON value as a date. A time counts only at midnight, so that nothing is cut off."""
    if type(value) is int and not pattern:
        if abs(value) < _MOST_DAYS:
            return _EPOCH.date() + timedelta(days=value)
        if 10**7 <= value < 10**8:
            value = str(value)
    elif type(value) is str and not pattern:
        # XML Schema lets a date carry a zone.
        value = re.sub(r"(?<=^\d{4}-\d\d-\d\d)(Z|[+-]\d\d:\d\d)$", "", value)
    moment = _moment(value, "", pattern)
    return moment.date() if moment and moment.time() == time() else None


def check_format(pattern: str) -> str:
    """The format itself. Raises ValueError unless `strptime` can read a year with it."""
    example = datetime(2027, 1, 3, 10, tzinfo=UTC)
    with suppress(ValueError, re.error):
        if datetime.strptime(example.strftime(pattern), pattern).year == example.year:  # noqa: DTZ007
            return pattern
    raise ValueError(
        f'"{pattern}" is not a time format with a year. Write one such as "%Y%m%d" or '
        '"%d/%m/%Y %H:%M:%S".'
    )


def _moment(value: Any, unit: str, pattern: str) -> datetime | None:
    if isinstance(value, str) and len(value) > _LONGEST:
        return None
    with suppress(ValueError, ArithmeticError):
        if pattern and type(value) in (int, str, Number):
            return _from_format(str(value), pattern)
        if type(value) in (int, Number) or (type(value) is str and _DIGITS.fullmatch(value)):
            return _from_epoch(Decimal(value), unit)
        if type(value) is str:
            return _from_text(value)
        if type(value) is list and 3 <= len(value) <= 7 and {*map(type, value)} == {int}:
            # Jackson writes the fields from the year to the nanosecond.
            fields = [*value[:6], *(nanos // 1000 for nanos in value[6:])]
            return datetime(*fields) if value[0] >= 1000 else None  # noqa: DTZ001
        if type(value) is dict:
            return _from_object(value)
    return None


def _from_format(text: str, pattern: str) -> datetime | None:
    with suppress(ValueError):
        moment = datetime.strptime(text, pattern)  # noqa: DTZ007
        # With no separators, `strptime` would read 2027113 as 3 November.
        if not text.isdigit() or "%f" in pattern or moment.strftime(pattern) == text:
            return moment
    return None if text.isdigit() else from_iso(text)


def _from_epoch(number: Decimal, unit: str) -> datetime | None:
    if not (unit := unit or epoch_unit(number)):
        return None
    micros = _WIDE.multiply(number, MICROS_PER[unit]).to_integral_value(ROUND_FLOOR)
    in_range = FIRST_MICRO <= micros <= LAST_MICRO
    return _EPOCH + timedelta(microseconds=int(micros)) if in_range else None


def _from_text(text: str) -> datetime | None:
    with suppress(ValueError):
        return from_iso(text)
    if found := _DOT_NET.fullmatch(text):
        return _from_epoch(Decimal(found[1]), "ms")
    named = _ZONE_NAME.search(text := text.strip())
    text = (text[: named.start()] if named else text).upper()
    for spelling, replacement in _SPELLINGS:
        text = spelling.sub(replacement, text)
    moment = from_iso(_MONTH.sub(lambda month: f"{_MONTHS.index(month[0]) + 1:02}", text))
    if moment.tzinfo or not named:
        return moment
    with suppress(KeyError, OSError):
        return moment.replace(tzinfo=ZoneInfo(named[1] or named[2]))
    return None


def _from_object(value: dict[str, Any]) -> datetime | None:
    """MongoDB's `$date`, or the seconds and nanoseconds of protobuf and Firestore."""
    match {key.lstrip("_"): item for key, item in value.items()}:
        case {"$date": {"$numberLong": str(millis)}} if len(value) == 1:
            return _from_epoch(Decimal(millis), "ms")
        case {"$date": int() | str() as inner} if len(value) == 1:
            return _moment(inner, "ms", "")
        case {"seconds": seconds, **rest} if type(seconds) is int and len(rest) <= 1:
            name, nanos = next(iter(rest.items()), ("nanos", 0))
            if name in ("nanos", "nanoseconds") and type(nanos) is int:
                return _from_epoch(Decimal(seconds * 10**9 + nanos), "ns")
    return None
