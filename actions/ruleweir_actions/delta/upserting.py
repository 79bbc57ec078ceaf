"""Committing an upsert: the latest change to each key is merged into the table."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from ruleweir.action import Context
from ruleweir.records.schema.arrays import conform, timestamps_from_text
from ruleweir.records.schema.columns import quoted
from ruleweir_actions.delta.changes import DELETES, POSITION, schema_of_changes, spelt
from ruleweir_actions.delta.deleted_keys import DeletedKeys
from ruleweir_actions.delta.log import Merge
from ruleweir_actions.delta.settings import DeltaSettings
from ruleweir_actions.delta.table import DeltaSnapshot
from ruleweir_actions.tables.commits import TablePlan, despite_conflicts, existing
from ruleweir_actions.tables.committing import Committer
from ruleweir_actions.tables.files import discard
from ruleweir_actions.tables.format import Commit, DataFile, TableFormat

_GUARD = "ruleweir.upserts"
"""Every upsert sets this mark, so two that did not see each other's deletes cannot both commit."""
_LEVELS = {"GZIP": 1, "BROTLI": 4, "ZSTD": 1}
_RANK = "_ruleweir_rank"


class Upserter:
    """Applies the prepared changes of one action."""

    def __init__(self, settings: DeltaSettings, table: TableFormat, committer: Committer) -> None:
        self._settings, self._table, self._committer = settings, table, committer
        self._deleted = DeletedKeys(settings.keep_deletes)

    def commit(self, context: Context, plan: TablePlan) -> list[DataFile]:
        """Return a file of each partition that may have changed."""

        def attempt() -> list[DataFile]:
            if not isinstance(snapshot := self._committer.due(context, plan), DeltaSnapshot):
                return plan.files
            self._merge(context, snapshot, plan)
            if not self._settings.partition_by:
                return plan.files
            # A row that moves or is deleted changes a partition that the batch does not name.
            old = {file.name: file for file in snapshot.files()}
            new = {file.name: file for file in existing(self._table).files()}
            return [(old | new)[name] for name in old.keys() ^ new.keys()]

        with context.state.lock(f"upserts:{self._table.identity}", context.cancelled):
            changed = despite_conflicts(context, attempt)
        discard(existing(self._table), [file.name for file in plan.files])
        return changed

    def _merge(self, context: Context, snapshot: DeltaSnapshot, plan: TablePlan) -> None:
        settings, schema = self._settings, schema_of_changes(snapshot)
        key, versions = spelt(settings.key, schema), spelt([settings.newer_by], schema)
        tables = [conform(table, schema) for file in plan.files for table in snapshot.read(file)]
        changes, is_newer = pa.concat_tables(tables), ""
        if settings.newer_by:
            identity = changes.select([*key, *versions]).schema
            if len(deleted := self._deleted.load(snapshot, identity, context.clock())):
                keys = changes.select(key)
                # With no position, these count as earlier than every change in the batch.
                earlier = conform(deleted.join(keys, key, join_type="left semi"), schema)
                changes = pa.concat_tables([earlier, changes])
            ranks, is_newer = _comparable(changes[versions[0]], quoted(versions[0]))
            changes = _latest(changes, key, ranks)
            if len(deletes := changes.filter(changes[DELETES]).select(identity.names)):
                self._deleted.add(context, snapshot, deletes)  # First, so a crash forgets none.
        else:
            changes = _latest(changes, key, changes[POSITION])
        marks = {plan.ticket.mark: plan.ticket.number, _GUARD: snapshot.about.version}
        if len(changes):
            same_key = " AND ".join(f"t.{name} = s.{name}" for name in map(quoted, key))
            codec = settings.compression_codec.replace("LZ4", "LZ4_RAW")
            level = (settings.compression_level or _LEVELS[codec]) if codec in _LEVELS else None
            how = Merge(same_key, is_newer, DELETES, codec, level)
            snapshot.log.call("merge", snapshot.about.version, changes, how, marks)
        if not plan.ticket.is_committed(existing(self._table)):
            snapshot.commit(Commit(marks=marks))


def _latest(changes: pa.Table, key: list[str], ranks: pa.ChunkedArray) -> pa.Table:
    """Return the change with the highest rank for each key, unless an earlier delete has it."""
    positions = changes[POSITION].fill_null(-1)
    order = pc.sort_indices(
        pa.table({_RANK: ranks, POSITION: positions}),
        [(_RANK, "ascending"), (POSITION, "ascending")],
    )
    ranked = changes.select(key).take(order).append_column(_RANK, pa.arange(0, len(order)))
    last = ranked.group_by(key).aggregate([(_RANK, "max")])[f"{_RANK}_max"]
    winners = changes.take(order.take(last))
    return winners.filter(winners[POSITION].is_valid()).drop_columns(POSITION)


def _comparable(values: pa.ChunkedArray, column: str) -> tuple[pa.ChunkedArray, str]:
    """Return the values in a form that sorts, and the SQL which says that a change is no older.

    Integers and times that are sent as text compare by their meaning, so "10" is newer than "9".
    """
    stored, sent = f"t.{column}", f"s.{column}"
    no_older = f"{stored} <= {sent}"
    if pa.types.is_string(values.type):
        with suppress(pa.ArrowInvalid):
            if pc.all(pc.match_substring_regex(values, "^[0-9]{1,40}$")).as_py():
                values = pc.ascii_lpad(values, 40, "0")
                no_older = f"lpad({stored}, 40, '0') <= lpad({sent}, 40, '0')"
            else:
                values = timestamps_from_text(values.combine_chunks())
                no_older = f"to_timestamp_micros({stored}) <= to_timestamp_micros({sent})"
    return values, f"{stored} IS NULL OR {no_older}"
