"""The data files of one snapshot, and their rows as the table has them today."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.io.pyarrow import pyarrow_to_schema
from pyiceberg.manifest import DataFile, DataFileContent
from pyiceberg.table.delete_file_index import DeleteFileIndex
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.types import IcebergType, ListType, MapType, StructType

from ruleweir.action import NeedsAttention
from ruleweir.records.schema.arrays import with_items
from ruleweir_actions.iceberg.file_io import Storage
from ruleweir_actions.iceberg.types import id_of
from ruleweir_actions.parquet.stored_files import batches, open_parquet
from ruleweir_actions.storage.filesystem import Entry


class LiveFile(NamedTuple):
    """A data file, and the delete files by which other engines have removed rows from it."""

    file: DataFile
    deletes: set[DataFile]


def live_files(metadata: TableMetadata, io: Storage) -> list[LiveFile]:
    """Return them oldest first."""
    snapshot, index = metadata.current_snapshot(), DeleteFileIndex()
    data, by_equality = [], []
    for manifest in snapshot.manifests(io) if snapshot else ():
        for entry in manifest.fetch_manifest_entry(io):
            if entry.data_file.content == DataFileContent.DATA:
                data.append((entry.sequence_number or 0, entry.data_file))
            elif entry.data_file.content == DataFileContent.POSITION_DELETES:
                index.add_delete_file(entry, entry.data_file.partition)
            else:
                by_equality.append((entry.sequence_number or 0, entry.data_file))
    return [
        LiveFile(
            file,
            index.for_data_file(sequence, file, file.partition)
            | {deletes for later, deletes in by_equality if later > sequence},
        )
        for sequence, file in sorted(data, key=lambda pair: pair[0])
    ]


def read_by_id(
    metadata: TableMetadata, io: Storage, live: LiveFile, wanted: Sequence[pa.Field]
) -> Iterator[pa.Table]:
    """Yield the rows that are not deleted, with those of the wanted columns that the file has.

    pyiceberg's own reader turns a null list of structs into an empty one.
    """
    deleted, start = _deleted_positions(io, live), 0
    file = _opened(io, live.file)
    stored = pyarrow_to_schema(
        file.schema_arrow, metadata.name_mapping(), downcast_ns_timestamp_to_us=True
    )
    places = {field.field_id: at for at, field in enumerate(stored.fields)}
    found = [(one, places[id_of(one)]) for one in wanted if id_of(one) in places]
    for group in range(file.num_row_groups):
        for batch in batches(file, group):
            table = pa.table(batch)
            if len(deleted):
                is_deleted = pc.is_in(pa.arange(start, start + len(batch)), deleted)
                table = table.filter(pc.invert(is_deleted))
            start += len(batch)
            rows = table.select([])
            for field, at in found:
                values = table.column(at).combine_chunks()
                kind = stored.fields[at].field_type
                rows = rows.append_column(field.name, _projected(values, kind, field.type))
            yield rows


def _projected(values: pa.Array, stored: IcebergType, wanted: pa.DataType) -> pa.Array:
    """Follow the fields inside a column that were renamed, dropped, added or promoted."""
    if isinstance(stored, StructType):
        places = {field.field_id: at for at, field in enumerate(stored.fields)}
        children = [
            pa.nulls(len(values), one.type)
            if (at := places.get(id_of(one))) is None
            else _projected(values.field(at), stored.fields[at].field_type, one.type)
            for one in wanted
        ]
        return pa.StructArray.from_arrays(children, fields=list(wanted), mask=values.is_null())
    if isinstance(stored, MapType):
        values = with_items(values, _projected(values.items, stored.value_type, wanted.item_type))
    elif isinstance(stored, ListType):
        items = _projected(values.values, stored.element_type, wanted.value_type)
        values = type(values).from_arrays(values.offsets, items, mask=values.is_null())
    return values.cast(wanted, safe=not pa.types.is_timestamp(wanted))


def _deleted_positions(io: Storage, live: LiveFile) -> pa.ChunkedArray:
    positions = []
    for deletes in live.deletes:
        if deletes.content == DataFileContent.EQUALITY_DELETES:
            raise NeedsAttention(
                f"{deletes.file_path} holds equality deletes, so Ruleweir can append to the table "
                "but cannot read it. Compact it with the engine that wrote them."
            )
        rows = _opened(io, deletes).read(["file_path", "pos"])
        positions += rows.filter(pc.field("file_path") == live.file.file_path)["pos"].chunks
    return pa.chunked_array(positions, pa.int64())


def _opened(io: Storage, file: DataFile) -> pq.ParquetFile:
    files, path = io.find(file.file_path)
    if not (opened := open_parquet(files, Entry(path, file.file_size_in_bytes, False))):
        raise NeedsAttention(
            f"{file.file_path} is missing, damaged or not Parquet. Restore it, or rewrite it with "
            "the engine that wrote it."
        )
    return opened
