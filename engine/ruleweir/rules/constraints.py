"""What must hold before a run that has fired may start."""

import re
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, WithJsonSchema
from pydantic_core import InitErrorDetails

from ruleweir.core import policies
from ruleweir.core.timetables.calendar import parse_calendar
from ruleweir.core.timetables.wall_clock import WallClock
from ruleweir.core.timetables.words import clock
from ruleweir.language.fields import Count, PositiveDuration, Zone, choice
from ruleweir.language.rule_model import RuleModel, fault, shown
from ruleweir.rules.variants import ChosenBy


def _second_of_day(value: object) -> int:
    found = re.fullmatch(r"([01]?[0-9]|2[0-3]|24(?=:00)):([0-5][0-9])(?::00)?", str(value).strip())
    if not found:
        raise ValueError(f'{shown(value)} is not a time of day. Write it as "07:30" or "22:00".')
    return (int(found[1]) * 3600 + int(found[2]) * 60) % 86_400


TimeOfDay = Annotated[int, BeforeValidator(_second_of_day), WithJsonSchema({"type": "string"})]


class _Constraint(RuleModel):
    if_not_met: (
        Annotated[Literal["wait", "abort"], choice("a response", "wait", "abort")] | None
    ) = None

    def aborts(self, by_default: bool) -> bool:
        return self.if_not_met == "abort" if self.if_not_met else by_default


class Concurrency(_Constraint):
    type: Annotated[Literal["concurrency"], choice("a constraint", "concurrency")]
    max: Count = Field(description="How many runs may go at once.")

    def build(self, *, timed: bool, zone_name: str) -> policies.Constraint:
        return policies.Concurrency(self.max, self.aborts(timed))


class Delay(_Constraint):
    type: Annotated[Literal["delay"], choice("a constraint", "delay")]
    length: PositiveDuration = Field(alias="for", description="From when the trigger is met.")

    def contradictions(self) -> list[InitErrorDetails]:
        text = "a delay can only wait. Remove this."
        return [fault(("ifNotMet",), text)] if self.aborts(False) else []

    def build(self, *, timed: bool, zone_name: str) -> policies.Constraint:
        return policies.Delay(self.length)


class TimeWindow(_Constraint):
    type: Annotated[Literal["timeWindow"], choice("a constraint", "timeWindow")]
    start: TimeOfDay = Field(description="The earliest time to run for.")
    end: TimeOfDay = Field(description="Excluded. It may be past midnight.")
    timezone: Zone = Field("", description="The default is the schedule's.")

    def contradictions(self) -> list[InitErrorDetails]:
        text = "the window ends when it starts. Change one end, or remove the constraint."
        return [fault(("end",), text)] if self.start == self.end else []

    def build(self, *, timed: bool, zone_name: str) -> policies.Constraint:
        zone = ZoneInfo(self.timezone or zone_name or "UTC")
        openings = WallClock(parse_calendar("1D", clock(self.start)), zone)
        return policies.TimeWindow(self.start, self.end, openings, self.aborts(False))


class SinceLastRun(_Constraint):
    type: Annotated[Literal["sinceLastRun"], choice("a constraint", "sinceLastRun")]
    at_least: PositiveDuration = Field(description="From the last launch.")

    def build(self, *, timed: bool, zone_name: str) -> policies.Constraint:
        return policies.SinceLastRun(self.at_least, self.aborts(timed))


_Kinds = Concurrency | Delay | TimeWindow | SinceLastRun
Constraint = Annotated[_Kinds, ChosenBy(_Kinds, "type", "a constraint")]
