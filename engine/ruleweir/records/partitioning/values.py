"""The value of one `partitionBy` entry for each row of a table.

A value that missed its column is read back from `_rescued`. A directory can hold any plain value,
so the type that the column took from earlier messages must not decide where a row goes.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from ruleweir.records.json import documents
from ruleweir.records.partitioning.spec import Part
from ruleweir.records.schema import arrays
from ruleweir.records.schema.columns import RESCUED
from ruleweir.records.schema.fitting import pointer
from ruleweir.records.schema.times import to_micros

_WALL_TIME = pa.timestamp("us")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def column_at(table: pa.Table, path: str) -> pa.Array | None:
    """The values of a field, whose dots lead into objects. None if the schema lacks it."""
    first, *rest = _keys(table, path)
    values = table[first].combine_chunks() if first in table.column_names else None
    for name in rest:
        if isinstance(values, pa.MapArray) and pa.types.is_string(values.type.key_type):
            values = pc.map_lookup(values, name, "last")
        elif isinstance(values, pa.StructArray) and name in values.type.names:
            values = pc.struct_field(values, [name])
        else:
            return None
    return values


def rescued_at(table: pa.Table, path: str, values: pa.Array) -> dict[int, Any]:
    """The field's values that are in `_rescued`, by row, for the rows that lack a value."""
    if not values.null_count or table[RESCUED].null_count == len(table):
        return {}
    keys = _keys(table, path)
    rows = pc.indices_nonzero(pc.and_(values.is_null(), table[RESCUED].is_valid()))
    found = {}
    for row, cell in zip(rows.to_pylist(), table[RESCUED].take(rows).to_pylist(), strict=True):
        value = _looked_up(rescued_in(cell), keys)
        if value is not None:
            found[row] = value
    return found


def rescued_in(cell: str | None) -> dict[str, Any]:
    """The values in one cell of `_rescued`, by JSON Pointer."""
    return documents.parse(cell.encode())[0] if cell else {}


def as_text(value: object) -> str:
    """A JSON value as Arrow prints its column. It is empty for what no directory can hold."""
    if isinstance(value, dict | list) or not documents.is_unicode(str(value)):
        return ""
    if type(value) is documents.Number:
        return str(pa.scalar(float(value)).cast(pa.string()).as_py())
    return str(value).lower() if isinstance(value, bool) else str(value)


def times_of(values: pa.Array, misfits: dict[int, Any], part: Part) -> pa.Array:
    """Each row's time, or null. A field need not be declared a timestamp to give one."""
    if not misfits and (times := _times_in_bulk(values, part)) is not None:
        return times
    if pa.types.is_temporal(values.type):
        micros = times_of(values, {}, part).cast(pa.int64()).to_pylist()
    else:
        micros = [_micros(value, part) for value in values.to_pylist()]
    for row, value in misfits.items():
        micros[row] = _micros(value, part)
    return pa.array(micros, pa.int64()).cast(arrays.TIMESTAMP)


def periods_of(times: pa.Array, part: Part) -> pa.Array:
    """The start of each time's period, as the clocks in the entry's zone show it."""
    walls = times.cast(_WALL_TIME)
    if part.timezone:
        # Python's zones, unlike Arrow's, know the rules after 2037, and completion uses them too.
        minutes = pc.floor_temporal(walls, unit="minute").dictionary_encode()
        zone = ZoneInfo(part.timezone)
        local = [_wall_time(one, zone) for one in minutes.dictionary.to_pylist()]
        walls = pa.array(local, _WALL_TIME).take(minutes.indices)
    return pc.floor_temporal(walls, unit=part.unit)


def _keys(table: pa.Table, path: str) -> list[str]:
    return [path] if "." not in path or path in table.column_names else path.split(".")


def _looked_up(rescued: dict[str, Any], keys: list[str]) -> Any:
    """The value may have been rescued by itself, or inside one of the objects around it."""
    for depth in range(len(keys), 0, -1):
        value = rescued.get("".join(f"/{pointer(key)}" for key in keys[:depth]))
        for key in keys[depth:]:
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            return value
    return None


def _times_in_bulk(values: pa.Array, part: Part) -> pa.Array | None:
    if pa.types.is_timestamp(values.type):
        return values.cast(arrays.TIMESTAMP)
    if pa.types.is_date(values.type) or part.format:
        # Days repeat, so each distinct value is read once.
        with suppress(pa.ArrowNotImplementedError):
            coded = values.dictionary_encode()
            distinct = coded.dictionary
            if pa.types.is_date(values.type):
                distinct, part = distinct.cast(pa.string()), part.model_copy(update={"format": ""})
            micros = [_micros(value, part) for value in distinct.to_pylist()]
            return pa.array(micros, pa.int64()).take(coded.indices).cast(arrays.TIMESTAMP)
        return None
    with suppress(pa.ArrowInvalid):
        # Protobuf's uint64 is a decimal. The cast refuses one with a fraction.
        if pa.types.is_integer(values.type) or pa.types.is_decimal(values.type):
            return arrays.timestamps_from_numbers(values.cast(pa.int64()), "")
        if pa.types.is_string(values.type) and not (part.timezone and _holds_dates(values)):
            return arrays.timestamps_from_text(values)
    return None


def _holds_dates(texts: pa.Array) -> bool:
    return pc.min(pc.binary_length(texts)).as_py() in range(len("2027-01-03") + 1)


def _micros(value: Any, part: Part) -> int | None:
    """A date, or a time in the entry's `format`, is in the entry's zone unless it names one."""
    is_local = part.format or (type(value) is str and _DATE.fullmatch(value))
    zone = ZoneInfo(part.timezone) if part.timezone and is_local else UTC
    sent = documents.Number(value) if type(value) is float else value
    if type(value) is Decimal:
        sent = int(value) if value == int(value) else documents.Number(value)
    return to_micros(sent, pattern=part.format, zone=zone)


def _wall_time(utc: datetime, zone: ZoneInfo) -> datetime | None:
    with suppress(OverflowError):
        return zone.fromutc(utc.replace(tzinfo=zone)).replace(tzinfo=None)
    return None
