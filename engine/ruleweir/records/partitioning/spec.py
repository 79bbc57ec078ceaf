"""The entries of `partitionBy`, and the period that a time partition covers."""

import re
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from ruleweir.language.fields import Zone, choice
from ruleweir.language.rule_model import RuleModel, fault, shown
from ruleweir.model import to_millis
from ruleweir.records.partitioning.names import step, values_in
from ruleweir.records.schema.times import check_format

_FORMATS = {
    "year": ("%Y",),
    "month": ("%Y-%m",),
    "day": ("%Y-%m-%d",),
    "hour": ("%Y-%m-%d", "%H"),
    "minute": ("%Y-%m-%d", "%H", "%M"),
}
_LENGTHS = {"day": timedelta(days=1), "hour": timedelta(hours=1), "minute": timedelta(minutes=1)}
_Unit = Annotated[
    Literal["year", "month", "day", "hour", "minute"],
    choice("a unit", *_FORMATS, synonyms={f"{unit}s": unit for unit in _FORMATS}),
]


def _as_format(written: str) -> str:
    return written and check_format(written)


class Period(NamedTuple):
    """The time that a partition covers, in epoch milliseconds, and the zone that it is named in."""

    start: int
    end: int
    zone: str


class Part(RuleModel):
    """One level of directories: a field's value, or a time."""

    field: str = Field("", description="A field. Dots lead into objects.")
    time: str = Field("", description="The field that holds the time. Default: when it arrived.")
    unit: _Unit | None = None
    name: str = Field("", description="The directory's name. Default: the field's, or dt.")
    timezone: Zone = Field("", description="The IANA zone of a time's periods. Default: UTC.")
    format: Annotated[str, AfterValidator(_as_format)] = Field(
        "", description="How the time is written, such as %Y%m%d."
    )

    def contradictions(self) -> list[Any]:
        if bool(self.field) == bool(self.unit) or (self.field and self.time):
            return [fault((), 'write a field\'s name, or {"time": FIELD, "unit": "hour"}.')]
        if self.timezone and not self.unit:
            return [fault(("timezone",), 'this is only for a time. Add a "unit", or remove this.')]
        if self.format and not self.time:
            return [fault(("format",), 'give the field to read in "time", or remove this.')]
        if not re.fullmatch(r"[^\W_][\w-]{0,59}", self.names[0]):
            text = 'cannot name a directory. Write {"field": …, "name": …} with letters and digits.'
            return [fault((), f"{shown(self.names[0])} {text}")]
        return []

    @property
    def names(self) -> tuple[str, ...]:
        """The names of its directories, in the rule's own letter case."""
        if self.unit:
            return (self.name or "dt", "hr", "mi")[: len(_FORMATS[self.unit])]
        return (self.name or self.field.replace(".", "_"),)

    @property
    def own_names(self) -> tuple[str, ...]:
        """The directory names that stand for no column, and so must not become one."""
        return () if self.names == (self.field,) else self.names

    def directory(self, value: str | datetime | None) -> str:
        """The path for a field's value, or for a period that starts at that wall-clock time."""
        if not isinstance(value, datetime):
            return "/".join(step(name, value) for name in self.names)
        assert self.unit
        year = f"{value.year:04}"
        values = [value.strftime(form.replace("%Y", year)) for form in _FORMATS[self.unit]]
        return "/".join(map(step, self.names, values))

    def period_of(self, directory: str) -> Period | None:
        """The period of the time partition in this path. None if the path holds none.

        When clocks go back, one directory holds both passes through the repeated time.
        """
        from zoneinfo import ZoneInfo

        assert self.unit
        values, zone = values_in(directory), ZoneInfo(self.timezone or "UTC")
        try:
            written = " ".join(values[name.lower()] or "" for name in self.names)
            start = datetime.strptime(written, " ".join(_FORMATS[self.unit])).replace(tzinfo=zone)
            if self.unit in _LENGTHS:
                following = start + _LENGTHS[self.unit]
            else:
                years, month = divmod(start.month + (11 if self.unit == "year" else 0), 12)
                following = start.replace(year=start.year + years, month=month + 1)
            last_second = (following - timedelta(seconds=1)).replace(fold=1)
            return Period(to_millis(start), to_millis(last_second) + 1000, zone.key)
        except (KeyError, ValueError, OverflowError):
            return None

    def end_of(self, directory: str) -> int | None:
        """When the time partition in this path ends. None if the path holds none."""
        period = self.period_of(directory)
        return period.end if period else None


def _as_parts(written: Any) -> Any:
    if isinstance(written, str):
        written = [name.strip() for name in written.split(",")]
    items = written if isinstance(written, list) else [written]
    return [{"field": item} if isinstance(item, str) else item for item in items]


Parts = Annotated[
    tuple[Part, ...],
    BeforeValidator(_as_parts),
    WithJsonSchema(
        {"type": ["string", "array", "object"], "items": {"type": ["string", "object"]}}
    ),
]
