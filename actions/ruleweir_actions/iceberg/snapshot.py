"""An Iceberg table at one moment, and the commits that start from it."""

import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg import manifest
from pyiceberg.exceptions import ValidationError
from pyiceberg.schema import Schema
from pyiceberg.table import update
from pyiceberg.table.metadata import TableMetadata

from ruleweir.action import NeedsAttention, Unavailable
from ruleweir.records.partitioning.spec import Part
from ruleweir_actions.iceberg import history
from ruleweir_actions.iceberg.catalogs import Catalog
from ruleweir_actions.iceberg.file_io import Storage, location_of
from ruleweir_actions.iceberg.next_snapshot import next_snapshot
from ruleweir_actions.iceberg.partitions import Partitioning
from ruleweir_actions.iceberg.reading import LiveFile, live_files, read_by_id
from ruleweir_actions.iceberg.statistics import Collector, Statistics
from ruleweir_actions.iceberg.types import from_arrow, to_arrow
from ruleweir_actions.tables.format import Commit, Conflict, DataFile, PartitionValues, Snapshot
from ruleweir_actions.tables.partitions import with_values

MADE_BY = "ruleweir.created"


class Layout:
    """What follows from a table's schema and partition spec, and so lasts through most commits."""

    def __init__(self, metadata: TableMetadata, schema: Schema, timed: Part | None) -> None:
        self.iceberg, self.timed = schema, timed
        self.arrow = to_arrow(schema)
        self.collector = Collector(schema, metadata.properties)
        self.current = Partitioning(metadata.spec(), schema, timed)
        self._specs = metadata.specs()
        self._partitionings = {metadata.default_spec_id: self.current}

    def partitioning(self, spec_id: int) -> Partitioning:
        if spec_id not in self._partitionings:
            spec = self._specs[spec_id]
            self._partitionings[spec_id] = Partitioning(spec, self.iceberg, self.timed)
        return self._partitionings[spec_id]


class IcebergSnapshot:
    """The `Snapshot` of an Iceberg table. With `retyped`, its layout is ahead of its metadata."""

    def __init__(
        self, metadata: TableMetadata, layout: Layout, catalog: Catalog, io: Storage, keep_ms: int
    ) -> None:
        self.metadata, self.layout = metadata, layout
        self._catalog, self._io, self._keep_ms = catalog, io, keep_ms
        self._root = f"{metadata.location.rstrip('/')}/"
        self.id = str(metadata.table_uuid)
        self.is_ours = MADE_BY in metadata.properties
        self.schema = layout.arrow
        self.partition_columns: Sequence[str] = layout.current.columns
        self.hidden_names: Sequence[str] = layout.current.hidden_names
        self.location = location_of(metadata.location)
        self.storage = io.files_below(self.location)
        wanted = metadata.properties.get("write.data.path", "").rstrip("/")
        self.data_directory = self._name(wanted) if wanted.startswith(self._root) else "data"

    def mark(self, name: str) -> int | None:
        """Marks are table properties, which outlive snapshots."""
        return int(text) if (text := self.metadata.properties.get(name)) else None

    def files(self) -> list[DataFile]:
        return [self._described(name, live) for name, live in self._live.items()]

    def read(self, file: DataFile, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        live = self._live[file.name]
        wanted = [one for one in self.schema if columns is None or one.name in columns]
        # A file that came from a Hive table lacks its partition columns.
        values = self.layout.partitioning(live.file.spec_id).values_of(live.file.partition)
        for rows in read_by_id(self.metadata, self._io, live, wanted):
            yield with_values(rows, values, self.schema)

    def split(
        self, values: PartitionValues, tables: Iterator[pa.Table]
    ) -> Iterator[tuple[Any, Iterator[pa.Table]]]:
        with_ids = (pa.Table.from_arrays(one.columns, schema=self.schema) for one in tables)
        return self.layout.current.split(values, with_ids)

    def statistics(self, footer: pq.FileMetaData) -> Any:
        return msgspec.to_builtins(self.layout.collector.of(footer), str_keys=True)

    def retyped(self, schema: pa.Schema) -> Snapshot:
        metadata = self.metadata
        evolved = from_arrow(schema, metadata.schema(), metadata.last_column_id)
        try:
            evolved.identifier_field_names()
            metadata.spec().check_compatible(evolved)
            metadata.sort_order().check_compatible(evolved)
        except (ValidationError, ValueError):
            raise NeedsAttention(
                f"the table at {metadata.location} is partitioned, sorted or keyed by a column "
                "whose type would have to change. Declare the type that it has."
            ) from None
        layout = Layout(metadata, evolved, self.layout.timed)
        return IcebergSnapshot(metadata, layout, self._catalog, self._io, self._keep_ms)

    def add_columns(self, schema: pa.Schema) -> None:
        evolved = from_arrow(schema, self.metadata.schema(), self.metadata.last_column_id)
        self._send(self._schema_updates(evolved))

    def commit(self, commit: Commit) -> None:
        metadata, now = self.metadata, time.time_ns() // 1_000_000
        updates = self._schema_updates(self.layout.iceberg)
        evolved = update.update_table_metadata(metadata, updates) if updates else metadata
        added = list(map(self._entry, commit.added))
        removed = {self._url(file.name) for file in commit.removed}
        updates += next_snapshot(evolved, self._io, now, added, removed, commit.changes_rows)
        if commit.marks:
            marks = {name: str(number) for name, number in commit.marks.items()}
            updates += (update.SetPropertiesUpdate(updates=marks),)
        if time.time_ns() // 1_000_000 - now > history.GRACE_MS // 2:
            raise Conflict("the manifests are so old that they may be taken for unused")
        self._send(updates + self._expiry(now, coming=1))

    def expire_snapshots(self, now: int) -> None:
        if updates := self._expiry(now, coming=0):
            self._send(updates)

    def _expiry(self, now: int, coming: int) -> tuple[update.TableUpdate, ...]:
        # Older REST catalogs take only one snapshot in each update.
        ids = history.expired(self.metadata, now - self._keep_ms, coming)
        return tuple(update.RemoveSnapshotsUpdate(snapshot_ids=[one]) for one in ids)

    def _schema_updates(self, schema: Schema) -> tuple[update.TableUpdate, ...]:
        if schema == self.metadata.schema():
            return ()
        number = max(one.schema_id for one in self.metadata.schemas) + 1
        numbered = schema.model_copy(update={"schema_id": number})
        return (
            update.AddSchemaUpdate.model_validate({"schema": numbered}),
            update.SetCurrentSchemaUpdate(schema_id=-1),
        )

    def _send(self, updates: tuple[update.TableUpdate, ...]) -> None:
        """Marks change only together with the main branch, so its requirement guards them too."""
        metadata, main = self.metadata, self.metadata.refs.get("main")
        requirements = (
            update.AssertTableUUID(uuid=metadata.table_uuid),
            update.AssertRefSnapshotId(ref="main", snapshot_id=main.snapshot_id if main else None),
            update.AssertCurrentSchemaId(current_schema_id=metadata.current_schema_id),
            update.AssertLastAssignedFieldId(last_assigned_field_id=metadata.last_column_id),
        )
        self._catalog.commit(metadata, requirements, updates)

    def _entry(self, file: DataFile) -> manifest.DataFile:
        spec_id = file.place[0]
        entry = manifest.DataFile.from_args(
            content=manifest.DataFileContent.DATA,
            file_path=self._url(file.name),
            file_format=manifest.FileFormat.PARQUET,
            partition=self.layout.partitioning(spec_id).record_of(file.place),
            record_count=file.rows,
            file_size_in_bytes=file.size,
            **msgspec.structs.asdict(msgspec.convert(file.statistics, Statistics, str_keys=True)),
        )
        entry.spec_id = spec_id
        return entry

    def _described(self, name: str, live: LiveFile) -> DataFile:
        """Its delete files stand for its statistics, so that it differs once it loses rows."""
        file, partitioning = live.file, self.layout.partitioning(live.file.spec_id)
        values = partitioning.values_of(file.partition)
        current = (*self.partition_columns, *self.hidden_names)
        return DataFile(
            name,
            file.file_size_in_bytes,
            file.record_count,
            {key: values[key] for key in current if key in values},
            partitioning.place_of(file.partition),
            sorted(one.file_path for one in live.deletes),
        )

    @cached_property
    def _live(self) -> dict[str, LiveFile]:
        try:
            found = live_files(self.metadata, self._io)
        except FileNotFoundError as error:
            raise Unavailable(f"a manifest of the table is missing: {error}") from None
        return {self._name(one.file.file_path): one for one in found}

    def _name(self, url: str) -> str:
        """A file that lies outside the table's directory is named by its whole URL."""
        return url.removeprefix(self._root)

    def _url(self, name: str) -> str:
        is_whole = name.startswith("/") or ":/" in name
        return name if is_whole else self._root + name
