"""The types of a transform's result, as Parquet, databases and JSON can hold them."""

from collections.abc import Collection
from functools import lru_cache

import pyarrow as pa

from ruleweir.errors import NeedsAttention
from ruleweir.records.schema.arrays import TIMESTAMP, column_of

_TEXT = (pa.types.is_large_string, pa.types.is_string_view, pa.types.is_time)
_BYTES = (pa.types.is_large_binary, pa.types.is_binary_view, pa.types.is_fixed_size_binary)
_LISTS = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)


@lru_cache(256)
def plain_schema(schema: pa.Schema, sums: Collection[str] = ()) -> pa.Schema:
    """Return the schema that a result is cast to. The columns in `sums` hold 128-bit integers."""
    seen = set()
    for name in schema.names:
        if name.lower() in seen:
            raise NeedsAttention(
                f'the result has two columns named "{name}". Rename one with AS, or leave one out '
                "with * EXCLUDE (…)."
            )
        seen.add(name.lower())
    return pa.schema(
        (field.name, pa.int64() if field.name in sums else _plain(field.type, field.name))
        for field in schema
    )


def as_plain(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    if batch.schema.equals(schema):
        return batch
    columns = []
    for field, values in zip(schema, batch.columns, strict=True):
        try:
            # Nanoseconds are cut off, as they are from a message's times.
            columns.append(values.cast(field.type, safe=field.type != TIMESTAMP))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise NeedsAttention(
                f'the column "{field.name}" does not fit {field.type}: {error}. Cast it to another '
                "type, such as DECIMAL(38, 0) for a large sum."
            ) from None
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _plain(kind: pa.DataType, name: str) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type, name)
    if pa.types.is_struct(kind):
        return pa.struct((field.name, _plain(field.type, name)) for field in kind)
    if pa.types.is_map(kind):
        return pa.map_(_plain(kind.key_type, name), _plain(kind.item_type, name))
    if any(is_one(kind) for is_one in _LISTS):
        return pa.list_(pa.field("element", _plain(kind.value_type, name)))
    if pa.types.is_timestamp(kind):
        return TIMESTAMP
    if pa.types.is_unsigned_integer(kind):
        return pa.decimal128(20, 0) if kind.bit_width == 64 else pa.int64()
    if any(is_one(kind) for is_one in _TEXT):
        return pa.string()
    if any(is_one(kind) for is_one in _BYTES):
        return pa.binary()
    if column_of(kind).kind == "reserved":
        raise NeedsAttention(
            f'the column "{name}" has the type {kind}, which files and databases do not share. '
            "Cast it to text, or turn an interval into seconds with epoch(…)."
        )
    return kind
