"""Dividing rows by a table's partition spec, with its transforms such as day(ts) or bucket(id)."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.conversions import from_bytes, to_bytes
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.transforms import IdentityTransform, VoidTransform
from pyiceberg.typedef import Record
from pyiceberg.types import IcebergType, StructType

from ruleweir.records.partitioning.names import values_in
from ruleweir.records.partitioning.spec import Part
from ruleweir.records.schema.arrays import column_of
from ruleweir_actions.tables.format import PartitionValues
from ruleweir_actions.tables.partitions import typed_value

Place = list[Any]
"""A file's partition as JSON: the id of the spec, and then each value's bytes in hexadecimal."""
_HELD_BYTES = 64 * 2**20
_UNITS = ("year", "month", "day", "hour", "minute")


class Partitioning:
    """One partition spec, under one schema. `timed` is the time in the rule's `partitionBy`."""

    def __init__(self, spec: PartitionSpec, schema: Schema, timed: Part | None) -> None:
        self._spec, self._schema = spec, schema
        self._types: list[Any] = [field.field_type for field in spec.partition_type(schema).fields]
        plain = {
            field.field_id: field.name
            for field in schema.fields
            if field.field_type.is_primitive
            and column_of(schema_to_pyarrow(field.field_type)).kind not in ("reserved", "binary")
        }
        self._names = [
            plain.get(field.source_id) if isinstance(field.transform, IdentityTransform) else None
            for field in spec.fields
        ]
        self.columns = list(filter(None, self._names))
        """The top-level columns by whose plain values it partitions."""
        self._timed = timed
        self._time_at = _field_for(timed, spec, schema) if timed else None
        self.hidden_names = timed.names if timed and self._time_at is not None else ()

    def place_of(self, values: Sequence[Any] | Record) -> Place:
        encoded = (
            None if values[at] is None else to_bytes(kind, values[at]).hex()
            for at, kind in enumerate(self._types)
        )
        return [self._spec.spec_id, *encoded]

    def record_of(self, place: Place) -> Record:
        pairs = zip(self._types, place[1:], strict=True)
        return Record(*(None if v is None else from_bytes(t, bytes.fromhex(v)) for t, v in pairs))

    def values_of(self, record: Record) -> PartitionValues:
        return self._period_of(record) | {
            name: pa.scalar(record[at], schema_to_pyarrow(kind)).cast(pa.string()).as_py()
            for at, (name, kind) in enumerate(zip(self._names, self._types, strict=True))
            if name
        }

    def split(
        self, values: PartitionValues, tables: Iterator[pa.Table]
    ) -> Iterator[tuple[Place, Iterator[pa.Table]]]:
        """Yield the rows of each file. `values` are those that all the rows are known to share."""
        if all(name in values for name in self._names):
            scalars = (
                typed_value(values[name], schema_to_pyarrow(kind))
                for name, kind in zip(self.columns, self._types, strict=True)
            )
            yield self.place_of(list(map(_stored, scalars))), tables
            return
        pieces = (piece for lot in _lots(tables) for piece in self._divided(lot))
        for place, same in groupby(pieces, lambda piece: piece[0]):
            yield place, (rows for _, rows in same)

    def _period_of(self, record: Record) -> PartitionValues:
        if not self._timed or (at := self._time_at) is None:
            return {}
        start = None if record[at] is None else _start(self._spec.fields[at], record[at])
        found = values_in(self._timed.directory(start))
        return {name: found[name.lower()] for name in self.hidden_names}

    def _divided(self, rows: pa.Table) -> Iterator[tuple[Place, pa.Table]]:
        keys = {str(at): self._key(field, rows) for at, field in enumerate(self._spec.fields)}
        numbered = pa.table(keys | {"row": pa.arange(0, len(rows))})
        groups = numbered.group_by(list(keys), use_threads=False).aggregate([("row", "list")])
        for at, members in enumerate(groups["row_list"]):
            place = self.place_of([_stored(groups[key][at]) for key in keys])
            yield place, rows if len(groups) == 1 else rows.take(members.values)

    def _key(self, field: PartitionField, rows: pa.Table) -> pa.ChunkedArray:
        if isinstance(field.transform, VoidTransform):
            return pa.nulls(len(rows), pa.int32())
        first, *rest = _path_to(field.source_id, self._schema.as_struct())
        source = pc.struct_field(rows.column(first), rest) if rest else rows.column(first)
        if isinstance(source.type, pa.BaseExtensionType):
            source = source.cast(source.type.storage_type)
        return field.transform.pyarrow_transform(self._schema.find_type(field.source_id))(source)


def _field_for(timed: Part, spec: PartitionSpec, schema: Schema) -> int | None:
    """Return which of the spec's fields divides the same time into the part's periods, or finer."""
    has_column = any(field.name.lower() == timed.names[0].lower() for field in schema.fields)
    if has_column or timed.timezone not in ("", "UTC"):
        return None
    units = _UNITS[_UNITS.index(timed.unit or "minute") :]
    for at, field in enumerate(spec.fields):
        if str(field.transform) in units and schema.find_column_name(field.source_id) == timed.time:
            return at
    return None


def _start(field: PartitionField, number: int) -> datetime:
    """Return when a period starts. Iceberg counts them from 1970."""
    epoch, unit = datetime(1970, 1, 1, tzinfo=UTC), str(field.transform)
    if unit in ("day", "hour"):
        return epoch + number * timedelta(hours=24 if unit == "day" else 1)
    years, month = (number, 0) if unit == "year" else divmod(number, 12)
    return epoch.replace(year=1970 + years, month=month + 1)


def _stored(value: pa.Scalar) -> Any:
    """Iceberg holds a date or a time as its number."""
    return value.value if pa.types.is_temporal(value.type) else value.as_py()


def _path_to(field_id: int, kind: IcebergType) -> list[int]:
    for at, field in enumerate(kind.fields if isinstance(kind, StructType) else ()):
        if field.field_id == field_id:
            return [at]
        if inner := _path_to(field_id, field.field_type):
            return [at, *inner]
    return []


def _lots(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    held, size = [], 0
    for table in filter(len, tables):
        held.append(table)
        if (size := size + table.nbytes) >= _HELD_BYTES:
            yield pa.concat_tables(held)
            held, size = [], 0
    if held:
        yield pa.concat_tables(held)
