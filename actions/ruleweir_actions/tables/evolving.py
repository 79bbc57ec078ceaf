"""Making a table able to hold a batch's rows: creating it, adding columns and widening them."""

import threading
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ruleweir.action import Context, NeedsAttention
from ruleweir.records.decoder import SchemaGrew
from ruleweir.records.partitioning.spec import Part
from ruleweir.records.schema.columns import EXACT, RESCUED, Column
from ruleweir_actions.parquet.encode.encoder import Encoder
from ruleweir_actions.tables.commits import despite_conflicts, existing
from ruleweir_actions.tables.format import NameTaken, Snapshot, TableFormat
from ruleweir_actions.tables.rewriting import Rewrite
from ruleweir_actions.tables.schema import (
    TableSchema,
    columns_of,
    escaped,
    joined,
    paths_of,
    types_of,
)


class _TooLarge(Exception):
    """The column at the path in `args` holds an integer that a double cannot."""


class Evolution:
    """Changes one table's schema, for one batch at a time."""

    def __init__(
        self, table: TableFormat, schema: TableSchema, encoder: Encoder, parts: Sequence[Part]
    ) -> None:
        self._table, self._schema, self._encoder = table, schema, encoder
        self._partition_columns = [name for part in parts for name in part.names]
        self._lock = threading.Lock()

    def holding(self, context: Context, snapshot: Snapshot | None, wanted: pa.Schema) -> Snapshot:
        """Return a snapshot that has the wanted columns, after changing the table if need be.

        If the table has other types for them, this raises `SchemaGrew`.
        """
        if snapshot and types_of(wanted).items() <= types_of(snapshot.schema).items():
            return snapshot
        with self._lock:
            try:
                return despite_conflicts(context, lambda: self._evolve(context, wanted))
            except NameTaken as error:
                self._schema.reserve(error.args, self._table.load())
                raise SchemaGrew from None

    def _evolve(self, context: Context, wanted: pa.Schema) -> Snapshot:
        if not (snapshot := self._table.load()):
            self._create(wanted)
            snapshot = existing(self._table)
        widened = _widened(snapshot, wanted)
        if widened is None:
            self._schema.follow(snapshot, anew=True)
            raise SchemaGrew
        if widened:
            self._widen(context, wanted)
        elif types_of(wanted).keys() - types_of(snapshot.schema).keys():
            snapshot.add_columns(joined(snapshot.schema, wanted))
        else:
            return snapshot
        return self._evolve(context, wanted)

    def _create(self, wanted: pa.Schema) -> None:
        for name in (*self._partition_columns, RESCUED):
            if name.lower() not in map(str.lower, wanted.names):
                wanted = wanted.append(pa.field(name, pa.string()))
        spelt = {name.lower(): name for name in wanted.names}
        columns = [spelt[name.lower()] for name in self._partition_columns]
        for name in columns:
            if pa.types.is_nested(kind := wanted.field(name).type) or kind == pa.binary():
                raise NeedsAttention(f'"{name}" is not a plain value. Partition by another field.')
        self._table.create(wanted, columns)

    def _widen(self, context: Context, wanted: pa.Schema) -> None:
        to_double = {path for path, kind in types_of(wanted).items() if kind == "double"}

        def schema_for(snapshot: Snapshot) -> pa.Schema | None:
            return joined(snapshot.schema, wanted) if _widened(snapshot, wanted) else None

        def checked(rows: pa.Table) -> pa.Table:
            for name in rows.column_names:
                _check_exact(escaped(name), rows[name].combine_chunks(), to_double)
            return rows

        try:
            Rewrite(self._table, self._encoder, context).retype(schema_for, checked)
        except _TooLarge as error:
            self._schema.keep_integers(error.args)
            raise SchemaGrew from None


def _widened(snapshot: Snapshot, wanted: pa.Schema) -> list[str] | None:
    """Return the columns that must widen. None if one differs in a way that widening cannot fix."""
    has, wants = types_of(snapshot.schema), types_of(wanted)
    spelt = {path.lower() for path in has}
    if any(path not in has and path.lower() in spelt for path in wants):
        return None
    paths = [path for path in wants if has.get(path, wants[path]) != wants[path]]
    old, new = (dict(paths_of(columns_of(one))) for one in (snapshot.schema, wanted))
    may = snapshot.is_ours and not set(paths) & set(map(escaped, snapshot.partition_columns))
    return paths if all(may and _is_wider(new[path], old[path]) for path in paths) else None


def _is_wider(new: Column, old: Column) -> bool:
    if (old.kind, new.kind) == ("long", "double"):
        return True
    is_alike = (old.kind, old.scale) == (new.kind, new.scale)
    return is_alike and (new.bits, new.precision) > (old.bits, old.precision)


def _check_exact(path: str, values: pa.Array, to_double: set[str]) -> None:
    if pa.types.is_struct(values.type):
        for field, inner in zip(values.type, values.flatten(), strict=True):
            _check_exact(f"{path}.{escaped(field.name)}", inner, to_double)
    elif pa.types.is_map(values.type):
        _check_exact(f"{path}[]", values.items, to_double)
    elif pa.types.is_list(values.type):
        _check_exact(f"{path}[]", values.flatten(), to_double)
    elif path in to_double and pa.types.is_integer(values.type):
        edges = pc.min_max(values).as_py().values()
        if any(abs(edge or 0) > EXACT for edge in edges):
            raise _TooLarge(path)
