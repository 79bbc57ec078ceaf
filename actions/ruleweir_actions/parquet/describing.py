"""A dataset for people: its columns, its files and its newest rows."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import itemgetter
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ruleweir.action import ColumnInfo, Contents, Context, NeedsAttention
from ruleweir.records.partitioning.names import values_in
from ruleweir.records.partitioning.spec import Part
from ruleweir.records.schema.cells import MOST_IN_A_TABLE
from ruleweir.records.schema.columns import RESCUED, UNWRITTEN, Column
from ruleweir.records.schema.rescued import rescued_values
from ruleweir_actions.parquet.stored_files import (
    batches,
    data_files,
    mark_of,
    open_parquet,
    visible,
)
from ruleweir_actions.storage.filesystem import Entry, FileSystem
from ruleweir_actions.storage.listing import detailed, listed, newest_first

_MOST_BYTES = 128 * 2**20
_MOST_PASSED_OVER = 1000
_TEXT = Column("string")
_PATH_VALUES = {
    "long": r"-?(0|[1-9][0-9]{0,17})",
    "double": r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[+-]?[0-9]+)?",
    "boolean": "true|false",
}


def columns(root: Column, parts: Sequence[Part]) -> list[ColumnInfo]:
    in_path = partition_columns(root, parts)
    found = [
        ColumnInfo(path, column.kind if column.fields else column.sql(), column.since, False)
        for path, column in root.walk()
        if path and column.kind not in UNWRITTEN and not path.endswith("[]") and path not in in_path
    ]
    found.append(ColumnInfo(RESCUED, "string", root.since, False))
    return found + [
        ColumnInfo(name, column.sql(), root.fields.get(name, root).since, True)
        for name, column in in_path.items()
    ]


def table_columns(
    root: Column, parts: Sequence[Part], files: FileSystem
) -> tuple[dict[str, Column], dict[str, Column]]:
    """The columns in the files, and those in the path.

    One in the path is text if any directory has a value that its column's type cannot hold.
    """
    in_path = partition_columns(root, parts)
    in_files = {name: column for name, column in root.written().items() if name not in in_path}
    if typed := {name: one.kind for name, one in in_path.items() if one.kind in _PATH_VALUES}:
        for values in map(values_in, _directories(files, "", len(in_path))):
            for name, kind in typed.items():
                if not re.fullmatch(_PATH_VALUES[kind] + "|", values.get(name.lower()) or ""):
                    in_path[name] = _TEXT
    return in_files | {RESCUED: _TEXT}, in_path


def contents(files: FileSystem, context: Context, count: int, location: str) -> Contents:
    entries, latest, rescued = list(data_files(files)), [], Counter[str]()
    for entry, file in islice(_newest_files(files, entries, context), count):
        latest.append(detailed(files, entry, file.metadata.num_rows))
        if RESCUED in file.schema_arrow.names:
            rescued += rescued_counts(file.iter_batches(columns=[RESCUED], use_threads=False))
    return Contents(location, list(map(listed, entries)), latest, rescued)


def rescued_counts(tables: Iterable[pa.Table | pa.RecordBatch]) -> Counter[str]:
    """Count the values in these tables' `_rescued` column, by JSON Pointer."""
    counts = Counter[str]()
    for table in tables:
        for pointer, _, rows in rescued_values(table[RESCUED]):
            counts[pointer] += rows
    return counts


def _newest_files(
    files: FileSystem, entries: Iterable[Entry], context: Context
) -> Iterator[tuple[Entry, pq.ParquetFile]]:
    """Open the files, newest first, leaving out those that another rule wrote."""
    passed_over = 0
    for entry in newest_first(entries, context.rule):
        if not (file := open_parquet(files, entry)):
            continue
        if (mark := mark_of(file)) is None or mark.rule == context.rule_key:
            yield entry, file
        elif (passed_over := passed_over + 1) == _MOST_PASSED_OVER:
            return


def newest_rows(
    files: FileSystem, context: Context, count: int, parts: Sequence[Part]
) -> list[dict[str, Any]]:
    """The last rows of the rule's newest files, oldest first."""
    written = {name.lower(): name for part in parts for name in part.names}
    found, cells, size = [], 0, 0
    for place, batch, in_path in _last_batches(files, context, count, written):
        cells, size = cells + sum(map(_cells, batch.columns)), size + batch.nbytes
        if cells > MOST_IN_A_TABLE or size > _MOST_BYTES:
            raise NeedsAttention(
                f"these rows hold over {MOST_IN_A_TABLE:,} cells or {_MOST_BYTES >> 20} MiB. Ask "
                "for fewer, or open the files with a Parquet reader."
            )
        found.append((place, [row | in_path for row in batch.to_pylist()]))
    return [row for _, rows in sorted(found, key=itemgetter(0)) for row in rows]


def _last_batches(
    files: FileSystem, context: Context, count: int, written: dict[str, str]
) -> Iterator[tuple[int, pa.RecordBatch, dict[str, str | None]]]:
    """Batches of rows, each with its place among them and the values that its path holds."""
    for entry, file in _newest_files(files, data_files(files), context):
        values = values_in(entry.name.rpartition("/")[0])
        in_path = {written.get(name, name): value for name, value in values.items()}
        for group in reversed(range(file.num_row_groups)):
            place = count = count - file.metadata.row_group(group).num_rows
            for batch in batches(file, group):
                if place + len(batch) > 0:
                    yield place, batch.slice(max(-place, 0)), in_path
                place += len(batch)
            if count <= 0:
                return


def _cells(values: pa.Array) -> int:
    if pa.types.is_struct(values.type):
        return sum(map(_cells, values.flatten()))
    if isinstance(values, pa.ListArray | pa.LargeListArray):  # A map is one too.
        start, end = values.offsets[0].as_py(), values.offsets[-1].as_py()
        return len(values) + _cells(values.values[start:end])
    return len(values)


def partition_columns(root: Column, parts: Sequence[Part]) -> dict[str, Column]:
    """The columns that the path holds."""
    written = root.written()
    found = {name: written.get(name, _TEXT) for part in parts for name in part.names}
    plain = (*_PATH_VALUES, "date", "decimal")
    return {name: one if one.kind in plain else _TEXT for name, one in found.items()}


def _directories(files: FileSystem, directory: str, depth: int) -> Iterator[str]:
    for entry in visible(files, directory) if depth else ():
        if entry.is_directory:
            yield entry.name
            yield from _directories(files, entry.name, depth - 1)
