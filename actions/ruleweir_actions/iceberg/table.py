"""The Iceberg table that a rule names."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa
from pyiceberg.partitioning import PARTITION_FIELD_ID_START, PartitionField, PartitionSpec
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.transforms import IdentityTransform, UnknownTransform

from ruleweir.action import NeedsAttention
from ruleweir.records.partitioning.spec import Part
from ruleweir.records.schema.arrays import column_of
from ruleweir.records.schema.columns import quoted
from ruleweir_actions.iceberg import history
from ruleweir_actions.iceberg.catalogs import Blueprint, Catalog, ServedCatalog
from ruleweir_actions.iceberg.file_io import Storage, url_of
from ruleweir_actions.iceberg.path_catalog import PathCatalog
from ruleweir_actions.iceberg.settings import IcebergSettings
from ruleweir_actions.iceberg.snapshot import MADE_BY, IcebergSnapshot, Layout
from ruleweir_actions.iceberg.types import from_arrow
from ruleweir_actions.parquet.ddl import literal
from ruleweir_actions.storage.action import open_filesystem
from ruleweir_actions.storage.location import Location
from ruleweir_actions.tables.files import digest
from ruleweir_actions.tables.format import Conflict

_NEW_TABLE = {
    "format-version": "2",
    "write.metadata.delete-after-commit.enabled": "true",
    history.MOST_SNAPSHOTS: "100",
    MADE_BY: "true",
}


class IcebergFormat:
    """The `TableFormat` for Iceberg."""

    def __init__(self, settings: IcebergSettings) -> None:
        self.location = Location.parse(settings.url) if settings.url else None
        self.io = Storage(lambda location: open_filesystem(location, settings))
        self._settings = settings
        self._timed = next((part for part in settings.partition_by if part.unit), None)
        self._url = url_of(self.location) if self.location else ""
        self._catalog: Catalog
        if catalog := settings.catalog:
            self._catalog = ServedCatalog(settings, self._url or None, self.io)
            server = re.sub("//[^/]*@", "//", catalog.get("uri", "")).partition("?")[0]
            which = (
                catalog.get(key, "") for key in ("name", "warehouse", "glue.id", "glue.region")
            )
            self.identity = digest(server, *which, settings.table)
        else:
            assert self.location
            self._catalog, self.identity = PathCatalog(self._url, self.io), self.location.identity
        self._sweeper = history.Sweeper(self.io, settings.keep_history)
        self._latest: IcebergSnapshot | None = None

    def load(self) -> IcebergSnapshot | None:
        if not (metadata := self._catalog.load()):
            return None
        if (last := self._latest) and last.metadata is metadata:
            return last
        is_alike = last and _form(last.metadata) == _form(metadata)
        layout = last.layout if last and is_alike else _checked_layout(metadata, self._timed)
        keep_ms = self._settings.keep_history
        latest = self._latest = IcebergSnapshot(metadata, layout, self._catalog, self.io, keep_ms)
        return latest

    def create(self, schema: pa.Schema, partition_columns: Sequence[str]) -> None:
        made = from_arrow(schema)
        ids = {field.name: field.field_id for field in made.fields}
        fields = (
            PartitionField(ids[name], number, IdentityTransform(), name)
            for number, name in enumerate(partition_columns, PARTITION_FIELD_ID_START)
        )
        self._catalog.create(Blueprint(made, PartitionSpec(*fields), dict(_NEW_TABLE)))

    def url(self, directory: str = "") -> str:
        if self._settings.catalog:
            return f"{self._settings.table}/{directory}".rstrip("/")
        assert self.location
        return self.location.url(directory and f"data/{directory}")

    def ddl(self, name: str, dialect: str) -> str:
        if self._settings.catalog:
            raise NeedsAttention(
                f"{self._settings.table} is in a catalog, so it needs no statement. Give the "
                "reader the same catalog."
            )
        url, view = literal(self._url), '"' + name.replace('"', '""') + '"'
        statements = {
            "hive": f"CREATE EXTERNAL TABLE {quoted(name)} STORED BY ICEBERG LOCATION "
            f"{json.dumps(self._url)} TBLPROPERTIES ('iceberg.catalog'='location_based_table');",
            "spark": f"CREATE TEMPORARY VIEW {quoted(name)} USING iceberg "
            f"OPTIONS (path {json.dumps(self._url)});",
            "trino": "-- Trino will not see later commits. For that, give the action a catalog.\n"
            "CALL iceberg.system.register_table(schema_name => 'default', "
            f"table_name => {literal(name.lower())}, table_location => {url});",
            "duckdb": f"CREATE VIEW {view} AS SELECT * FROM iceberg_scan({url});",
        }
        if dialect not in statements:
            raise NeedsAttention(f'"{dialect}" is not a dialect. Use {", ".join(statements)}.')
        return statements[dialect]

    def clean(self, now: int) -> None:
        if snapshot := self.load():
            with suppress(Conflict):  # A commit has come between, and expires them itself.
                snapshot.expire_snapshots(now)
        if snapshot := self.load():
            self._sweeper.sweep(snapshot.metadata, now)

    def close(self) -> None:
        self._catalog.close()
        self.io.close()


def _form(metadata: TableMetadata) -> object:
    """Return all that a table's layout, and whether we can write it, depend on."""
    asked = {k: v for k, v in metadata.properties.items() if not k.startswith("ruleweir.")}
    ids = metadata.table_uuid, metadata.current_schema_id, metadata.default_spec_id
    return ids, metadata.format_version, len(metadata.partition_specs), asked


def _checked_layout(metadata: TableMetadata, timed: Part | None) -> Layout:
    features = [
        f'the unknown transform of the partition field "{field.name}"'
        for field in metadata.spec().fields
        if isinstance(field.transform, UnknownTransform)
    ]
    if metadata.format_version > 2:
        features.append(f"format version {metadata.format_version}")
    if "encryption.key-id" in metadata.properties:
        features.append("encryption")
    if not features:
        layout = Layout(metadata, metadata.schema(), timed)
        features = [
            f'the required column "{field.name}" of the type {field.field_type}'
            for field, arrow in zip(layout.iceberg.fields, layout.arrow, strict=True)
            if field.required and column_of(arrow.type).kind == "reserved"
        ]
    if features:
        raise NeedsAttention(
            f"the table at {metadata.location} has {' and '.join(features)}, which Ruleweir cannot "
            "write. Write to a table without that."
        )
    return layout
