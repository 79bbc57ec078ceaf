"""Fitting rows that already have types, such as a transform's result, to a dataset's schema."""

from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from ruleweir.records.schema import arrays
from ruleweir.records.schema.columns import EXACT, RESCUED, Column
from ruleweir.records.schema.refitting import refit


def columns_for(table: pa.Table, stored: Column, declared: Column | None) -> Column:
    """Return the columns that a dataset needs for these rows, other than the declared ones."""
    wanted = _columns_of(table.schema)
    given = declared.spellings() if declared else {}
    fields = {
        name: _beside(column, stored.fields.get(name), table[name])
        for name, column in wanted.written().items()
        if name != RESCUED and name.lower() not in given
    }
    return Column("struct", fields)


def fitted(table: pa.Table, root: Column, schema: pa.Schema) -> pa.Table:
    """Return the rows under the dataset's schema. A value that its column refuses is rescued."""
    spellings = root.spellings()
    if (names := [spellings.get(n.lower(), n) for n in table.column_names]) != table.column_names:
        table = table.rename_columns(names)
    odd, written = [], root.written()
    for at, field in enumerate(table.schema):
        if field.name in written and field.type != (kind := schema.field(field.name).type):
            if (values := _cast(table[field.name], written[field.name], kind)) is None:
                odd.append(field.name)
            else:
                table = table.set_column(at, field.name, values)
    return arrays.conform(refit(table, root, odd) if odd else table, schema)


@lru_cache(256)
def _columns_of(schema: pa.Schema) -> Column:
    return Column("struct", {field.name: arrays.column_of(field.type) for field in schema})


def _beside(wanted: Column, stored: Column | None, values: pa.ChunkedArray) -> Column:
    """Return the wanted column, as one that can widen later, or as the wider one that is stored."""
    if wanted.kind == "struct":
        inner = stored.fields if stored else {}
        fields = {
            name: _beside(column, inner.get(name), pc.struct_field(values, [name]))
            for name, column in wanted.written().items()
        }
        return Column("struct", fields)
    if wanted.kind == "list" and wanted.element:
        element = _beside(wanted.element, stored and stored.element, pc.list_flatten(values))
        return Column("list", element=element)
    if wanted.kind == "map" and wanted.element:
        entries = pc.list_flatten(values.cast(pa.list_(values.type.field(0))))
        element = _beside(wanted.element, stored and stored.element, pc.struct_field(entries, [1]))
        return Column("map", key=wanted.key, element=element)
    if wanted.kind != "long":
        return wanted
    if stored and stored.kind in ("double", "decimal"):
        return Column(stored.kind, precision=stored.precision, scale=stored.scale)
    if stored and stored.pinned:
        return wanted
    edges = pc.min_max(values).as_py().values()
    return Column("long", bits=wanted.bits, pinned=any(abs(edge or 0) > EXACT for edge in edges))


def _cast(values: pa.ChunkedArray, column: Column, kind: pa.DataType) -> pa.ChunkedArray | None:
    """Return the values under another type. None if they must be looked at one by one."""
    if column.declared and not pa.types.is_null(values.type):
        return None
    try:
        return values.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
        return None
