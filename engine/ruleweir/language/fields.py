"""The kinds of value that rules and actions' settings share."""

import os
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
)

from ruleweir.language.expressions import Expression
from ruleweir.language.rule_model import fold, shown, suggest
from ruleweir.language.templates import Template

_MILLIS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_BYTES = {"": 1, "b": 1}
_BYTES |= {f"{prefix}b": 1000 ** (power + 1) for power, prefix in enumerate("kmgt")}
_BYTES |= {f"{prefix}ib": 1024 ** (power + 1) for power, prefix in enumerate("kmgt")}
_AMOUNT = re.compile(r"(\d{1,15}(?:\.\d{1,9})?)\s*([a-z]*)\s*")
LONGEST_MS = 100 * 366 * _MILLIS["d"]


def choice(noun: str, *names: str, synonyms: Mapping[str, str] | None = None) -> BeforeValidator:
    """Matches an enumerated value in any case. `noun` reads as in "is not a unit"."""
    known = {fold(name): name for name in names} | dict(synonyms or {})

    def match(value: object) -> str:
        if isinstance(value, str) and fold(value) in known:
            return known[fold(value)]
        raise ValueError(f"{shown(value)} is not {noun}. {suggest(value, names)}")

    return BeforeValidator(match)


def parse_duration(value: object) -> int:
    """Read a duration, and return it in milliseconds."""
    text = fold(str(value))
    parts = _AMOUNT.findall(text) if len(text) < 100 else []
    if not parts or _AMOUNT.sub("", text) or any(unit not in _MILLIS for _, unit in parts):
        raise ValueError(
            f"{shown(value)} is not a duration. Write a number and a unit, such as "
            '"500ms", "90s", "10m", "6h" or "1d".'
        )
    millis = sum(Decimal(amount) * _MILLIS[unit] for amount, unit in parts)
    if millis != int(millis) or millis > LONGEST_MS:
        raise ValueError(f"{shown(value)} is out of range. Use whole milliseconds, to 100 years.")
    return int(millis)


def format_duration(millis: int) -> str:
    unit = next(unit for unit, size in reversed(_MILLIS.items()) if millis % size == 0)
    return f"{millis // _MILLIS[unit]}{unit}" if millis else "0s"


def format_size(size: int) -> str:
    unit = next(unit for unit in ("GiB", "MiB", "KiB", "") if size % _BYTES[unit.lower()] == 0)
    return f"{size // _BYTES[unit.lower()]}{unit}"


def parse_size(value: object) -> int:
    """Read a size, and return it in bytes."""
    found = _AMOUNT.fullmatch(fold(str(value)))
    if not found or found[2] not in _BYTES or Decimal(found[1]) * _BYTES[found[2]] < 1:
        raise ValueError(
            f'{shown(value)} is not a size. Write bytes, or a size such as "64MB" or "1GiB".'
        )
    return int(Decimal(found[1]) * _BYTES[found[2]])


_MONTHS = "january february march april may june july august september october november december"
_NAMED_MONTH = re.compile(r"(\d{1,2})[- ]([a-z]{3,9})[- ](\d{4})(?!\d)")
_YEAR_FIRST = re.compile(r"(\d{4})([-/.])(\d{1,2})\2(\d{1,2})(?!\d)")
_ZONE_WORD = re.compile(r"(?<=[\d ])\s*([A-Za-z]{2,5}|[A-Za-z]+(?:/[\w+-]+)+)$")
# Python takes any character between date and time, so that an offset becomes a clock time, and it
# reads a fraction of an hour or a minute as one of a second.
_ISO_TIME = re.compile(
    r"\d{4}-?(\d\d-?\d\d|W\d\d-?\d)"
    r"([T ]\d\d(:?\d\d(:?\d\d([.,]\d+)?)?)?(Z|[+-]\d\d(:?[0-5]\d){0,2})?)?",
    re.ASCII,
)
_LONGEST_TIME = 100
_OFFSET_HOURS = {
    "UTC": 0,
    "GMT": 0,
    "UT": 0,
    "WET": 0,
    "WEST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "MSK": 3,
    "SAST": 2,
    "HKT": 8,
    "SGT": 8,
    "JST": 9,
    "KST": 9,
    "AEST": 10,
    "AEDT": 11,
    "NZST": 12,
    "NZDT": 13,
    "EST": -5,
    "EDT": -4,
    "MST": -7,
    "MDT": -6,
    "PDT": -7,
    "HST": -10,
}
_AMBIGUOUS_ZONES = {
    "IST": "Asia/Kolkata, Europe/Dublin or Asia/Jerusalem",
    "CST": "America/Chicago, Asia/Shanghai or America/Havana",
    "CDT": "America/Chicago or America/Havana",
    "BST": "Europe/London or Asia/Dhaka",
    "PST": "America/Los_Angeles or Asia/Manila",
    "AST": "America/Halifax or Asia/Riyadh",
    "GST": "Asia/Dubai or Atlantic/South_Georgia",
}


def parse_zone(value: object) -> str:
    """An IANA zone's name, in its own letter case."""
    from zoneinfo import ZoneInfo, available_timezones

    name = str(value).strip()
    if name.upper() in _AMBIGUOUS_ZONES:
        choices = _AMBIGUOUS_ZONES[name.upper()]
        raise ValueError(f"{shown(name)} has several meanings. Write {choices}.")
    try:
        return ZoneInfo(name).key
    # What is not a file is imported from tzdata, with each slash for a dot.
    except (KeyError, ValueError, OSError, TypeError, RecursionError):
        zones = {fold(zone): zone for zone in available_timezones()}
    if fold(name) in zones:
        return zones[fold(name)]
    fix = suggest(name, zones.values())
    fix = fix if fix.startswith("Did") else 'Use an IANA name, such as "Europe/Berlin".'
    raise ValueError(f"{shown(name)} is not a time zone. {fix}")


def from_iso(text: str) -> datetime:
    """Read ISO 8601 strictly: `fromisoformat` alone would take an offset for a time of day."""
    if not _ISO_TIME.fullmatch(text):
        raise ValueError("this is not an ISO 8601 time")
    return datetime.fromisoformat(text)


def parse_time(value: object) -> datetime:
    """`22-MAY-2018 06:57:55 UTC` or ISO 8601. The result is naive if no zone is written."""
    from zoneinfo import ZoneInfo

    if isinstance(value, datetime):
        return value
    text, zone = " ".join(str(value).split()), None
    if len(text) > _LONGEST_TIME:
        raise _not_a_time(value)
    if (word := _ZONE_WORD.search(text)) and word[1].upper() not in ("AM", "PM"):
        text, hours = text[: word.start()].strip(), _OFFSET_HOURS.get(word[1].upper())
        zone = ZoneInfo(parse_zone(word[1])) if hours is None else timezone(timedelta(hours=hours))
    if found := _NAMED_MONTH.match(text.lower()):
        month = next((n for n, m in enumerate(_MONTHS.split(), 1) if m.startswith(found[2])), 0)
        text = f"{found[3]}-{month:02}-{found[1]:0>2}{text[found.end() :]}"
    elif found := _YEAR_FIRST.match(text):
        text = f"{found[1]}-{found[3]:0>2}-{found[4]:0>2}{text[found.end() :]}"
    text = re.sub(r" (?=[+-]\d|Z$)", "", re.sub(r"(?<=[ T])(\d:)", r"0\1", text.upper()))
    try:
        moment = from_iso(text)
    except ValueError:
        raise _not_a_time(value) from None
    if (zone and moment.tzinfo) or not 1900 <= moment.year <= 9000:
        raise _not_a_time(value)
    return moment.replace(tzinfo=zone) if zone else moment


def is_whole_day(text: str) -> bool:
    """Whether a text that `parse_time` reads is a date with no time of day."""
    moment = parse_time(text)
    return not (moment.hour or moment.minute or re.search(r":|\d{2}[T ]00", text.upper()))


def _not_a_time(value: object) -> ValueError:
    return ValueError(
        f'{shown(value)} is not a date and time. Write it as "22-MAY-2018 06:57:55 UTC" or '
        '"2018-05-22T06:57:55Z".'
    )


def _utc_unless_zoned(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"{shown(value)} cannot be used here. It must be a whole number.")
    return value


def _positive(millis: int) -> int:
    if not millis:
        raise ValueError("this cannot be zero. Give a longer duration, or leave it out.")
    return millis


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _short(text: str) -> str:
    if len(text.encode()) > 255:
        raise ValueError("this is longer than the 255 bytes that RabbitMQ allows. Shorten it.")
    return text


def _beside_the_rule(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("base", ""), os.path.expanduser(path)).absolute()


def _text(value: object) -> str:
    if type(value) not in (str, int, float):
        raise ValueError(f"{shown(value)} cannot be used here. It must be text, in quotes.")
    return str(value)


_AS_WRITTEN = PlainSerializer(lambda parsed: parsed.text)
_TEXT = WithJsonSchema({"type": "string"})
_NUMBER_OR_TEXT = WithJsonSchema({"type": ["integer", "string"]})

Whole = Annotated[int, Field(ge=0, le=2**53), BeforeValidator(_not_boolean), _NUMBER_OR_TEXT]
Count = Annotated[int, Field(ge=1, le=2**53), BeforeValidator(_not_boolean), _NUMBER_OR_TEXT]
Duration = Annotated[int, BeforeValidator(parse_duration), _TEXT]
"""In milliseconds."""
PositiveDuration = Annotated[Duration, AfterValidator(_positive)]
Size = Annotated[int, BeforeValidator(parse_size), _NUMBER_OR_TEXT]
Instant = Annotated[datetime, BeforeValidator(parse_time), AfterValidator(_utc_unless_zoned), _TEXT]
LocalTime = Annotated[datetime, BeforeValidator(parse_time), _TEXT]
"""Naive if it was written with no zone."""
Zone = Annotated[str, AfterValidator(parse_zone)]
Word = Annotated[str, WithJsonSchema({"type": ["string", "number"]})]
RulePath = Annotated[Path, AfterValidator(_beside_the_rule), _TEXT]
"""A relative one starts from the directory of the rule's file."""
Templated = Annotated[
    Template, PlainValidator(lambda text: Template(_text(text))), _AS_WRITTEN, _TEXT
]
Jmespath = Annotated[
    Expression, PlainValidator(lambda text: Expression(_text(text))), _AS_WRITTEN, _TEXT
]
AmqpName = Annotated[str, AfterValidator(_short)]
OneOrMore = BeforeValidator(_listed)
"""Lets a single value stand for a list of one."""
