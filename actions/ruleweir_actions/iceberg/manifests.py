"""Writing the manifests of one snapshot, and keeping their number small."""

import re
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from pyiceberg.io import FileIO
from pyiceberg.manifest import (
    DataFile,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    write_manifest,
    write_manifest_list,
)
from pyiceberg.table.locations import load_location_provider
from pyiceberg.table.metadata import TableMetadata

Role = Literal["list", "files", "removed"]
_OWN_NAME = re.compile(r"ruleweir-(\d+)-[0-9a-f]+-(list|files|removed)\.avro")
_MERGED_AT_ONCE = 10
_FULL = 1000
"""A manifest with this many files is merged no further."""


class OwnName(NamedTuple):
    """What the name of a manifest or a manifest list says, if we wrote it."""

    written_ms: int
    role: str

    @classmethod
    def of(cls, url: str) -> "OwnName | None":
        found = _OWN_NAME.fullmatch(url.rpartition("/")[2])
        return cls(int(found[1]), found[2]) if found else None


def metadata_directory(metadata: TableMetadata) -> str:
    provider = load_location_provider(metadata.location, metadata.properties)
    return provider.new_metadata_location("").rstrip("/")


class ManifestWriter:
    """Writes the manifests and the manifest list of a snapshot that is not yet committed."""

    def __init__(self, metadata: TableMetadata, io: FileIO, snapshot_id: int, now: int) -> None:
        self._metadata = metadata
        self._io = io
        self._snapshot_id = snapshot_id
        self._stem = f"{metadata_directory(metadata)}/ruleweir-{now}"

    def adding(self, files: Sequence[DataFile]) -> list[ManifestFile]:
        by_spec = defaultdict(list)
        for file in files:
            by_spec[file.spec_id].append(
                ManifestEntry.from_args(
                    status=ManifestEntryStatus.ADDED, snapshot_id=self._snapshot_id, data_file=file
                )
            )
        return [self._write("files", spec, entries) for spec, entries in by_spec.items()]

    def removing(
        self, manifests: Iterable[ManifestFile], urls: Collection[str]
    ) -> tuple[list[ManifestFile], list[DataFile]]:
        """The manifests once those data files are removed, and the files that were found."""
        kept: list[ManifestFile] = []
        removed: dict[int, list[ManifestEntry]] = defaultdict(list)
        for manifest in manifests:
            is_data = manifest.content == ManifestContent.DATA
            entries = manifest.fetch_manifest_entry(self._io) if urls and is_data else []
            if not (going := [one for one in entries if one.data_file.file_path in urls]):
                kept.append(manifest)
                continue
            spec = manifest.partition_spec_id
            removed[spec] += (self._restated(one, ManifestEntryStatus.DELETED) for one in going)
            if staying := [one for one in entries if one.data_file.file_path not in urls]:
                kept.append(self._write("files", spec, map(self._restated, staying)))
        kept += (self._write("removed", spec, entries) for spec, entries in removed.items())
        return kept, [entry.data_file for entries in removed.values() for entry in entries]

    def merged(self, manifests: Sequence[ManifestFile]) -> list[ManifestFile]:
        """Ten manifests of a like size become one, so a file's entry is rewritten three times.

        pyiceberg's own merge rewrites every entry each time, which slows as the table grows.
        """
        alike: dict[tuple[int, int], list[ManifestFile]] = defaultdict(list)
        for one in manifests:
            files = (one.added_files_count or 0) + (one.existing_files_count or 0)
            if one.content == ManifestContent.DATA and 0 < files < _FULL:
                alike[one.partition_spec_id, len(str(files))].append(one)
        result = list(manifests)
        for (spec, _), group in alike.items():
            if len(group) >= _MERGED_AT_ONCE:
                group = group[:_FULL]
                merged = self._write("files", spec, self._entries_of(group))
                gone = set(group)
                result = [merged, *(one for one in result if one not in gone)]
        return result

    def listing(self, manifests: list[ManifestFile], parent_id: int | None, sequence: int) -> str:
        """Write the manifest list, and give its URL."""
        url = self._new_url("list")
        with write_manifest_list(
            self._metadata.format_version,
            self._io.new_output(url),
            self._snapshot_id,
            parent_id,
            sequence,
            "deflate",
        ) as writer:
            writer.add_manifests(manifests)
        return url

    def _entries_of(self, manifests: Iterable[ManifestFile]) -> Iterator[ManifestEntry]:
        for manifest in manifests:
            yield from map(self._restated, manifest.fetch_manifest_entry(self._io))

    def _restated(
        self, entry: ManifestEntry, status: ManifestEntryStatus = ManifestEntryStatus.EXISTING
    ) -> ManifestEntry:
        """It keeps its sequence numbers, which decide what delete files apply to it."""
        is_removed = status == ManifestEntryStatus.DELETED
        return ManifestEntry.from_args(
            status=status,
            snapshot_id=self._snapshot_id if is_removed else entry.snapshot_id,
            sequence_number=entry.sequence_number,
            file_sequence_number=entry.file_sequence_number,
            data_file=entry.data_file,
        )

    def _write(self, role: Role, spec_id: int, entries: Iterable[ManifestEntry]) -> ManifestFile:
        metadata = self._metadata
        with write_manifest(
            metadata.format_version,
            metadata.specs()[spec_id],
            metadata.schema(),
            self._io.new_output(self._new_url(role)),
            self._snapshot_id,
            "deflate",
        ) as writer:
            for entry in entries:
                writer.add_entry(entry)
        return writer.to_manifest_file()

    def _new_url(self, role: Role) -> str:
        return f"{self._stem}-{secrets.token_hex(8)}-{role}.avro"
