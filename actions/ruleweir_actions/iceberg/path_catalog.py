"""A table that needs no server: its versions are files, as in Iceberg's Hadoop catalog.

A commit creates `metadata/v<N>.metadata.json`, which only one writer can do. The version hint
tells readers where to begin, and may lag.
"""

import os
import re
import threading
from contextlib import suppress
from typing import NamedTuple

from pyiceberg.exceptions import ValidationError
from pyiceberg.table.metadata import TableMetadata, TableMetadataUtil, new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.table.update import TableRequirement, TableUpdate, update_table_metadata

from ruleweir.action import NeedsAttention, Unavailable
from ruleweir_actions.iceberg.catalogs import Blueprint
from ruleweir_actions.iceberg.file_io import Storage, location_of
from ruleweir_actions.tables.format import Conflict

_VERSION = re.compile(r"v(\d+)\.metadata\.json")


class _Version(NamedTuple):
    number: int
    text: bytes
    metadata: TableMetadata


class PathCatalog:
    """The `Catalog` of the table at one URL."""

    def __init__(self, url: str, storage: Storage) -> None:
        self._url = url
        self._storage = storage
        self._hint = f"{url}/metadata/version-hint.text"
        self._known: _Version | None = None
        self._lock = threading.Lock()

    def load(self) -> TableMetadata | None:
        with self._lock:
            hinted = self._hinted()
            self._known = self._latest(max(hinted, self._known.number if self._known else 0))
            if self._known and self._known.number > hinted:
                # A writer may have died just after its commit. One who may only read leaves it.
                with suppress(NeedsAttention):
                    self._point_to(self._known.number)
            return self._known.metadata if self._known else None

    def create(self, blueprint: Blueprint) -> None:
        schema, spec, properties = blueprint
        metadata = new_table_metadata(schema, spec, UNSORTED_SORT_ORDER, self._url, properties)
        with self._lock, suppress(Conflict):
            self._point_to(self._put(1, metadata).number)

    def commit(
        self,
        base: TableMetadata,
        requirements: tuple[TableRequirement, ...],
        updates: tuple[TableUpdate, ...],
    ) -> None:
        """Any commit since `base` is a conflict, which covers all the requirements."""
        with self._lock:
            if not (before := self._known) or before.metadata is not base:
                raise Conflict("the table has changed")
            earlier = self._file(before.number)
            metadata = update_table_metadata(base, updates, metadata_location=earlier)
            after = self._put(before.number + 1, metadata)
            # After a long pause, the name may have been free only because old versions are
            # deleted. They go oldest first, so it was never taken if the one before is still there.
            if not self._storage.holds(earlier, before.text):
                self._known = None
                raise Unavailable(f"{self._url} has moved on by many versions during a commit")
            self._known = after
            self._point_to(after.number)
        if base.properties.get("write.metadata.delete-after-commit.enabled") == "true":
            kept = {entry.metadata_file for entry in metadata.metadata_log}
            for entry in base.metadata_log:
                if entry.metadata_file not in kept:
                    self._delete_through(entry.metadata_file)

    def close(self) -> None:
        pass

    def _latest(self, number: int) -> _Version | None:
        """Return the last version, looking from this number on."""
        while True:
            number = self._last_from(number)
            with suppress(FileNotFoundError):
                text = self._storage.read(self._file(number))
                if self._known and self._known.text == text:
                    return self._known
                return _Version(number, text, self._parsed(number, text))
            if not (number := self._newest_listed()):
                return None

    def _parsed(self, number: int, text: bytes) -> TableMetadata:
        try:
            metadata = TableMetadataUtil.parse_raw(text.decode())
        except (ValueError, ValidationError) as error:
            reason = " ".join(str(error).split())[:200]
            raise NeedsAttention(f"{self._file(number)} cannot be read: {reason}") from None
        paths = {os.path.realpath(location_of(url).path) for url in (metadata.location, self._url)}
        if len(paths) > 1:
            raise NeedsAttention(
                f"the table at {self._url} was copied or moved from {metadata.location}, where its "
                "metadata still points. Write to that one, or to a new table."
            )
        return metadata

    def _last_from(self, number: int) -> int:
        while self._storage.exists(self._file(number + 1)):
            number += 1
        return number

    def _put(self, number: int, metadata: TableMetadata) -> _Version:
        text = metadata.model_dump_json().encode()
        if not self._storage.create(self._file(number), text):
            raise Conflict(f"another writer has committed version {number} of {self._url}")
        return _Version(number, text, metadata)

    def _point_to(self, number: int) -> None:
        """Write the hint, and again if that may have replaced a faster writer's."""
        self._storage.overwrite(self._hint, str(number).encode())
        if (last := self._last_from(number)) > number:
            self._storage.overwrite(self._hint, str(last).encode())

    def _delete_through(self, url: str) -> None:
        """Delete a version, after any older ones that a crash or a slower writer has left."""
        if found := _VERSION.fullmatch(url.rpartition("/")[2]):
            first = last = int(found[1])
            while self._storage.exists(self._file(first - 1)):
                first -= 1
            for number in range(first, last + 1):
                self._storage.delete(self._file(number))

    def _hinted(self) -> int:
        with suppress(FileNotFoundError, ValueError):
            return int(self._storage.read(self._hint))
        return 0

    def _newest_listed(self) -> int:
        names = [url.rpartition("/")[2] for url in self._storage.listed(f"{self._url}/metadata")]
        versions = [name for name in names if name.endswith((".metadata.json", ".json.gz"))]
        if not all(map(_VERSION.fullmatch, versions)):
            raise NeedsAttention(
                f"the table at {self._url} belongs to a catalog, or compresses its metadata, so "
                'its readers would miss a commit by path. Give its "catalog" and "table".'
            )
        return max((int(name[1:].partition(".")[0]) for name in versions), default=0)

    def _file(self, number: int) -> str:
        return f"{self._url}/metadata/v{number}.metadata.json"
