"""A Delta table as a `TableFormat`."""

import json
import threading
from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import Schema

from ruleweir.action import NeedsAttention
from ruleweir.records.schema.columns import quoted
from ruleweir_actions.delta.connection import Connection
from ruleweir_actions.delta.features import unwritable_features
from ruleweir_actions.delta.log import Description
from ruleweir_actions.delta.settings import DeltaSettings
from ruleweir_actions.delta.statistics import statistics_of
from ruleweir_actions.storage.action import open_filesystem
from ruleweir_actions.storage.filesystem import FileSystem
from ruleweir_actions.storage.location import Location
from ruleweir_actions.tables.files import read_by_name
from ruleweir_actions.tables.format import Commit, Conflict, DataFile, PartitionValues

_OURS, _KEPT_HOURS = "ruleweir.created", "ruleweir.keptHours"
_TOMBSTONES = "delta.deletedFileRetentionDuration"


class DeltaSnapshot:
    """One version of a Delta table."""

    data_directory = ""

    def __init__(self, log: Connection, storage: FileSystem, about: Description) -> None:
        self.log, self.storage, self.location, self.about = log, storage, log.location, about
        self.id, self.is_ours = about.id, _OURS in about.properties
        self.partition_columns: Sequence[str] = about.partition_columns
        self.schema = pa.schema(Schema.from_json(about.schema).to_arrow())
        self._paths = dict(_paths(pa.struct(self.schema), ()))

    def at(self, about: Description) -> "DeltaSnapshot":
        """Return another version. Most differ in nothing but their number."""
        if about[1:] != self.about[1:]:
            return DeltaSnapshot(self.log, self.storage, about)
        later = copy(self)
        later.about = about
        return later

    def mark(self, name: str) -> int | None:
        number: int | None = self.log.call("mark", self.about.version, name)
        return number

    def files(self) -> list[DataFile]:
        return [DataFile(*one) for one in self.log.call("files", self.about.version)]

    def read(self, file: DataFile, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        return read_by_name(self, file, columns)

    def split(
        self, values: PartitionValues, tables: Iterator[pa.Table]
    ) -> Iterator[tuple[Any, Iterator[pa.Table]]]:
        yield None, (table.drop_columns(list(values)) for table in tables) if values else tables

    def statistics(self, footer: pq.FileMetaData) -> str:
        return statistics_of(footer, self._paths)

    def retyped(self, schema: pa.Schema) -> "DeltaSnapshot":
        return self.at(self.about._replace(schema=Schema.from_arrow(schema).to_json()))

    def add_columns(self, schema: pa.Schema) -> None:
        changed = [one for one in schema if one not in list(self.schema)]
        text = Schema.from_arrow(pa.schema(changed)).to_json()
        self.log.call("add_columns", self.about.version, text)

    def commit(self, commit: Commit) -> None:
        added = [(one.name, one.size, self._spelt(one), one.statistics) for one in commit.added]
        removed = [(one.name, one.size, self._spelt(one)) for one in commit.removed]
        schema = self.about.schema if commit.retypes else None
        marks, version = dict(commit.marks), self.about.version
        self.log.call("commit", version, added, removed, marks, commit.changes_rows, schema)

    def _spelt(self, file: DataFile) -> PartitionValues:
        """Delta's log writes a time with no zone."""
        return {
            name: text.removesuffix("Z")
            if text and pa.types.is_timestamp(self.schema.field(name).type)
            else text
            for name, text in file.values.items()
        }


class DeltaFormat:
    """The Delta table at one URL."""

    def __init__(self, settings: DeltaSettings) -> None:
        self.location = Location.parse(settings.url)
        self.identity = self.location.identity
        self.storage = open_filesystem(self.location, settings)
        self._settings = settings
        self._log = Connection(self.location, settings)
        self._lock = threading.Lock()
        self._last: DeltaSnapshot | None = None
        self._stamp: object = None

    def load(self) -> DeltaSnapshot | None:
        with self._lock:
            last = self._last
            # The table may have been dropped and made again, and have reached the same version.
            if not (last and self._stamp and self._stamp == self._stamp_of(last.about.version)):
                exists = self.storage.size("_delta_log") is not None
                about = self._log.call("describe", True) if exists else None
            elif self.storage.size(_entry(last.about.version + 1)) is None:
                return last
            else:
                about = self._log.call("describe", False)
            stamp = about and self._stamp_of(about.version)
            if about and not (last and about[1:] == last.about[1:]):
                self._check(about)
            if about is None:
                self._last = None
            else:
                self._last = (
                    last.at(about) if last else DeltaSnapshot(self._log, self.storage, about)
                )
            self._stamp = stamp
            return self._last

    def create(self, schema: pa.Schema, partition_columns: Sequence[str]) -> None:
        hours = -(-self._settings.keep_history // 3_600_000)
        properties = {
            _OURS: "true",
            _KEPT_HOURS: str(hours),
            _TOMBSTONES: _tombstone_interval(hours),
            "delta.logRetentionDuration": f"interval {hours} hours",
        }
        text = Schema.from_arrow(schema).to_json()
        try:
            self._log.call("create", text, list(partition_columns), properties)
        except (Conflict, NeedsAttention):
            if not self.load():
                raise

    def url(self, directory: str = "") -> str:
        return self.location.url(directory)

    def ddl(self, name: str, dialect: str) -> str:
        url = self.url() if self.location.scheme != "file" else f"file://{self.url()}"
        if dialect == "spark":
            return f"CREATE TABLE {quoted(name)} USING DELTA LOCATION {json.dumps(url)};"
        if dialect == "trino":
            return (
                "CALL delta.system.register_table(schema_name => 'default', "
                f"table_name => {_text(name.lower())}, table_location => {_text(url)});"
            )
        if dialect == "duckdb":
            view = '"' + name.replace('"', '""') + '"'
            return f"CREATE VIEW {view} AS SELECT * FROM delta_scan({_text(url)});"
        raise NeedsAttention("Hive cannot read a Delta table. Choose spark, trino or duckdb.")

    def clean(self, now: int) -> None:
        """Another engine's table is left to its owner, whose readers may need older versions."""
        if (snapshot := self.load()) and snapshot.is_ours:
            properties = snapshot.about.properties
            hours = int(properties.get(_KEPT_HOURS, 0))
            # If someone has set another time on the table since, that one holds.
            is_unchanged = properties.get(_TOMBSTONES) == _tombstone_interval(hours)
            self._log.call("clean", hours if is_unchanged else None)

    def close(self) -> None:
        self._log.close()
        self.storage.close()

    def _stamp_of(self, version: int) -> object:
        """Return what tells one commit's file from another of that name. None if it is gone."""
        name = _entry(version)
        return self.storage.attributes(name) or self.storage.size(name)

    def _check(self, about: Description) -> None:
        if features := unwritable_features(about, self._settings.mode in ("replace", "upsert")):
            raise NeedsAttention(
                f"{self.url()} uses {' and '.join(features)}, which Ruleweir cannot write. Drop "
                "that from the table, or write to another table."
            )


def _entry(version: int) -> str:
    return f"_delta_log/{version:020}.json"


def _tombstone_interval(hours: int) -> str:
    """A checkpoint forgets a removed file after this, so it must leave time to delete the file."""
    return f"interval {hours + 7 * 24} hours"


def _text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def _paths(kind: pa.DataType, steps: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
    if pa.types.is_struct(kind):
        for field in kind:
            yield from _paths(field.type, (*steps, field.name))
    elif not pa.types.is_nested(kind) and not any("." in step for step in steps):
        yield ".".join(steps), steps
