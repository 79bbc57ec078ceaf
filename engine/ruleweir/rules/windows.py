"""The schedules under which messages themselves make the runs."""

from typing import Annotated, Literal

from pydantic import Field
from pydantic_core import InitErrorDetails

from ruleweir.core.timetables.words import every, listed
from ruleweir.core.windows import WindowPolicy
from ruleweir.language.fields import (
    LONGEST_MS,
    Count,
    Instant,
    PositiveDuration,
    Size,
    choice,
    format_duration,
)
from ruleweir.language.rule_model import RuleModel, fault, fold
from ruleweir.model import to_millis

_UNITS = {"milliseconds": 1, "seconds": 1000, "minutes": 60_000, "hours": 3_600_000}
_UNIT_SPELLINGS = {"miliseconds": "milliseconds"} | {unit[:-1]: unit for unit in _UNITS}
_WINDOW_KEYS = ("window", "countsize", "interval", "unit", "starttime")
_TRIGGER_OF = {
    "cron": "cron",
    "every": "every",
    "at": "once",
    "dataset": "partitions",
    "program": "status",
}


class Immediate(RuleModel):
    """Each message is handled as soon as it is durable."""

    trigger: Annotated[Literal["immediate"], choice("a trigger", "immediate")] = "immediate"

    @classmethod
    def allows_blank(cls, written: str) -> bool:
        return fold(written) in _WINDOW_KEYS

    @classmethod
    def unknown_key(cls, written: str) -> str:
        if fold(written) in (*_WINDOW_KEYS, "maxwait", "maxbytes"):
            return 'this key belongs to a window. Set "trigger" to "periodic", or remove it.'
        if trigger := _TRIGGER_OF.get(fold(written)):
            return f'this key belongs to another trigger. Set "trigger" to "{trigger}".'
        return super().unknown_key(written)

    def describe(self) -> str:
        return "as messages come"

    def window_policy(self) -> WindowPolicy:
        return WindowPolicy(immediate=True)


class Periodic(RuleModel):
    """Messages gather in count or time windows."""

    trigger: Annotated[Literal["periodic"], choice("a trigger", "periodic")]
    window: Annotated[Literal["count", "time"], choice("a window", "count", "time")]
    countsize: Count | None = Field(
        None, description="Messages in a count window. A time window closes early at this many."
    )
    interval: Count | None = Field(None, description="A time window's length, in `unit`.")
    unit: (
        Annotated[
            Literal["milliseconds", "seconds", "minutes", "hours"],
            choice("a unit", *_UNITS, synonyms=_UNIT_SPELLINGS),
        ]
        | None
    ) = None
    starttime: Instant | None = Field(
        None, description="Messages wait in the queue until then. Boundaries are counted from it."
    )
    max_wait: PositiveDuration | None = Field(
        None, description="Close the window once its first message has waited this long."
    )
    max_bytes: Size | None = Field(
        None, description="Close the window once its bodies add up to this much."
    )

    def contradictions(self) -> list[InitErrorDetails]:
        needed = ("countsize",) if self.window == "count" else ("interval", "unit")
        faults = [
            fault((key,), f"a {self.window} window needs this. Add it.")
            for key in needed
            if getattr(self, key) is None
        ]
        if self.window == "count" and self.interval:
            text = 'a count window has no interval. To close it early, use "maxWait".'
            faults.append(fault(("interval",), text))
        if (self.window_policy().interval or 0) > LONGEST_MS:
            faults.append(fault(("interval",), "this is over 100 years. Shorten it."))
        return faults

    def describe(self) -> str:
        limits = []
        if self.window == "time" and self.interval and self.unit:
            limits.append(every(self.interval, self.unit[:-1]))
        if self.countsize:
            limits.append(every(self.countsize, "message"))
        if self.max_wait:
            limits.append(f"after {format_duration(self.max_wait)}")
        if self.max_bytes:
            limits.append(f"at {self.max_bytes:,} bytes")
        return listed(limits, "or")

    def window_policy(self) -> WindowPolicy:
        return WindowPolicy(
            count=self.countsize,
            interval=self.interval * _UNITS[self.unit] if self.interval and self.unit else None,
            origin=to_millis(self.starttime) if self.starttime else 0,
            max_wait=self.max_wait,
            max_bytes=self.max_bytes,
        )
