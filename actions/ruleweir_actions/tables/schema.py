"""A table's schema, in the form that the decoder asks for. The table has the last word."""

import re
import threading
from collections.abc import Iterator, Sequence
from functools import lru_cache

import pyarrow as pa

from ruleweir.records.json.layout import Layout
from ruleweir.records.partitioning.spec import Part
from ruleweir.records.schema import arrays
from ruleweir.records.schema.columns import RESCUED, UNWRITTEN, Column, Schema
from ruleweir.records.schema.declared import TypeChange, declare
from ruleweir_actions.tables.format import Snapshot

MADE_FROM = "_made_from"
"""Under `replace`, the column that says from which partitions of which rule a row was made."""


class TableSchema:
    """The table's columns, and those that batches under way are about to give it.

    It is kept in memory, with what inference has learnt about how each column is sent.
    """

    def __init__(self, parts: Sequence[Part]) -> None:
        self.layout = Layout(0, Schema())
        self.waiting: list[TypeChange] = []
        """The declared types that the table needs `repair` to take."""
        self.own_names = {name.lower() for part in parts for name in part.own_names}
        self._lock = threading.Lock()
        self._followed: Snapshot | None = None
        self._declared: tuple[Layout, list[Column]] | None = None
        self._too_large: set[str] = set()
        self._reserved: set[tuple[str, ...]] = set()

    def follow(self, snapshot: Snapshot | None, *, anew: bool = False) -> None:
        """Take the table's types if they have changed, or else if `anew`."""
        with self._lock:
            last, self._followed = self._followed, snapshot
            same_table = (last and last.id) == (snapshot and snapshot.id)
            if same_table and not anew and (last and last.schema) == (snapshot and snapshot.schema):
                return
            root = self._root_of(snapshot) if snapshot else Column("struct")
            if snapshot and (same_table or not last):
                _keep_hints(root, self.layout.stored.root)
            for steps in self._reserved:
                _reserve(root, steps)
            self.layout = Layout(self.layout.version + 1, Schema(root))

    def reserve(self, steps: tuple[str, ...], snapshot: Snapshot | None) -> None:
        """Send this field's values to `_rescued`, unless the table gains a column for it."""
        with self._lock:
            self._reserved.add(steps)
        self.follow(snapshot, anew=True)

    def keep_integers(self, paths: Sequence[str]) -> None:
        """Stop these columns from widening, since they hold integers that a double cannot."""
        self._too_large.update(paths)
        self.follow(self._followed, anew=True)

    def holding(self, declarations: list[Column]) -> Layout:
        with self._lock:
            layout = self.layout
            if self._declared == (layout, declarations):
                return layout
            schema = Schema(layout.stored.root.copy())
            self.waiting = [
                change
                for columns in declarations
                for change in declare(schema, self.as_table_has(columns))
            ]
            if schema.root != layout.stored.root:
                self.layout = Layout(layout.version + 1, schema)
            self._declared = (self.layout, declarations)
            return self.layout

    def adopt(self, grown: Layout) -> Layout:
        with self._lock:
            if grown.version == self.layout.version:
                grown.version += 1
                self.layout = grown
            return self.layout

    def as_table_has(self, wanted: Column) -> Column:
        """Return the wanted columns, but no wider than another engine's table has them."""
        if self._followed and not self._followed.is_ours:
            wanted = wanted.copy()
            _narrow(wanted, self.layout.stored.root)
        return wanted

    def _root_of(self, snapshot: Snapshot) -> Column:
        root = columns_of(snapshot.schema).copy()
        root.fields.pop(RESCUED, None)
        for name in root.fields:
            if name.lower() in self.own_names or name == MADE_FROM:
                root.fields[name] = Column("reserved")
        fixed = {*self._too_large, *map(escaped, snapshot.partition_columns)}
        for path, column in paths_of(root):
            column.pinned &= path in fixed or not snapshot.is_ours
        # A partition value has no place but its column, so that takes every form that it can.
        for name in snapshot.partition_columns:
            root.fields[name].declared = root.fields[name].kind != "reserved"
        return root


def escaped(name: str) -> str:
    """Return a name as a step of a path, so that "a.b" differs from the field "b" of "a"."""
    return re.sub(r"[.\[\\]", r"\\\g<0>", name)


def paths_of(column: Column, path: str = "") -> Iterator[tuple[str, Column]]:
    """Yield what `Column.walk` does, with each name escaped."""
    yield path, column
    if column.element:
        yield from paths_of(column.element, f"{path}[]")
    for name, field in column.fields.items():
        yield from paths_of(field, f"{path}.{escaped(name)}" if path else escaped(name))


@lru_cache(64)
def columns_of(schema: pa.Schema) -> Column:
    """Return the columns of an Arrow schema. Callers share them, and must not change them."""
    return Column("struct", {field.name: arrays.column_of(field.type) for field in schema})


@lru_cache(64)
def types_of(schema: pa.Schema) -> dict[str, str]:
    """Return the type of each column by its path, without what the column holds inside."""
    return {
        path: column.kind if column.fields or column.element else column.sql()
        for path, column in paths_of(columns_of(schema))
        if path and column.kind not in UNWRITTEN
    }


def identities_of(schema: pa.Schema) -> dict[str, str]:
    """Return `types_of`, and each field id. A column that is dropped and added has a new one."""
    if not (schema and schema.field(0).metadata):
        return types_of(schema)
    return types_of(schema) | dict(_field_ids(pa.struct(schema), ""))


def _field_ids(kind: pa.DataType, path: str) -> Iterator[tuple[str, str]]:
    for field in map(kind.field, range(kind.num_fields)):
        if number := (field.metadata or {}).get(b"PARQUET:field_id"):
            yield f"#{number.decode()}", f"{path}.{field.name}"
        yield from _field_ids(field.type, f"{path}.{field.name}")


def joined(stored: pa.Schema, wanted: pa.Schema) -> pa.Schema:
    """Return the stored columns, with the wanted types where they differ, and then the new ones."""
    return pa.schema(_joined(pa.struct(stored), pa.struct(wanted)))


def _joined(stored: pa.DataType, wanted: pa.DataType) -> pa.DataType:
    def field(one: pa.Field, kind: pa.DataType | None) -> pa.Field:
        return one if kind is None else one.with_type(_joined(one.type, kind))

    if pa.types.is_struct(stored) and pa.types.is_struct(wanted):
        kinds = {one.name: one.type for one in wanted}
        kept = [field(one, kinds.pop(one.name, None)) for one in stored]
        return pa.struct([*kept, *kinds.items()])
    if pa.types.is_map(stored) and pa.types.is_map(wanted):
        return pa.map_(stored.key_field, field(stored.item_field, wanted.item_type))
    has, wants = arrays.column_of(stored), arrays.column_of(wanted)
    if has.kind == wants.kind == "list":
        return pa.list_(field(stored.value_field, wanted.value_type))
    return stored if has.sql() == wants.sql() else wanted


def _reserve(column: Column, steps: Sequence[str]) -> None:
    name, *rest = steps
    while column.element:
        column = column.element
    known = column.fields.get(name)
    if rest and known:
        _reserve(known, rest)
    elif not rest and column.kind == "struct" and (not known or known.kind == "null"):
        column.fields[name] = Column("reserved")


def _keep_hints(stored: Column, known: Column) -> None:
    """Carry over what was declared or learnt about the columns whose types have not changed."""
    if stored.element and known.element:
        _keep_hints(stored.element, known.element)
    taken = stored.spellings()
    for name, column in known.fields.items():
        if name in stored.fields:
            _keep_hints(stored.fields[name], column)
        elif column.kind == "null" and name.lower() not in taken:
            stored.fields[name] = column
    if stored.kind == known.kind:
        stored.pinned |= known.pinned
        stored.declared |= known.declared
        stored.unit, stored.format, stored.sent_as = known.unit, known.format, known.sent_as


def _narrow(wanted: Column, stored: Column) -> None:
    if wanted.element and stored.element:
        _narrow(wanted.element, stored.element)
    spellings = stored.spellings()
    wanted.fields = {spellings.get(name.lower(), name): one for name, one in wanted.fields.items()}
    for name in wanted.fields.keys() & stored.fields.keys():
        _narrow(wanted.fields[name], stored.fields[name])
    is_scalar = not (stored.fields or stored.element or stored.kind in UNWRITTEN)
    if is_scalar and (wanted.kind == stored.kind or not wanted.declared):
        wanted.kind, wanted.bits = stored.kind, stored.bits
        wanted.precision, wanted.scale = stored.precision, stored.scale
