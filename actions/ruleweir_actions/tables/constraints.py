"""Keeping out the messages whose rows would break a table's NOT NULL columns."""

from collections.abc import Collection, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from ruleweir.records.decoder import MessageRows, SchemaGrew


class Refusals:
    """The refused messages of one batch. It lasts through every pass over that batch."""

    def __init__(self) -> None:
        self.reasons: dict[int, str] = {}

    def without_refused(
        self, decoded: Iterator[MessageRows], schema: pa.Schema, keys: Collection[str] = ()
    ) -> Iterator[MessageRows]:
        """Yield the rows of the messages that fill every required column, and each of `keys`."""
        checked = [one for one in schema if one.name in keys or _has_required(one)]
        passed: set[int] = set()
        for rows in decoded:
            numbers = rows.numbers() if checked else []
            for field in checked:
                if field.name in rows.table.column_names:
                    field = field.with_nullable(field.nullable and field.name not in keys)
                    for path, at in _gaps(field, rows.table[field.name].combine_chunks()):
                        self.reasons.setdefault(numbers[at], _reason(path))
                elif not field.nullable or field.name in keys:
                    self.reasons = dict.fromkeys(numbers, _reason(field.name)) | self.reasons
            if not passed.isdisjoint(self.reasons):
                raise SchemaGrew  # A message gives all of its rows or none, so start again.
            kept = [at for at, number in enumerate(numbers) if number not in self.reasons]
            passed = {numbers[at] for at in kept[-1:]} or passed
            if len(kept) < len(numbers):
                table = rows.table.take(pa.array(kept, pa.int64()))
                rows = MessageRows(table, rows.chunk, [rows.origins[at] for at in kept])
            if len(rows.table):
                yield rows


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
