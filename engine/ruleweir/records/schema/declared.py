"""Types that a rule or a descriptor declares, and how they join a stored schema."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from ruleweir.errors import NeedsAttention
from ruleweir.language.rule_model import fault, refuse, shown, suggest
from ruleweir.records.schema.columns import DEEPEST, MOST_DECLARED, OWN_NAMES, Column, Kind, Schema
from ruleweir.records.schema.times import check_format

_PLAIN: dict[str, Kind] = {
    "string": "string",
    **dict.fromkeys(("long", "bigint", "int", "integer"), "long"),
    **dict.fromkeys(("double", "float"), "double"),
    **dict.fromkeys(("boolean", "bool"), "boolean"),
    "date": "date",
    **dict.fromkeys(("timestamp", "datetime"), "timestamp"),
}
_KNOWN = ["string", "long", "double", "boolean", "date", "timestamp", "timestamp(ms)"]
_KNOWN += ["decimal(18,2)", "array<string>", "map<string,string>"]


class TypeChange(NamedTuple):
    """A column whose declared type differs from the one that the dataset has."""

    path: str
    stored: Column
    wanted: Column


def read_declaration(written: Any) -> Column:
    """An object of field names and types. Raises ValidationError with every fault."""
    faults: list[Any] = []
    if isinstance(written, str):  # The list form of parameters often holds only strings.
        with suppress(ValueError, RecursionError):
            written = json.loads(written)

    def read(value: Any, place: tuple[str | int, ...]) -> Column:
        try:
            if len(place) > DEEPEST:
                raise ValueError(f"this is nested more than {DEEPEST} levels deep. Flatten it.")
            if isinstance(value, list) and len(value) == 1:
                return Column("list", element=read(value[0], (*place, 0)))
            if not isinstance(value, dict) or not value:
                return _named_type(value)
            struct, taken = Column("struct"), {"", *(() if place else OWN_NAMES)}
            for name, inner in value.items():
                if name.lower() in taken:
                    faults.append(fault((*place, name), "this name is taken. Choose another."))
                struct.fields[name] = read(inner, (*place, name))
                taken.add(name.lower())
            return struct
        except ValueError as error:
            faults.append(fault(place, str(error)))
            return Column("string")

    if not isinstance(written, dict) or not written:
        raise ValueError('this must be an object of fields and types, such as {"at": "timestamp"}.')
    root = read(written, ())
    if (count := len(root.leaves())) > MOST_DECLARED:
        raise ValueError(
            f"this has {count:,} columns, and the most is {MOST_DECLARED:,}. Declare a map for "
            "keys that vary."
        )
    if faults:
        raise refuse(*faults)
    for _, column in root.walk():
        column.declared = True
    return root


def _named_type(written: Any, depth: int = 0) -> Column:
    is_name = isinstance(written, str) and depth < DEEPEST
    # A format in quotes keeps its spaces and its letter case.
    head, quote, tail = written.partition("'") if is_name else ("", "", "")
    pattern, closing, tail = tail.rpartition("'")
    text = re.sub(r"\s", "", head).lower() + quote + pattern + closing + re.sub(r"\s", "", tail)
    if found := re.fullmatch(r"(timestamp|datetime|date)\('(.*)'\)", text):
        return Column(_PLAIN[found[1]], format=check_format(found[2]))
    if text in _PLAIN:
        return Column(_PLAIN[text], pinned=_PLAIN[text] == "long")
    if found := re.fullmatch(r"timestamp\((s|ms|us|ns)\)", text):
        return Column("timestamp", unit=found[1])
    if found := re.fullmatch(r"decimal\(([0-9]{1,2})(?:,([0-9]{1,2}))?\)", text):
        precision, scale = int(found[1]), int(found[2] or 0)
        if not 1 <= precision <= 38 or scale > precision:
            raise ValueError(f"{shown(written)} is out of range. Use up to 38 digits in all.")
        return Column("decimal", precision=precision, scale=scale)
    if found := re.fullmatch(r"(?:array|list)<(.+)>", text):
        return Column("list", element=_named_type(found[1], depth + 1))
    if found := re.fullmatch(r"map<string,(.+)>", text):
        return Column("map", key=Column("string"), element=_named_type(found[1], depth + 1))
    raise ValueError(f"{shown(written)} is not a type. {suggest(written, _KNOWN)}")


def declare(
    schema: Schema, declared: Column, retypes: Callable[[TypeChange], bool] = lambda _: False
) -> list[TypeChange]:
    """Change a schema so that it holds the declared columns.

    Where a rule declares another type that is no mere widening, the column changes only if
    `retypes` agrees. The changes that are left waiting are returned. Any other contradiction
    raises `NeedsAttention`.
    """
    waiting = []

    def join(stored: Column, wanted: Column, path: str) -> Column:
        if not _can_hold(stored, wanted):
            change = TypeChange(path, stored, wanted)
            if not wanted.declared or stored.kind == "reserved":
                raise conflict(change)
            if not retypes(change):
                waiting.append(change)
                return stored
            schema.widenings += 1
            return _retyped(change)
        if stored.kind != wanted.kind:
            stored.kind, stored.bits, stored.sent_as = "double", 64, ""
            schema.widenings += 1
        elif stored.bits < wanted.bits or stored.precision < wanted.precision:
            stored.bits, stored.precision = wanted.bits, wanted.precision
            schema.widenings += 1
        stored.pinned |= wanted.pinned
        stored.declared |= wanted.declared
        if wanted.declared:
            stored.unit, stored.format = wanted.unit or stored.unit, wanted.format
        if stored.element and wanted.element:
            stored.element = join(stored.element, wanted.element, f"{path}[]")
        spellings = stored.spellings()
        for name, column in wanted.fields.items():
            inner = f"{path}.{name}" if path else name
            if (taken := spellings.get(name.lower())) is None:
                stored.fields[name] = column.copy()
            elif taken != name:
                raise NeedsAttention(
                    f'"{inner}" is spelt "{taken}" in this directory. Use that spelling.'
                )
            else:
                stored.fields[name] = join(stored.fields[name], column, inner)
        return stored

    join(schema.root, declared, "")
    return waiting


def _can_hold(stored: Column, wanted: Column) -> bool:
    """Whether the stored column is of the wanted kind, or can widen to it."""
    if (stored.kind, wanted.kind) == ("long", "double"):
        return not stored.pinned
    keys = [column.key and column.key.sql() for column in (stored, wanted)]
    return (stored.kind, stored.scale, keys[0]) == (wanted.kind, wanted.scale, keys[1])


def _retyped(change: TypeChange) -> Column:
    column = change.wanted.copy()
    column.retyped, column.since = True, change.stored.since
    return column


def conflict(change: TypeChange) -> NeedsAttention:
    """The error for a change that cannot be made."""
    path, stored, wanted = change
    if wanted.kind == "reserved":
        return NeedsAttention(
            f'the directory has a column "{path}", which a partition would hide. Give the '
            'partition another "name".'
        )
    return NeedsAttention(
        f'"{path}" is {stored.sql()} in this directory, and cannot become {wanted.sql()}. Keep its '
        "type, or write to a new directory."
    )
