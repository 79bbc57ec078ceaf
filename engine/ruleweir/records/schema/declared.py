"""Types that a rule or a descriptor declares, and how they join a stored schema."""

import json
import re
from contextlib import suppress
from typing import Any

from ruleweir.errors import NeedsAttention
from ruleweir.language.rule_model import fault, refuse, shown, suggest
from ruleweir.records.schema.columns import DEEPEST, MOST_DECLARED, OWN_NAMES, Column, Kind, Schema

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
    return root


def _named_type(written: Any, depth: int = 0) -> Column:
    is_name = isinstance(written, str) and depth < DEEPEST
    text = re.sub(r"\s", "", written).lower() if is_name else ""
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


def declare(schema: Schema, declared: Column) -> None:
    """Change a schema so that it holds the declared columns."""

    def join(stored: Column, wanted: Column, path: str) -> None:
        if (
            stored.kind != wanted.kind
            or (stored.key and stored.key.sql()) != (wanted.key and wanted.key.sql())
            or stored.scale != wanted.scale
        ):
            if (stored.kind, wanted.kind) != ("long", "double") or stored.pinned:
                raise _conflict(path, stored, wanted)
            stored.kind, stored.bits = "double", 64
            schema.widenings += 1
        elif stored.bits < wanted.bits or stored.precision < wanted.precision:
            stored.bits, stored.precision = wanted.bits, wanted.precision
            schema.widenings += 1
        stored.pinned, stored.unit = stored.pinned or wanted.pinned, wanted.unit or stored.unit
        if stored.element and wanted.element:
            join(stored.element, wanted.element, f"{path}[]")
        spellings = stored.spellings()
        for name, column in wanted.fields.items():
            inner = f"{path}.{name}" if path else name
            if (taken := spellings.get(name.lower())) is None:
                stored.fields[name] = column.copy()
            elif taken != name:
                raise NeedsAttention(
                    f'"{inner}" is spelt "{taken}" in this directory. Spell it so.'
                )
            else:
                join(stored.fields[name], column, inner)

    join(schema.root, declared, "")


def _conflict(path: str, stored: Column, wanted: Column) -> NeedsAttention:
    if wanted.kind == "reserved":
        return NeedsAttention(
            f'the directory has a column "{path}", which a partition would hide. Give the '
            'partition another "name".'
        )
    return NeedsAttention(
        f'"{path}" is {stored.sql()} in this directory, and cannot become {wanted.sql()}. Keep its '
        "type, or write to a new directory."
    )
