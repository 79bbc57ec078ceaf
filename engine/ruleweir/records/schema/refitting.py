"""Giving stored rows other types, by moving values between their columns and `_rescued`."""

import base64
import math
from collections.abc import Collection
from datetime import date
from decimal import Decimal
from typing import Any

import pyarrow as pa

from ruleweir.records.json import documents
from ruleweir.records.schema import arrays
from ruleweir.records.schema.columns import RESCUED, Column
from ruleweir.records.schema.fitting import Misfits, Stored, fit, pointer
from ruleweir.records.schema.rescued import parse_cell, steps_of


def refit(table: pa.Table, root: Column, names: Collection[str]) -> pa.Table:
    """The table with these top-level fields rebuilt as JSON, and fitted to their columns again."""
    present = set(table.column_names)
    cells = table[RESCUED].to_pylist() if RESCUED in present else [None] * len(table)
    old = {name: table[name].to_pylist() for name in names if name in present}
    types = {name: table[name].type for name in old}
    new: dict[str, list[Any]] = {name: [] for name in names}
    for row, cell in enumerate(cells):
        record = {name: _as_json(old[name][row], types[name], root.fields[name]) for name in old}
        misfits = Misfits()
        for place, value in parse_cell(cell).items():
            if (steps := steps_of(place))[0] in new:
                _put(record, steps, value)
            else:
                misfits.rescued[place] = value
        for name, values in new.items():
            values.append(fit(root.fields[name], record.get(name), f"/{pointer(name)}", misfits))
        cells[row] = documents.dumps(misfits.rescued) if misfits.rescued else None
    columns = dict(zip(table.column_names, table.columns, strict=True))
    columns |= {name: pa.array(new[name], arrays.arrow_type(root.fields[name])) for name in new}
    return pa.table(columns | {RESCUED: pa.array(cells, pa.string())})


def _as_json(value: Any, kind: pa.DataType, column: Column | None) -> Any:
    """A stored value as a sender would write it, but for the parts that keep their type."""
    if value is None:
        return None
    if pa.types.is_struct(kind):
        inner = _members(column)
        return {
            field.name: _as_json(value[field.name], field.type, inner(field.name))
            for field in kind
            if value[field.name] is not None
        }
    if pa.types.is_list(kind):
        element = column.element if column and column.kind == "list" else None
        return [_as_json(item, kind.value_type, element) for item in value]
    if pa.types.is_map(kind):
        if column and column.key and column.key.kind != "string":
            return Stored(value)  # Only protobuf has such keys, and a rule cannot declare them.
        inner = _members(column)
        return {str(key): _as_json(item, kind.item_type, inner(str(key))) for key, item in value}
    is_scalar = column and column.kind not in ("null", "reserved", "struct", "list", "map")
    if column and is_scalar and arrays.arrow_type(column) == kind:
        return Stored(value)
    return _scalar_as_json(value)


def _members(column: Column | None) -> Any:
    """A function from an object's key to the column that takes its value, if any does."""
    if column and column.key:
        return lambda _: column.element
    return (column.fields if column else {}).get


def _scalar_as_json(value: Any) -> Any:
    if isinstance(value, float):
        return documents.Number(repr(value)) if math.isfinite(value) else repr(value)
    if isinstance(value, Decimal):
        text = f"{value:f}"
        return documents.Number(text) if "." in text else int(text)
    if isinstance(value, date):
        return value.isoformat().replace("+00:00", "Z")
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value


def _put(holder: Any, steps: list[str], value: Any) -> None:
    for step in steps[:-1]:
        if isinstance(holder, dict) and holder.get(step) is None:
            holder[step] = {}
        holder = holder[int(step) if isinstance(holder, list) else step]
    holder[int(steps[-1]) if isinstance(holder, list) else steps[-1]] = value
