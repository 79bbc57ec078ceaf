"""The Parquet files that a directory holds, and the mark that tells ours from other writers'."""

import io
import secrets
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from ruleweir.records.partitioning.names import in_hive_spelling
from ruleweir.records.schema.cells import MOST_IN_A_TABLE
from ruleweir.records.schema.columns import RESCUED
from ruleweir_actions.storage.filesystem import Entry, FileSystem

_MARK = b"ruleweir"
_WHOLE_BELOW = 256 * 1024
_ROWS_AT_ONCE = 8192


class Mark(msgspec.Struct, frozen=True, omit_defaults=True):
    """What we note in the footer of each file that we write."""

    rule: str
    id: str
    rows: int
    directory: str | None = None
    """Where in its dataset we committed it. The first release did not say."""
    after: int = 0
    """How many bytes at its start are an earlier version, kept for queries that were under way."""


class OwnFile(NamedTuple):
    """A file that we wrote, and that is still where we committed it."""

    entry: Entry
    mark: Mark
    schema: pa.Schema
    int96: bool | None = None
    """Whether its timestamps are INT96. None if it has no timestamps."""
    may_have_rescued: bool = True

    @property
    def directory(self) -> str:
        return self.entry.name.rpartition("/")[0]


def new_mark(rule: str, rows: int, directory: str, after: int) -> dict[bytes, bytes]:
    return {_MARK: msgspec.json.encode(Mark(rule, secrets.token_hex(8), rows, directory, after))}


def visible(files: FileSystem, directory: str) -> Iterator[Entry]:
    """The files and directories in one that readers would look at."""
    for entry in files.entries(directory):
        base = entry.name.rpartition("/")[2]
        hidden = base.startswith(".") or (base.startswith("_") and "=" not in base)
        if not hidden and (entry.is_directory or entry.size):
            yield entry


def data_files(
    files: FileSystem, directory: str = "", *, ascending: bool = False
) -> Iterator[Entry]:
    """What readers would read, by descending name, which puts the newest first."""
    entries = visible(files, directory)
    # With its slash, a directory sorts as the whole paths of its files do.
    for entry in sorted(
        entries, key=lambda e: e.name + "/" * e.is_directory, reverse=not ascending
    ):
        if entry.is_directory:
            yield from data_files(files, entry.name, ascending=ascending)
        else:
            yield entry


def could_be_ours(name: str) -> bool:
    """We commit files only at the top of a dataset and in its partitions."""
    return name.endswith(".parquet") and all("=" in step for step in name.split("/")[:-1])


def random_access(files: FileSystem, entry: Entry) -> pa.BufferReader | io.RawIOBase:
    """A file for Arrow to read. A large one is fetched piece by piece."""
    if entry.size < _WHOLE_BELOW:
        return pa.BufferReader(files.read(entry.name, 0, entry.size))
    return _Ranges(files, entry)


def open_parquet(files: FileSystem, entry: Entry) -> pq.ParquetFile | None:
    """None if it is something else, or has gone."""
    try:
        source = random_access(files, entry)
        return pq.ParquetFile(source, pre_buffer=False, coerce_int96_timestamp_unit="us")
    except (pa.ArrowException, OSError):
        return None


def batches(file: pq.ParquetFile, group: int) -> Iterator[pa.RecordBatch]:
    """The rows of one row group. Left alone, pyarrow fills a batch from as many as it takes."""
    about = file.metadata.row_group(group)
    cells = sum(about.column(at).num_values for at in range(about.num_columns))
    rows = min(MOST_IN_A_TABLE * about.num_rows // max(cells, 1) + 1, _ROWS_AT_ONCE)
    yield from file.iter_batches(rows, [group], use_threads=False)


def mark_of(file: pq.ParquetFile) -> Mark | None:
    """None if another writer made the file."""
    try:
        mark = msgspec.json.decode((file.metadata.metadata or {}).get(_MARK, b""), type=Mark)
    except ValueError:
        return None
    # Some tools copy a footer's keys into the files that they make from ours.
    made = mark.rows == file.metadata.num_rows and b"ARROW:schema" not in file.metadata.metadata
    return mark if made else None


def ours(entry: Entry, file: pq.ParquetFile) -> OwnFile | None:
    """None unless we wrote the file and it is where we committed it."""
    if not could_be_ours(entry.name) or not (mark := mark_of(file)):
        return None
    directory = entry.name.rpartition("/")[0]
    if mark.directory is not None and directory not in (
        mark.directory,
        in_hive_spelling(mark.directory),
    ):
        return None
    schema = file.schema_arrow
    # Arrow reads INT96 as a timestamp with no zone, and we write no other such column.
    in_utc = pa.schema(field.with_type(_in_utc(field.type)) for field in schema)
    has_timestamps = any(column.logical_type.type == "TIMESTAMP" for column in file.schema)
    int96 = in_utc != schema or (False if has_timestamps else None)
    return OwnFile(entry, mark, in_utc, int96, _may_have_rescued(file.metadata))


def _may_have_rescued(footer: pq.FileMetaData) -> bool:
    """False if the statistics show that `_rescued`, which is our last column, holds only nulls."""
    for group in map(footer.row_group, range(footer.num_row_groups)):
        last = group.column(group.num_columns - 1)
        if last.path_in_schema != RESCUED or not last.is_stats_set:
            return True
        if not last.statistics.has_null_count or last.statistics.null_count < group.num_rows:
            return True
    return False


def _in_utc(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct(field.with_type(_in_utc(field.type)) for field in kind)
    if pa.types.is_map(kind):
        return pa.map_(kind.key_field, kind.item_field.with_type(_in_utc(kind.item_type)))
    if pa.types.is_list(kind):
        return pa.list_(kind.value_field.with_type(_in_utc(kind.value_type)))
    return pa.timestamp(kind.unit, "UTC") if pa.types.is_timestamp(kind) else kind


class _Ranges(io.RawIOBase):
    def __init__(self, files: FileSystem, entry: Entry) -> None:
        self._files = files
        self._entry = entry
        self._at = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = (0, self._at, self._entry.size)[whence] + offset
        return self._at

    def read(self, size: Any = -1) -> bytes:
        left = self._entry.size - self._at
        data = self._files.read(self._entry.name, self._at, left if size < 0 else min(size, left))
        self._at += len(data)
        return data
