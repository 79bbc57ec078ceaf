"""Which snapshots a table keeps, and deleting the files that only the others needed."""

from collections.abc import Iterator
from contextlib import suppress

from pyiceberg.manifest import ManifestFile, read_manifest_list
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Snapshot

from ruleweir_actions.iceberg.file_io import Storage
from ruleweir_actions.iceberg.manifests import OwnName, metadata_directory
from ruleweir_actions.storage.checking import DRAFT_PREFIX

MOST_SNAPSHOTS = "ruleweir.max-snapshots"
"""The table property that lets us expire snapshots. Every commit rewrites the list of them."""
GRACE_MS = 3_000_000


def expired(metadata: TableMetadata, before: int, coming: int) -> list[int]:
    """Return the snapshots that are too many or too old, and that no tag or other branch needs.

    It leaves room for `coming` new ones. The history never gets a gap: Iceberg's Java library would
    take the snapshots before one for rolled back, and delete the files that they added.
    """
    most = metadata.properties.get(MOST_SNAPSHOTS, "")
    if not (most.isdecimal() and _may_delete(metadata)):
        return []
    by_id = {one.snapshot_id: one for one in metadata.snapshots}

    def ancestors(at: int | None) -> Iterator[Snapshot]:
        while at in by_id:
            yield by_id[at]
            at = by_id[at].parent_snapshot_id

    main, count = list(ancestors(metadata.current_snapshot_id)), 1
    # A snapshot's time runs from when the next one took its place.
    while count < min(int(most) - coming, len(main)) and main[count - 1].timestamp_ms >= before:
        count += 1
    going = {one.snapshot_id for one in main[count:]}
    going |= {one.snapshot_id for one in metadata.snapshots if one.timestamp_ms < before}
    going -= {one.snapshot_id for one in main[:count]}
    for name, ref in metadata.refs.items():
        going.discard(ref.snapshot_id)
        if name != "main" and ref.snapshot_ref_type == "branch":
            going -= {one.snapshot_id for one in ancestors(ref.snapshot_id)}
    return sorted(going)


class Sweeper:
    """Deletes our manifests that no snapshot uses, and the data files that we removed long ago.

    It knows our manifests by their names, so nothing of another writer's is taken for an orphan.
    """

    def __init__(self, storage: Storage, keep_ms: int) -> None:
        self._storage, self._keep_ms = storage, keep_ms
        self._unused_since: dict[str, int] = {}

    def sweep(self, metadata: TableMetadata, now: int) -> None:
        """A manifest goes once it has been seen unused for `GRACE_MS`, or is past the history."""
        if not _may_delete(metadata):
            return
        storage = self._storage
        manifests = {
            manifest
            for snapshot in metadata.snapshots
            for manifest in read_manifest_list(storage.new_input(snapshot.manifest_list))
        }
        # Another engine may spell the same file's URL in another way.
        used = {_base_name(one.manifest_list) for one in metadata.snapshots}
        used |= {_base_name(one.manifest_path) for one in manifests}
        listed = storage.listed(metadata_directory(metadata))
        ours = {url: name for url in listed if (name := OwnName.of(url))}
        drafts = [url for url in listed if _base_name(url).startswith(DRAFT_PREFIX)]
        unused = [url for url in (*ours, *drafts) if _base_name(url) not in used]
        since = self._unused_since = {url: self._unused_since.get(url, now) for url in unused}
        for url in drafts:  # A crash has left these, on their way to being a version or the hint.
            if since[url] <= now - GRACE_MS:
                storage.delete(url)
        removals = []
        for url, name in ours.items():
            is_past = name.written_ms < now - max(self._keep_ms, GRACE_MS)
            if name.role == "removed":
                removals += [url] * is_past
            elif url in since and (is_past or since[url] <= now - GRACE_MS):
                storage.delete(url)
        if removals:
            entries = (entry for one in manifests for entry in one.fetch_manifest_entry(storage))
            live = {_base_name(entry.data_file.file_path) for entry in entries}
            for url in removals:
                if self._delete_removed(url, live, metadata.location) and url in since:
                    storage.delete(url)

    def _delete_removed(self, url: str, live: set[str], table: str) -> bool:
        """Delete the files that a manifest lists as removed. False if a snapshot still has one."""
        manifest = ManifestFile.from_args(manifest_path=url, partition_spec_id=0, sequence_number=0)
        files = []
        with suppress(FileNotFoundError, EOFError):  # A crash may have cut it short, uncommitted.
            entries = manifest.fetch_manifest_entry(self._storage, discard_deleted=False)
            files = [entry.data_file.file_path for entry in entries]
        dead = [file for file in files if _base_name(file) not in live]
        for file in dead:
            # A file elsewhere was only registered with the table, and is still its owner's.
            if file.startswith(f"{table.rstrip('/')}/"):
                self._storage.delete(file)
        return len(dead) == len(files)


def _base_name(url: str) -> str:
    return url.rpartition("/")[2]


def _may_delete(metadata: TableMetadata) -> bool:
    return metadata.properties.get("gc.enabled", "true").lower() != "false"
