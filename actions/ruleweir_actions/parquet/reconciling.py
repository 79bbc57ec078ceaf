"""Making a stored schema agree with the files, which are the truth."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

import pyarrow.parquet as pq
from msgspec.structs import replace

from ruleweir.action import NeedsAttention
from ruleweir.records.schema import arrays
from ruleweir.records.schema.columns import EXACT, RESCUED, Column
from ruleweir_actions.parquet.stored_files import mark_of, open_parquet, ours, visible
from ruleweir_actions.storage.filesystem import Entry, FileSystem

_FILES_SAMPLED = 100


class Sample(NamedTuple):
    """The columns of one file."""

    root: Column
    is_ours: bool
    may_have_rescued: bool = True


def sample(files: FileSystem, passed_over: Sequence[type[Exception]]) -> list[Sample]:
    """Some of a dataset's files, spread over its directories, newest by name first.

    It leaves out a file that raises one of the given errors, and a directory that is closed to us.
    """

    def read(entry: Entry) -> Sample | None:
        with suppress(*passed_over):
            return sample_of(files, entry)
        return None

    entries = sorted(
        _newest(files, "", _FILES_SAMPLED), key=lambda e: e.name.rpartition("/")[2], reverse=True
    )
    with ThreadPoolExecutor(files.ahead + 1, "footers") as readers:
        return list(filter(None, readers.map(read, entries)))


def _newest(files: FileSystem, directory: str, most: int) -> Iterator[Entry]:
    entries = sorted(visible(files, directory), reverse=True)
    yield from [entry for entry in entries if not entry.is_directory][:most]
    inner = [entry for entry in entries if entry.is_directory][:most]
    for entry in inner:
        with suppress(NeedsAttention):
            yield from _newest(files, entry.name, most // len(inner))


def sample_of(files: FileSystem, entry: Entry) -> Sample | None:
    """None if it is not Parquet, or is one of our files out of its place."""
    if not (file := open_parquet(files, entry)):
        return None
    fields = (field for field in file.schema_arrow if field.name != RESCUED)
    root = Column("struct", {field.name: arrays.column_of(field.type) for field in fields})
    if not mark_of(file):
        return Sample(root, is_ours=False)
    if not (own := ours(entry, file)):
        return None  # A copy, or a file of another dataset below this one.
    _let_widen(root, "", _large_integers(file))
    return Sample(root, is_ours=True, may_have_rescued=own.may_have_rescued)


def _large_integers(file: pq.ParquetFile) -> set[str]:
    """The columns, by Parquet's paths, that hold an integer which a double cannot."""
    found = set()
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        for column in map(group.column, range(group.num_columns)):
            edges = column.statistics if column.physical_type == "INT64" else None
            if (
                edges is not None
                and edges.has_min_max
                and max(-edges.min_raw, edges.max_raw) > EXACT
            ):
                found.add(column.path_in_schema)
    return found


def _let_widen(column: Column, path: str, large: set[str]) -> None:
    """Unlike another writer's files, ours can be rewritten when a column widens."""
    if column.kind == "long" and column.bits == 64:
        column.pinned = path in large
    if column.element:
        step = "key_value.value" if column.key else "list.element"
        _let_widen(column.element, f"{path}.{step}", large)
    for name, field in column.fields.items():
        _let_widen(field, f"{path}.{name}" if path else name, large)


class ReconciledColumns:
    """The columns that agree with both a stored schema and some files, given newest first."""

    def __init__(self, stored: Column, files: Sequence[Column]) -> None:
        self.retyped = False
        """A column of the stored schema has another type now."""
        self.outdated = False
        """One of the files has an earlier type than its column."""
        self.root = self._column(stored.copy(), files)

    def _column(self, known: Column | None, found: Sequence[Column]) -> Column:
        """The stored type stands if any file has it. Otherwise the newest file decides."""
        if known and (known.kind == "reserved" or not found):
            return known
        if known and known.retyped:
            # `repair` stores the type first, so for a while no file may have it.
            current = [one for one in found if _is_alike(known, one) and one.kind == known.kind]
            self.outdated |= len(current) < len(found)
            if not (found := current):
                return known
        before = known.sql() if known else None
        if known and not any(_is_alike(known, one) for one in found):
            known, self.retyped = None, True
        column = known or replace(found[0], fields={}, element=None)
        alike = [one for one in found if _is_alike(column, one)]
        if column.kind == "struct":
            self._join_fields(column, alike)
        elif elements := [one.element for one in alike if one.element]:
            column.element = self._column(column.element, elements)
        else:
            _widen(column, alike)
            self.retyped |= before not in (None, column.sql())
            self.outdated |= any(one.sql() != column.sql() for one in alike)
        return column

    def _join_fields(self, struct: Column, found: Sequence[Column]) -> None:
        spellings, by_name = struct.spellings(), defaultdict(list)
        for name, field in (pair for one in found for pair in one.fields.items()):
            if field.kind != "null":
                by_name[spellings.setdefault(name.lower(), name)].append(field)
        for name, fields in by_name.items():
            known = struct.fields.get(name)
            struct.fields[name] = self._column(
                known if known and known.kind != "null" else None, fields
            )


def _is_alike(one: Column, other: Column) -> bool:
    """Whether they are the same kind of column, or one is the other widened."""
    if {one.kind, other.kind} == {"long", "double"}:
        return True
    keys = [column.key.sql() if column.key else None for column in (one, other)]
    return (one.kind, one.scale, keys[0]) == (other.kind, other.scale, keys[1])


def _widen(column: Column, alike: Sequence[Column]) -> None:
    if column.kind == "long":
        pinned = any(one.pinned for one in alike)
        if not pinned and any(one.kind == "double" for one in alike):
            column.kind, column.bits, column.pinned = "double", 64, False
        column.pinned |= pinned
    same = [column, *(one for one in alike if one.kind == column.kind)]
    column.bits = max(one.bits for one in same)
    column.precision = max(one.precision for one in same)
