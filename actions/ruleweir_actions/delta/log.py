"""The calls to deltalake for one table. Only plain values go in and out."""

import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable, Schema, WriterProperties
from deltalake.exceptions import TableNotFoundError
from deltalake.transaction import AddAction, CommitProperties, RemoveAction, Transaction


class Description(NamedTuple):
    """What one version of a table says of itself."""

    version: int
    id: str
    schema: str
    partition_columns: list[str]
    properties: dict[str, str]
    writer_version: int
    features: list[str]


class Merge(NamedTuple):
    """How changes `s` meet the table `t`. The conditions are SQL."""

    same_key: str
    is_newer: str
    deletes: str
    """The column that is true for a change that deletes its key."""
    codec: Any
    level: int | None


class DeltaLog:
    """One handle on a table. It moves only forward, and serves one call at a time."""

    def __init__(self, url: str, options: dict[str, str]) -> None:
        self._url, self._options = url, options
        self._lock = threading.RLock()
        self._table: DeltaTable | None = None

    def describe(self, anew: bool) -> Description | None:
        with self._lock:
            table, self._table = self._table, None
            try:
                if table and not anew:
                    table.update_incremental()
                else:
                    table = DeltaTable(self._url, storage_options=self._options)
            except TableNotFoundError:
                return None
            self._table, about, protocol = table, table.metadata(), table.protocol()
            return Description(
                table.version(),
                str(about.id),
                table.schema().to_json(),
                about.partition_columns,
                about.configuration,
                protocol.min_writer_version,
                protocol.writer_features or [],
            )

    def create(self, schema: str, partition_columns: list[str], properties: dict[str, str]) -> None:
        DeltaTable.create(
            self._url,
            Schema.from_json(schema),
            "ignore",
            partition_columns or None,
            configuration=properties,
            storage_options=self._options,
            commit_properties=CommitProperties(max_commit_retries=0),
            raise_if_key_not_exists=False,
        )

    def mark(self, version: int, name: str) -> int | None:
        with self._lock:
            return self._at(version).transaction_version(name)

    def files(self, version: int) -> list[tuple[str, int, int, dict[str, str | None]]]:
        with self._lock:
            added = pa.table(self._at(version).get_add_actions()).sort_by("modification_time")
        values: list[Any] = [{}] * len(added)
        if "partition" in added.column_names:
            texts = pa.struct((one.name, pa.string()) for one in added["partition"].type)
            values = added["partition"].cast(texts).to_pylist()
        names = map(unquote, added["path"].to_pylist())
        sizes, rows = added["size_bytes"].to_pylist(), added["num_records"].fill_null(0).to_pylist()
        return list(zip(names, sizes, rows, values, strict=True))

    def add_columns(self, version: int, schema: str) -> None:
        with self._lock:
            self._at(version).alter.add_columns(Schema.from_json(schema).fields)

    def commit(
        self,
        version: int,
        added: Sequence[tuple[str, int, dict[str, str | None], str]],
        removed: Sequence[tuple[str, int, dict[str, str | None]]],
        marks: Mapping[str, int],
        changes_rows: bool,
        schema: str | None,
    ) -> None:
        """With a schema, the added files replace all others."""
        now = time.time_ns() // 1_000_000
        actions: list[AddAction | RemoveAction] = [
            AddAction(name, size, values, now, changes_rows, statistics)
            for name, size, values, statistics in added
        ]
        if not schema:
            actions += [RemoveAction(n, changes_rows, now, size, v) for n, size, v in removed]
        with self._lock:
            table = self._at(version)
            table.create_write_transaction(
                actions,
                "overwrite" if schema else "append",
                Schema.from_json(schema) if schema else table.schema(),
                table.metadata().partition_columns,
                commit_properties=_marking(marks),
            )

    def merge(self, version: int, changes: pa.Table, how: Merge, marks: Mapping[str, int]) -> None:
        """Apply one change to each key. If none has an effect, nothing is committed."""
        newer, deletes = how.is_newer or "true", f"s.{how.deletes}"
        with self._lock:
            merger = self._at(version).merge(
                changes,
                how.same_key,
                "s",
                "t",
                writer_properties=WriterProperties(
                    compression=how.codec, compression_level=how.level
                ),
                streamed_exec=False,  # So that the changes' range of keys rules out files.
                commit_properties=_marking(marks),
            )
            if pc.any(changes[how.deletes]).as_py():
                merger = merger.when_matched_delete(f"{deletes} AND ({newer})")
            merger = merger.when_matched_update_all(f"NOT {deletes} AND ({newer})")
            merger.when_not_matched_insert_all(f"NOT {deletes}").execute()

    def clean(self, hours: int | None) -> None:
        """Delete the files that commits removed so long ago. It never looks for orphans."""
        table = DeltaTable(self._url, storage_options=self._options)
        table.vacuum(hours, dry_run=False, enforce_retention_duration=False, full=False)

    def _at(self, version: int) -> DeltaTable:
        if self._table and self._table.version() == version:
            return self._table
        return DeltaTable(self._url, version, self._options)


def _marking(marks: Mapping[str, int]) -> CommitProperties:
    return CommitProperties(app_transactions=[Transaction(*mark) for mark in marks.items()])
