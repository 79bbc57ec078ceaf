"""Which stored files have outdated types, and how their rows get the present ones.

Rewriting and compaction know of types only through this module.
"""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from ruleweir.records.json.layout import Layout
from ruleweir.records.schema import arrays
from ruleweir.records.schema.columns import RESCUED, Column
from ruleweir.records.schema.refitting import refit
from ruleweir.records.schema.rescued import now_fits, rescued_values, steps_of

# A reader can cast a value to any later kind of its chain without rounding it.
_CHAINS = (("boolean", "long", "decimal", "double", "string"), ("date", "timestamp", "string"))


class Target(NamedTuple):
    """What a file should hold today: every column that its path does not."""

    schema: pa.Schema
    root: Column
    takes_rescued: bool
    """Whether rescued values that now fit a column are moved to it."""


class _Difference(NamedTuple):
    """A field of a file whose type is not its column's, or that has no column."""

    path: tuple[str, ...]
    old: pa.DataType
    column: Column | None

    @property
    def widens(self) -> bool:
        """Whether Arrow's own cast is the right conversion."""
        if self.column is None:
            return False
        old, new = self.old, arrays.arrow_type(self.column)
        numbers = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
        if any(check(old) and check(new) for check in numbers):
            return bool(new.bit_width >= old.bit_width)
        return bool(pa.types.is_integer(old) and new == pa.float64())


def target_for(layout: Layout, name: str, *, takes_rescued: bool = False) -> Target:
    in_path = {step.partition("=")[0].lower() for step in name.split("/")[:-1]}
    schema = pa.schema(field for field in layout.schema if field.name.lower() not in in_path)
    written = layout.stored.root.written()
    root = Column("struct", {name: written[name] for name in schema.names if name in written})
    return Target(schema, root, takes_rescued)


def is_outdated(schema: pa.Schema, target: Target) -> bool:
    """Whether a column has another type today. Merely lacking a column is not outdated."""
    return any(one.column for one in _differences(schema, target))


def is_wider(old: Column, new: Column) -> bool:
    """Whether a reader that casts the old type to the new one gets every value right."""
    if old.kind == new.kind:
        return old.scale <= new.scale
    return any(
        old.kind in chain and new.kind in chain[chain.index(old.kind) :] for chain in _CHAINS
    )


def narrows(schema: pa.Schema, target: Target) -> bool:
    """Whether a reader could round the file's values, if it cast them to the present types."""
    return any(
        one.column and not is_wider(arrays.column_of(one.old), one.column)
        for one in _differences(schema, target)
    )


def lacks_nested_member(schema: pa.Schema, target: Target) -> bool:
    """Whether one of its structs has gained a struct, list or map. DuckDB can fail on that."""

    def lacks(old: Column, new: Column | None) -> bool:
        if new and old.element:
            return lacks(old.element, new.element)
        members = new.written() if new and old.kind == "struct" else {}
        return any(
            lacks(old.fields[name], one) if name in old.fields else bool(one.fields or one.element)
            for name, one in members.items()
        )

    return any(
        lacks(arrays.column_of(one.type), target.root.fields.get(one.name)) for one in schema
    )


def obstacle(schema: pa.Schema, target: Target) -> str | None:
    """Why a file must not be converted: only a rule's declaration allows more than a widening."""
    for one in _differences(schema, target):
        name = ".".join(one.path)
        if one.column is None:
            return f'the dataset has no column "{name}"'
        if not (one.widens or one.column.declared):
            return f'its "{name}" is {one.old}, which cannot become {one.column.sql()}'
    return None


def fields_with_fitting_values(cells: pa.Array | pa.ChunkedArray, target: Target) -> set[str]:
    """The top-level fields that would take a value from these cells of `_rescued`."""
    return {
        steps_of(pointer)[0]
        for pointer, value, _ in rescued_values(cells)
        if now_fits(target.root, pointer, value)
    }


def converted(table: pa.Table, target: Target) -> pa.Table:
    """The same rows under the present types. A value that no longer fits is rescued."""
    differences = list(_differences(table.schema, target))
    names = {one.path[0] for one in differences if not one.widens}
    if target.takes_rescued and RESCUED in table.column_names:
        names |= fields_with_fitting_values(table[RESCUED], target)
    # A declared type may be too small for some values, or fit some that were rescued.
    names |= {one.path[0] for one in differences if one.column and one.column.retyped}
    return arrays.conform(refit(table, target.root, names) if names else table, target.schema)


def _differences(schema: pa.Schema, target: Target) -> Iterator[_Difference]:
    def compare(
        old: pa.DataType, column: Column | None, path: tuple[str, ...]
    ) -> Iterator[_Difference]:
        if column and column.kind == "struct" and pa.types.is_struct(old):
            written = column.written()
            for field in old:
                yield from compare(field.type, written.get(field.name), (*path, field.name))
        elif column and column.kind == "map" and pa.types.is_map(old):
            yield from compare(old.item_type, column.element, (*path, "{}"))
        elif column and column.kind == "list" and pa.types.is_list(old):
            yield from compare(old.value_type, column.element, (*path, "[]"))
        elif column is None or old != arrays.arrow_type(column):
            yield _Difference(path, old, column)

    return compare(pa.struct(one for one in schema if one.name != RESCUED), target.root, ())
