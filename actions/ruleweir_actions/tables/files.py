"""Naming, writing and reading the data files of a table."""

import posixpath
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from itertools import chain

import pyarrow as pa
import pyarrow.parquet as pq

from ruleweir.action import Context, NeedsAttention, Unavailable
from ruleweir_actions.parquet.encode.encoder import Encoder
from ruleweir_actions.parquet.stored_files import batches, open_parquet
from ruleweir_actions.storage.checking import write_checked
from ruleweir_actions.storage.filesystem import Entry
from ruleweir_actions.tables.constraints import as_stored
from ruleweir_actions.tables.format import DataFile, PartitionValues, Snapshot, TableFormat
from ruleweir_actions.tables.partitions import directory_of, with_values

_NAME = re.compile(r"(?:^|/)ruleweir-\w{16}-\w{12}(?:-(\w{16}))?\.parquet$")


def digest(*texts: str) -> str:
    return sha256("\0".join(texts).encode()).hexdigest()[:16]


def prefix_of(context: Context) -> str:
    """Return how the names begin of all files that any attempt of this action and run writes."""
    return f"ruleweir-{digest(context.rule_key, context.idempotency_key)}-"


def tag_of(file: DataFile) -> str | None:
    """Return the tag that a file was written with, or None if another writer named the file."""
    return (found[1] or "") if (found := _NAME.search(file.name)) else None


def write_files(
    snapshot: Snapshot,
    encoder: Encoder,
    context: Context,
    values: PartitionValues,
    tables: Iterator[pa.Table],
    tag: str = "",
    *,
    rewritten: bool = False,
) -> list[DataFile]:
    """Write the rows of one partition. No reader sees them until a commit adds their files.

    Rows that are `rewritten` from the table's own files are no part of the context's batch.
    """
    prefix = f"ruleweir-{secrets.token_hex(8)}-" if rewritten else prefix_of(context)
    directory, files = posixpath.join(snapshot.data_directory, directory_of(values)), []
    for place, contents in snapshot.split(values, tables):
        pieces = encoder.encode(contents, context.rule_key, slow_source=rewritten)
        if first := next(pieces, None):
            base = f"{prefix}{secrets.token_hex(6)}{tag and '-'}{tag}.parquet"
            name = posixpath.join(directory, base)
            size, footer = _write(snapshot, context, name, chain([first], pieces))
            statistics = snapshot.statistics(footer)
            files.append(DataFile(name, size, footer.num_rows, values, place, statistics))
    return files


def discard(snapshot: Snapshot, names: Sequence[str]) -> None:
    """Delete files that no commit has added, as far as that is possible now."""
    with suppress(Unavailable, NeedsAttention):
        for name in names:
            snapshot.storage.delete(name)


def discard_unless_added(table: TableFormat, files: Sequence[DataFile]) -> None:
    """Delete the files of a failed commit. A request that was sent twice may have added them."""
    with suppress(Unavailable, NeedsAttention):
        if files and (snapshot := table.load()):
            held = {file.name for file in snapshot.files()}
            if held.isdisjoint(names := [file.name for file in files]):
                discard(snapshot, names)


def read_by_name(
    snapshot: Snapshot, file: DataFile, columns: Sequence[str] | None = None
) -> Iterator[pa.Table]:
    """Yield a file's rows with the names and types that it has itself."""
    if not (opened := open_parquet(snapshot.storage, Entry(file.name, file.size, False))):
        raise NeedsAttention(
            f"{snapshot.location.url(file.name)} is missing or damaged. Restore it, or remove it "
            "from the table."
        )
    present = [name for name in columns or () if name in opened.schema_arrow.names]
    if columns is None:
        for group in range(opened.num_row_groups):
            yield from (pa.Table.from_batches([one]) for one in batches(opened, group))
    elif present:
        yield from (pa.Table.from_batches([one]) for one in opened.iter_batches(columns=present))


def rows_of(snapshot: Snapshot, file: DataFile) -> Iterator[pa.Table]:
    """Yield a file's rows with all of the table's columns."""
    for table in snapshot.read(file):
        yield as_stored(with_values(table, file.values, snapshot.schema), snapshot.schema)


def _write(
    snapshot: Snapshot, context: Context, name: str, pieces: Iterator[bytes]
) -> tuple[int, pq.FileMetaData]:
    tail = [b"", b""]

    def watched() -> Iterator[bytes]:
        for piece in pieces:
            tail[:] = tail[1], piece
            yield piece

    size = write_checked(snapshot.storage, snapshot.location, context, name, watched())
    end = b"".join(tail)
    if (length := int.from_bytes(end[-8:-4], "little") + 8) > len(end):
        end = snapshot.storage.read(name, size - length, length)
    return size, pq.read_metadata(pa.BufferReader(b"PAR1" + end[-length:]))
