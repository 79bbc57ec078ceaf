"""A table as a dataset: its columns and rows for people, and its upkeep."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ruleweir.action import ColumnInfo, Contents, Context, NeedsAttention, PartitionRows, StoredFile
from ruleweir.language.wording import plural
from ruleweir.records.schema import arrays
from ruleweir.records.schema.columns import RESCUED, Column, Schema
from ruleweir.records.schema.declared import declare
from ruleweir.records.schema.refitting import refit
from ruleweir.records.schema.rescued import now_fits, rescued_values, steps_of
from ruleweir_actions.parquet.describing import rescued_counts
from ruleweir_actions.parquet.schema_notices import clear_rescued, report_waiting
from ruleweir_actions.storage.filesystem import Entry
from ruleweir_actions.storage.listing import detailed
from ruleweir_actions.tables.commits import despite_conflicts, existing
from ruleweir_actions.tables.files import rows_of
from ruleweir_actions.tables.format import Commit, DataFile, Snapshot, TableFormat
from ruleweir_actions.tables.partitions import directory_of, files_in
from ruleweir_actions.tables.rewriting import Progress, Rewrite
from ruleweir_actions.tables.schema import MADE_FROM, columns_of, escaped, joined, types_of
from ruleweir_actions.tables.settings import TableSettings
from ruleweir_actions.tables.writing import BatchWriter


@dataclass(frozen=True)
class TableDataset:
    """Each change that this makes is one commit."""

    settings: TableSettings
    table: TableFormat
    writer: BatchWriter
    context: Context

    def columns(self) -> list[ColumnInfo]:
        snapshot = existing(self.table)
        return [
            ColumnInfo(path, _type_text(column), 0, path in snapshot.partition_columns)
            for path, column in columns_of(snapshot.schema).walk()
            if path and not path.endswith("[]")
        ]

    def contents(self, count: int) -> Contents:
        """List the files of the current snapshot, whoever wrote them."""
        if not (snapshot := self.table.load()):
            return Contents(self.table.url(), [], [])
        files = snapshot.files()
        newest = files[::-1][:count]
        latest = [
            detailed(snapshot.storage, Entry(one.name, one.size, False), one.rows) for one in newest
        ]
        tables = (
            table
            for file in (newest if RESCUED in snapshot.schema.names else ())
            for table in snapshot.read(file, [RESCUED])
            if RESCUED in table.column_names
        )
        listed = [StoredFile(one.name, one.size, self._partition_of(one)) for one in files]
        return Contents(self.table.url(), listed, latest, rescued_counts(tables))

    def newest_rows(self, count: int) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = []
        snapshot = self.table.load()
        for file in reversed(snapshot.files() if snapshot else []):
            assert snapshot
            if (wanted := count - len(rows)) <= 0:
                break
            last = snapshot.schema.empty_table()
            for table in rows_of(snapshot, file):
                last = pa.concat_tables([last, table])[-wanted:]
            rows[:0] = last.to_pylist()
        return rows

    def read_partitions(self, names: Sequence[str]) -> PartitionRows:
        snapshot = existing(self.table)
        files = files_in(snapshot, names) if self.settings.partition_by else snapshot.files()
        schema = pa.schema(one for one in snapshot.schema if one.name != MADE_FROM)

        def batches() -> Iterator[pa.RecordBatch]:
            for file in files:
                for table in rows_of(snapshot, file):
                    yield from table.select(schema.names).to_batches()

        return PartitionRows(schema, batches)

    def partitions_during(self, start: int, end: int) -> list[str]:
        parts, snapshot = self.settings.partition_by, self.table.load()
        timed = next((part for part in parts if part.unit), None)
        if not (timed and snapshot):
            return []
        names = {directory_of(file.values, parts) for file in snapshot.files()}
        periods = ((name, timed.period_of(name)) for name in sorted(names))
        return [name for name, one in periods if one and one.start < end and one.end > start]

    def compact(self, partitions: Sequence[str], size: int, on_progress: Progress) -> str:
        def choose(snapshot: Snapshot) -> list[DataFile]:
            some = partitions and self.settings.partition_by
            return files_in(snapshot, partitions) if some else snapshot.files()

        done = self._rewrite(on_progress).compact(choose, size) if self.table.load() else Commit()
        if not done.removed:
            return "nothing to merge"
        return f"merged {plural(len(done.removed), 'file')} into {len(done.added):,}"

    def expire(self, before: int, *, dry_run: bool) -> str:
        parts = self.settings.partition_by
        if not (timed := next((part for part in parts if part.unit), None)):
            raise NeedsAttention(
                f'"{self.context.rule}" has no time in its partitionBy, so no rows can expire.'
            )

        def attempt() -> list[DataFile]:
            if not (snapshot := self.table.load()):
                return []
            ends = (
                (one, timed.end_of(directory_of(one.values, parts))) for one in snapshot.files()
            )
            old = [file for file, end in ends if end is not None and end <= before]
            if old and not dry_run:
                snapshot.commit(Commit(removed=old))
            return old

        if not (old := despite_conflicts(self.context, attempt)):
            return "nothing to remove"
        count = len({directory_of(file.values, parts) for file in old})
        verb = "would remove" if dry_run else "removed"
        return f"{verb} {plural(len(old), 'file')} from {plural(count, 'partition')}"

    def repair(self, on_progress: Progress) -> str:
        root, names = Column("struct"), set[str]()

        def schema_for(snapshot: Snapshot) -> pa.Schema | None:
            nonlocal root, names
            root = self._declared_root(snapshot)
            schema = joined(snapshot.schema, pa.schema(arrays.arrow_type(root)))
            old, new = types_of(snapshot.schema), types_of(schema)
            names = {one.name for one in schema if _has_changed(one, snapshot.schema)}
            if retyped := names & set(snapshot.partition_columns):
                raise NeedsAttention(
                    f'"{min(retyped)}" is a partition column, whose type cannot change. Declare '
                    f"it as {old[escaped(min(retyped))]}, or write to a new table."
                )
            names |= _now_fitting(snapshot, root) - set(snapshot.partition_columns)
            if names and RESCUED not in new:
                schema = schema.append(pa.field(RESCUED, pa.string()))
            return schema if names else None

        rewrite = self._rewrite(on_progress)
        done = self.table.load() and rewrite.retype(schema_for, lambda t: refit(t, root, names))
        report_waiting(self.context, self.settings.dataset or self.context.rule, [])
        clear_rescued(self.context, root)
        return (
            f"rewrote {plural(len(done.removed), 'file')}"
            if done and done.retypes
            else "nothing to rewrite"
        )

    def _declared_root(self, snapshot: Snapshot) -> Column:
        self.writer.schema.follow(snapshot, anew=True)
        schema = Schema(self.writer.schema.layout.stored.root.copy())
        if declared := self.settings.declared:
            wanted = self.writer.schema.as_table_has(declared)
            for _, column in schema.root.walk():
                column.pinned = column.kind == "long"  # So each value is looked at, and none lost.
            declare(schema, wanted, lambda _: True)
        return schema.root

    def _partition_of(self, file: DataFile) -> str:
        if self.settings.partition_by:
            return directory_of(file.values, self.settings.partition_by)
        return "/".join(f"{name}={value}" for name, value in file.values.items())

    def _rewrite(self, on_progress: Progress) -> Rewrite:
        return Rewrite(self.table, self.writer.encoder, self.context, on_progress)


def _has_changed(field: pa.Field, old: pa.Schema) -> bool:
    return field.name not in old.names or old.field(field.name).type != field.type


def _now_fitting(snapshot: Snapshot, root: Column) -> set[str]:
    """Return the top-level fields with a rescued value that its column would now take."""
    return {
        steps_of(pointer)[0]
        for file in (snapshot.files() if RESCUED in snapshot.schema.names else ())
        for table in snapshot.read(file, [RESCUED])
        if RESCUED in table.column_names
        for pointer, value, _ in rescued_values(table[RESCUED])
        if now_fits(root, pointer, value)
    }


def _type_text(column: Column) -> str:
    return column.kind if column.fields else column.sql()
