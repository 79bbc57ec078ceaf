"""Columns as Arrow types, and conversions of whole arrays."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ruleweir.records.schema.columns import UNWRITTEN, Column
from ruleweir.records.schema.times import FIRST_MICRO, LAST_MICRO, MICROS_PER, epoch_unit

TIMESTAMP = pa.timestamp("us", "UTC")
_PLAIN = {
    "boolean": pa.bool_(),
    "string": pa.string(),
    "binary": pa.binary(),
    "timestamp": TIMESTAMP,
    "date": pa.date32(),
}
_INTEGERS = {8: pa.int8(), 16: pa.int16(), 32: pa.int32(), 64: pa.int64()}


class Rows(NamedTuple):
    """A table, and for each of its rows the position of the body that held it."""

    table: pa.Table
    origins: Sequence[int]


def arrow_type(column: Column, leaf: Callable[[Column], pa.DataType] | None = None) -> pa.DataType:
    """The type that files hold. With `leaf`, every field is kept and that gives its type."""
    if column.kind == "struct":
        fields = column.fields if leaf else column.written()
        return pa.struct((name, arrow_type(field, leaf)) for name, field in fields.items())
    if column.element and column.key:
        return pa.map_(arrow_type(column.key), arrow_type(column.element, leaf))
    if column.element:
        return pa.list_(pa.field("element", arrow_type(column.element, leaf)))
    if leaf:
        return leaf(column)
    if column.kind == "decimal":
        return pa.decimal128(column.precision, column.scale)
    if column.kind == "double":
        return pa.float32() if column.bits == 32 else pa.float64()
    return _INTEGERS[column.bits] if column.kind == "long" else _PLAIN[column.kind]


def column_of(kind: pa.DataType) -> Column:
    """The column for a type that another writer chose. It never widens, as their files cannot."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if pa.types.is_struct(kind):
        struct = Column("struct", {field.name: column_of(field.type) for field in kind})
        return struct if struct.written() else Column("reserved")
    if pa.types.is_map(kind):
        inner = Column("map", key=column_of(kind.key_type), element=column_of(kind.item_type))
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind):
        inner = Column("list", element=column_of(kind.value_type))
    else:
        return _scalar_column_of(kind)
    writable = all(one.kind not in UNWRITTEN for one in (inner.key, inner.element) if one)
    return inner if writable else Column("reserved")


def _scalar_column_of(kind: pa.DataType) -> Column:
    if pa.types.is_signed_integer(kind):
        return Column("long", bits=kind.bit_width, pinned=True)
    if kind in (pa.float32(), pa.float64()):
        return Column("double", bits=kind.bit_width)
    if pa.types.is_decimal128(kind):
        return Column("decimal", precision=kind.precision, scale=kind.scale)
    if pa.types.is_timestamp(kind):
        return Column("timestamp")
    kind = {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}.get(kind, kind)
    for name in ("boolean", "string", "binary", "date"):
        if kind == _PLAIN[name]:
            return Column(name)
    return Column("null" if pa.types.is_null(kind) else "reserved")


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The same values under a schema that has grown from the table's."""
    if table.schema.equals(schema):
        return table
    present = set(table.column_names)
    columns = [
        table[one.name].cast(one.type) if one.name in present else pa.nulls(len(table), one.type)
        for one in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def with_items(array: pa.Array, items: pa.Array) -> pa.Array:
    """A list or map array whose elements or values are replaced."""
    if pa.types.is_map(array.type):
        return pa.MapArray.from_arrays(array.offsets, array.keys, items, mask=array.is_null())
    return pa.ListArray.from_arrays(array.offsets, items, mask=array.is_null())


def timestamps_from_text(text: pa.Array) -> pa.Array:
    """Raises ArrowInvalid unless all are plain ISO 8601."""
    with suppress(pa.ArrowInvalid):
        return timestamps(text.cast(TIMESTAMP).cast(pa.int64()))
    text = pc.replace_substring_regex(text, r"(\.\d{6})\d+", r"\1")
    text = pc.replace_substring_regex(text, r"^(.{11}[\d:.]+)$", r"\1Z")
    return timestamps(text.cast(TIMESTAMP).cast(pa.int64()))


def timestamps_from_numbers(numbers: pa.Array, unit: str) -> pa.Array:
    """Raises ArrowInvalid unless all are in range, and in one unit."""
    low, high = pc.min_max(numbers).as_py().values()
    if low is None:
        return numbers.cast(TIMESTAMP)
    units = {unit or epoch_unit(edge) for edge in (low, high)}
    if len(units) > 1 or "" in units or low < 0:
        raise pa.ArrowInvalid("the numbers need a closer look")
    factor = MICROS_PER[units.pop()]
    micros = pc.divide(numbers, 1000) if factor < 1 else pc.multiply_checked(numbers, factor)
    return timestamps(micros)


def map_distinct(values: pa.Array, convert: Callable[[Any], Any], kind: pa.DataType) -> pa.Array:
    """The values, converted once for each distinct one. Raises ArrowInvalid if one gives None."""
    encoded = values.dictionary_encode()
    converted = pa.array(map(convert, encoded.dictionary.to_pylist()), kind)
    if converted.null_count:
        raise pa.ArrowInvalid("a value does not fit")
    return converted.take(encoded.indices)


def timestamps(micros: pa.Array) -> pa.Array:
    """Raises ArrowInvalid unless all lie in the years 1 to 9999."""
    edges = pc.min_max(micros).as_py().values()
    if not all(FIRST_MICRO <= (edge or 0) <= LAST_MICRO for edge in edges):
        raise pa.ArrowInvalid("a time is out of range")
    return micros.cast(TIMESTAMP)
