"""The time triggers."""

import re
from datetime import date, datetime
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema
from pydantic_core import InitErrorDetails

from ruleweir.core.timetables.calendar import parse_calendar, parse_interval
from ruleweir.core.timetables.cron import parse_cron
from ruleweir.core.timetables.timetable import Every, Once, Ticks, Timetable
from ruleweir.core.timetables.wall_clock import WallClock
from ruleweir.language.fields import (
    Count,
    Duration,
    LocalTime,
    OneOrMore,
    Zone,
    choice,
    parse_duration,
    parse_time,
)
from ruleweir.language.rule_model import RuleModel, fault, shown
from ruleweir.model import ProgramScope, to_millis


def _date(value: object) -> date:
    try:
        moment = parse_time(value)
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo or moment.time() != datetime.min.time():
        raise ValueError(f'{shown(value)} is not a date. Write it as "2027-12-25".')
    return moment.date()


def _whole_seconds(value: object) -> int:
    millis = parse_duration(f"{value}s" if re.fullmatch(r"[\d.]+", str(value).strip()) else value)
    if millis < 1000 or millis % 1000:
        raise ValueError(f"{shown(value)} cannot be used here. Use whole seconds, 1 or more.")
    return millis


def _valid_cron(text: str) -> str:
    parse_cron(text)
    return text


def _valid_interval(text: str) -> str:
    parse_interval(text)
    return text


Date = Annotated[date, BeforeValidator(_date), WithJsonSchema({"type": "string"})]


class ClockTrigger(RuleModel):
    timezone: Zone = Field("", description="An IANA zone. The default is UTC.")
    start_at: LocalTime | None = Field(None, description="No tick comes before this.")
    end_at: LocalTime | None = Field(None, description="No tick comes after this.")
    max_runs: Count | None = None
    jitter: Duration = Field(0, description="Each tick fires up to this much later.")
    exclude: Annotated[tuple[Date, ...], OneOrMore] = Field((), description="Dates with no tick.")

    def ticks(self, zone: ZoneInfo) -> Ticks:
        raise NotImplementedError

    def build(self, scope: ProgramScope, zone_name: str = "") -> Timetable:
        zone = ZoneInfo(self.timezone or zone_name or "UTC")
        return Timetable(
            self.ticks(zone),
            zone,
            instant(self.start_at, zone) if self.start_at else None,
            instant(self.end_at, zone) if self.end_at else None,
            frozenset(self.exclude),
            self.max_runs,
            self.jitter,
        )

    def contradictions(self) -> list[InitErrorDetails]:
        timetable = self.build(ProgramScope())
        # With no start, the anchor is a moment that is yet to come. Any will do to find a tick.
        if timetable.next_after(-1, 0) is not None:
            return super().contradictions()
        text = "this never fires: no tick lies within its bounds and outside its excluded dates."
        return [fault((), f"{text} Check startAt, endAt and exclude."), *super().contradictions()]


def instant(moment: datetime, zone: ZoneInfo) -> int:
    """Return a time in milliseconds. One with no zone of its own is read in the given zone."""
    return to_millis(moment if moment.tzinfo else moment.replace(tzinfo=zone))


class CronTrigger(ClockTrigger):
    trigger: Annotated[Literal["cron"], choice("a trigger", "cron")]
    cron: Annotated[str, AfterValidator(_valid_cron)] = Field(
        description="Five fields are Unix cron. Six or seven are Quartz."
    )

    def ticks(self, zone: ZoneInfo) -> Ticks:
        return WallClock(parse_cron(self.cron), zone)


class EveryTrigger(ClockTrigger):
    trigger: Annotated[Literal["every"], choice("a trigger", "every")]
    every: Annotated[
        int, BeforeValidator(_whole_seconds), WithJsonSchema({"type": ["string", "integer"]})
    ]

    def ticks(self, zone: ZoneInfo) -> Ticks:
        return Every(self.every)


class OnceTrigger(ClockTrigger):
    trigger: Annotated[Literal["once"], choice("a trigger", "once")]
    at: LocalTime

    def ticks(self, zone: ZoneInfo) -> Ticks:
        return Once(instant(self.at, zone), zone)


class CalendarTrigger(ClockTrigger):
    trigger: Annotated[Literal["calendar"], choice("a trigger", "calendar")]
    interval: Annotated[str, AfterValidator(_valid_interval)] = Field(
        description='The period, such as "1M", "2W" or "0:15:00".'
    )
    time: Annotated[str, WithJsonSchema({"type": ["string", "integer"]})] = Field(
        "0", description='The offset into the period, such as "15d" or "2FT7:30".'
    )

    def ticks(self, zone: ZoneInfo) -> Ticks:
        return WallClock(parse_calendar(self.interval, self.time), zone)

    def contradictions(self) -> list[InitErrorDetails]:
        try:
            parse_calendar(self.interval, self.time)
        except ValueError as error:
            return [fault(("time",), str(error))]
        return super().contradictions()
