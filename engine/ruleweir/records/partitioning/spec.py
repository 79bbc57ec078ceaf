"""`partitionBy`, and the names of Hive-style directories."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from ruleweir.language.fields import choice
from ruleweir.language.rule_model import RuleModel, fault, shown
from ruleweir.model import to_millis

NULL = "__HIVE_DEFAULT_PARTITION__"
_LONGEST_VALUE = 180
# What Hive escapes; `+`, which WebHDFS may take for a space; and a NULL that DuckDB would nullify.
_ESCAPED = re.compile(r"""[\x00-\x1f\x7f"#%'*+/:=?\\{}\[\]^<>|]|^N(?=ULL$)""", re.IGNORECASE)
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


class Part(RuleModel):
    """One level of directories: a field's value, or a time."""

    field: str = Field("", description="A field. Dots lead into objects.")
    time: str = Field("", description="The field that holds the time. Default: when it arrived.")
    unit: _Unit | None = None
    name: str = Field("", description="The directory's name. Default: the field's, or dt.")

    def contradictions(self) -> list[Any]:
        if bool(self.field) == bool(self.unit) or (self.field and self.time):
            return [fault((), 'write a field\'s name, or {"time": FIELD, "unit": "hour"}.')]
        if not re.fullmatch(r"[^\W_][\w-]{0,59}", self.names[0]):
            text = 'cannot name a directory. Write {"field": …, "name": …} with letters and digits.'
            return [fault((), f"{shown(self.names[0])} {text}")]
        return []

    @property
    def names(self) -> tuple[str, ...]:
        if self.unit:
            return (self.name or "dt", "hr", "mi")[: len(_FORMATS[self.unit])]
        return (self.name or self.field.replace(".", "_"),)

    @property
    def own_names(self) -> tuple[str, ...]:
        """The directory names that stand for no column, and so must not become one."""
        return () if self.names == (self.field,) else self.names

    def directory(self, value: str | datetime | None) -> str:
        if isinstance(value, datetime):
            assert self.unit
            year = f"{value.year:04}"
            values = [value.strftime(form.replace("%Y", year)) for form in _FORMATS[self.unit]]
        else:
            values = [NULL if value is None else escaped(value)] * len(self.names)
        return "/".join(f"{name}={one}" for name, one in zip(self.names, values, strict=True))

    def end_of(self, directory: str) -> int | None:
        """When the time partition in this path ends. None if the path holds none."""
        assert self.unit
        values = dict(step.partition("=")[::2] for step in directory.split("/"))
        try:
            written = " ".join(values[name] for name in self.names)
            start = datetime.strptime(written, " ".join(_FORMATS[self.unit])).replace(tzinfo=UTC)
            if self.unit in _LENGTHS:
                return to_millis(start + _LENGTHS[self.unit])
            years, month = divmod(start.month + (11 if self.unit == "year" else 0), 12)
            return to_millis(start.replace(year=start.year + years, month=month + 1))
        except (KeyError, ValueError, OverflowError):
            return None


def escaped(value: str) -> str:
    return _ESCAPED.sub(lambda found: f"%{ord(found[0]):02X}", value)


def can_name_a_directory(value: str) -> bool:
    """Whether readers would get this very value back from one."""
    return value not in ("", NULL) and len(escaped(value).encode()) <= _LONGEST_VALUE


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
