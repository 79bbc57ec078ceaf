"""Which stored files have outdated types, and how their rows get the present ones.

Rewriting and compaction know of types only through this module.
"""

from collections.abc import Iterator

import pyarrow as pa

from ruleweir.records.json.layout import Layout
from ruleweir.records.schema import arrays

_Path = tuple[str, ...]


def target_for(layout: Layout, name: str) -> pa.Schema:
    """What a file of that name holds today: every column that its path does not."""
    in_path = {step.partition("=")[0] for step in name.split("/")[:-1]}
    return pa.schema(field for field in layout.schema if field.name not in in_path)


def is_outdated(schema: pa.Schema, target: pa.Schema) -> bool:
    """Whether a column has another type today. Merely lacking a column is not outdated."""
    wanted = dict(_leaves(pa.struct(target)))
    return any(wanted.get(path, leaf) != leaf for path, leaf in _leaves(pa.struct(schema)))


def obstacle(schema: pa.Schema, target: pa.Schema) -> str | None:
    """Why `converted` would not keep every value, if it would not."""
    wanted = dict(_leaves(pa.struct(target)))
    for path, old in _leaves(pa.struct(schema)):
        name = ".".join(path)
        if (new := wanted.get(path)) is None:
            return f'the dataset has no column "{name}"'
        if old != new and not _widens(old, new):
            return f'its "{name}" is {old}, which cannot become {new}'
    return None


def converted(table: pa.Table, target: pa.Schema) -> pa.Table:
    """The same rows under the present types. Raises ArrowInvalid if a value would change."""
    return arrays.conform(table, target)


def _widens(old: pa.DataType, new: pa.DataType) -> bool:
    numbers = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    if any(check(old) and check(new) for check in numbers):
        return bool(new.bit_width >= old.bit_width)
    return bool(pa.types.is_integer(old) and new == pa.float64())


def _leaves(kind: pa.DataType, path: _Path = ()) -> Iterator[tuple[_Path, pa.DataType]]:
    if pa.types.is_struct(kind):
        for field in kind:
            yield from _leaves(field.type, (*path, field.name))
    elif pa.types.is_map(kind):
        yield from _leaves(kind.item_type, (*path, "{}"))
    elif pa.types.is_list(kind):
        yield from _leaves(kind.value_type, (*path, "[]"))
    else:
        yield path, kind
