"""A schedule's `deadline`: a duration after each tick, or a time of day."""

import re
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import PlainValidator, WithJsonSchema

from ruleweir.core.deadlines import Deadline
from ruleweir.core.timetables.calendar import parse_calendar
from ruleweir.core.timetables.timetable import Timetable
from ruleweir.core.timetables.wall_clock import WallClock
from ruleweir.core.triggers import Absence, Trigger
from ruleweir.language.fields import parse_duration
from ruleweir.language.rule_model import shown

_TIME_OF_DAY = re.compile(r"([01]?[0-9]|2[0-3])(:[0-5][0-9]){1,2}")


def _read(value: object) -> int | str:
    """Return a duration in milliseconds, or a time of day as its text."""
    if ":" in (text := str(value).strip()):
        if not _TIME_OF_DAY.fullmatch(text):
            raise ValueError(f'{shown(value)} is not a time of day. Write it as "06:00".')
        return text
    if (millis := parse_duration(value)) <= 0:
        raise ValueError('a deadline cannot be zero. For example, write "2h".')
    return millis


WrittenDeadline = Annotated[int | str, PlainValidator(_read), WithJsonSchema({"type": "string"})]


def deadline_of(written: int | str, trigger: Trigger, zone_name: str) -> Deadline:
    """Raises ValueError if this kind of deadline does not suit the trigger."""
    if isinstance(trigger, Absence):
        raise ValueError("an absence rule runs only when something is wrong. Remove this.")
    if isinstance(trigger, Timetable):
        if isinstance(written, str):
            raise ValueError('with a time trigger, write how long after the tick, such as "2h".')
        return Deadline(trigger, written)
    if isinstance(written, int):
        raise ValueError('this rule has no tick to count from. Write a time of day, as "06:00".')
    zone = ZoneInfo(zone_name or "UTC")
    return Deadline(Timetable(WallClock(parse_calendar("1D", written), zone), zone))
