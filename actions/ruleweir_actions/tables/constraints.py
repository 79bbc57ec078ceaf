"""Keeping out the messages whose rows would break a table's NOT NULL columns."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from ruleweir.records.decoder import MessageRows, SchemaGrew
from ruleweir.records.schema.arrays import conform


class Refusals:
    """The refused messages of one batch. It lasts through every pass over that batch."""

    def __init__(self) -> None:
        self.reasons: dict[int, str] = {}

    def without_refused(
        self, decoded: Iterator[MessageRows], schema: pa.Schema, unless: str = ""
    ) -> Iterator[MessageRows]:
        """Yield the rows of the messages that fill every required column.

        A row that is true in the column `unless` need not.
        """
        checked = list(filter(_has_required, schema))
        passed: set[int] = set()
        for rows in decoded:
            table, numbers = rows.table, rows.numbers() if checked or self.reasons else []
            for field in checked:
                is_there = field.name in table.column_names
                values = table[field.name].combine_chunks() if is_there else pa.nulls(len(table))
                for path, at in _gaps(field, values):
                    if not (unless and table[unless][at].as_py()):
                        self.reasons.setdefault(numbers[at], _reason(path))
            if not passed.isdisjoint(self.reasons):
                raise SchemaGrew  # A message gives all of its rows or none, so start again.
            kept = [at for at, number in enumerate(numbers) if number not in self.reasons]
            passed = {numbers[at] for at in kept[-1:]} or passed
            if len(kept) < len(numbers):
                table = table.take(pa.array(kept, pa.int64()))
                rows = MessageRows(table, rows.chunk, [rows.origins[at] for at in kept])
            if len(rows.table):
                yield rows


def as_stored(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Return the rows under a table's schema."""
    try:
        return conform(table, schema)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        # Arrow's cast refuses a null object that has a required field.
        for field in schema:
            if field.name in table.column_names and any(map(_has_required, _children(field.type))):
                values = pa.array(table[field.name].to_pylist(), field.type)
                table = table.set_column(table.column_names.index(field.name), field, values)
        return conform(table, schema)


def _reason(path: str) -> str:
    return f'"{path}" is missing, null or of the wrong type, and the table needs a value there'


def _has_required(field: pa.Field) -> bool:
    return not field.nullable or any(map(_has_required, _children(field.type)))


def _children(kind: pa.DataType) -> list[pa.Field]:
    if pa.types.is_map(kind):
        return [kind.item_field]
    return [kind.field(at) for at in range(kind.num_fields)]


def _gaps(field: pa.Field, values: pa.Array) -> Iterator[tuple[str, int]]:
    """Yield the path and the row of each null that the field does not allow."""
    if values.null_count and not field.nullable:
        yield from ((field.name, at) for at in pc.indices_nonzero(values.is_null()).to_pylist())
    if values.null_count == len(values):
        return
    for child in filter(_has_required, _children(field.type)):
        if pa.types.is_struct(field.type):
            rows = pc.indices_nonzero(values.is_valid())
            inner = pc.struct_field(values, [child.name]).take(rows)
        else:
            is_map = pa.types.is_map(values.type)
            lists = values.cast(pa.list_(values.type.field(0))) if is_map else values
            rows, inner = pc.list_parent_indices(lists), lists.flatten()
            inner = pc.struct_field(inner, [1]) if is_map else inner
        for path, at in _gaps(child, inner):
            yield f"{field.name}.{path}", rows[at].as_py()
