"""Building the snapshot that adds and removes data files.

pyiceberg's transactions are not used. They repeat a commit after a conflict, without a look at
whether the other writer has just committed the same batch.
"""

from collections.abc import Collection, Sequence

from pyiceberg.io import FileIO
from pyiceberg.manifest import DataFile, read_manifest_list
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import MAIN_BRANCH, SnapshotRefType
from pyiceberg.table.snapshots import (
    Operation,
    Snapshot,
    SnapshotSummaryCollector,
    Summary,
    update_snapshot_summaries,
)
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate, TableUpdate

from ruleweir_actions.iceberg.manifests import ManifestWriter
from ruleweir_actions.tables.format import Conflict


def next_snapshot(
    metadata: TableMetadata,
    io: FileIO,
    now: int,
    added: Sequence[DataFile],
    removed: Collection[str],
    changes_rows: bool,
) -> tuple[TableUpdate, ...]:
    """Write its manifests, and return the updates that make it the current snapshot."""
    parent, snapshot_id = metadata.current_snapshot(), metadata.new_snapshot_id()
    writer = ManifestWriter(metadata, io, snapshot_id, now)
    before = read_manifest_list(io.new_input(parent.manifest_list)) if parent else ()
    kept, found = writer.removing(
        (one for one in before if one.has_added_files() or one.has_existing_files()), removed
    )
    if len({file.file_path for file in found}) < len(removed):
        raise Conflict("another writer has removed some of the same files")
    manifests = writer.adding(added) + (kept if removed else writer.merged(kept))
    parent_id, sequence = parent.snapshot_id if parent else None, metadata.next_sequence_number()
    snapshot = {
        "snapshot-id": snapshot_id,
        "parent-snapshot-id": parent_id,
        "sequence-number": sequence,
        # Iceberg refuses a history that goes back in time, which another node's clock could cause.
        "timestamp-ms": max(now, metadata.last_updated_ms + 1),
        "manifest-list": writer.listing(manifests, parent_id, sequence),
        "summary": _summary(metadata, added, found, changes_rows),
        "schema-id": metadata.current_schema_id,
    }
    main = metadata.refs.get(MAIN_BRANCH)
    branch = main.model_dump() if main else {"type": SnapshotRefType.BRANCH}
    return (
        AddSnapshotUpdate(snapshot=Snapshot.model_validate(snapshot)),
        SetSnapshotRefUpdate.model_validate(
            branch | {"ref-name": MAIN_BRANCH, "snapshot-id": snapshot_id}
        ),
    )


def _summary(
    metadata: TableMetadata,
    added: Sequence[DataFile],
    removed: Sequence[DataFile],
    changes_rows: bool,
) -> Summary:
    counts, schema, specs = SnapshotSummaryCollector(), metadata.schema(), metadata.specs()
    for file in added:
        counts.add_file(file, schema, specs[file.spec_id])
    for file in removed:
        counts.remove_file(file, schema, specs[file.spec_id])
    before = parent.summary if (parent := metadata.current_snapshot()) else None
    totals = update_snapshot_summaries(Summary(Operation.APPEND, **counts.build()), before)
    if not removed:
        return totals
    changing = Operation.OVERWRITE if added else Operation.DELETE
    return Summary(changing if changes_rows else Operation.REPLACE, **totals.additional_properties)
