"""The base of the actions that write tables. Arrow is imported only once one is built."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from ruleweir.action import (
    Batch,
    Bulk,
    ColumnInfo,
    Contents,
    Context,
    Dataset,
    NeedsAttention,
    Partition,
    PartitionRows,
    PartitionTracker,
    Prepared,
    Result,
    TwoPhaseAction,
)
from ruleweir_actions.storage.settings import FileSettings
from ruleweir_actions.tables.commits import TablePlan, Tickets
from ruleweir_actions.tables.format import DataFile, TableFormat
from ruleweir_actions.tables.settings import TableSettings

if TYPE_CHECKING:
    from ruleweir_actions.tables.dataset import TableDataset
    from ruleweir_actions.tables.writing import BatchWriter, Written

S = TypeVar("S", bound=TableSettings)
WHOLE_TABLE = "*"
"""The one partition of a table with no `partitionBy`. What is derived from it replaces itself."""
_CLEANS_EVERY_MS = 3_600_000
_STORAGE_FIELDS = FileSettings.model_fields.keys() - {"dataset"}


class TableAction(TwoPhaseAction[S], Dataset):
    """`prepare` writes files that no snapshot holds, and `commit` adds them to the table."""

    takes_rows = True
    ahead = 7

    def __init__(self, settings: S) -> None:
        from ruleweir_actions.tables.committing import Committer

        super().__init__(settings)
        self.table = self.open_table()
        self.tickets = Tickets()
        self.writer = self.open_writer()
        self.committer = Committer(self.table, self.writer.encoder, self.tickets)
        self._cleaned_at = 0
        if parts := settings.partition_by:
            self.ahead = 3  # Each holds rows in memory until they are written.
            self.partition_tracker = PartitionTracker(
                self.table.identity,
                settings.dataset,
                url_of=self.table.url,
                period_of=next((part.period_of for part in parts if part.unit), None),
                lateness=settings.lateness,
            )

    @abstractmethod
    def open_table(self) -> TableFormat:
        """Return the table that the settings name, without waiting for any server."""

    def open_writer(self) -> "BatchWriter":
        from ruleweir_actions.tables.writing import BatchWriter

        return BatchWriter(self.settings, self.table)

    @classmethod
    def redirected(cls, parameters: dict[str, Any], directory: Path) -> dict[str, Any]:
        kept = (key for key in parameters if cls.Settings.field_of(key) not in _STORAGE_FIELDS)
        return {key: parameters[key] for key in kept} | {"url": str(directory)}

    @classmethod
    def datasets(cls, settings: S, rule: str) -> list[str]:
        return [settings.dataset or rule]

    def check(self, context: Context) -> str:
        """Say whether the table has a form that we can write. A format adds a trial write."""
        from ruleweir_actions.tables.partitions import parts_of

        if not (snapshot := self.table.load()):
            return "the first rows will create the table"
        parts_of(snapshot, self.settings.partition_by)
        return "the table has no feature that Ruleweir cannot write"

    def close(self) -> None:
        self.writer.close()
        self.table.close()

    def prepare(self, context: Context, batch: Batch) -> Prepared:
        from ruleweir_actions.tables.replacing import files_tagged, tags_of

        if not self._replaces(context):
            return self.prepared(context, self.writer.write(context, batch))
        tags = tags_of(context)
        written = self.writer.write(context, batch, tags[0])
        # A commit that is repeated no longer finds the files that it removed.
        earlier = files_tagged(self.table.load(), tags)
        written.notes["emptied"] = self._partitions_of(earlier)
        return self.prepared(context, written, tags)

    def prepared(self, context: Context, written: "Written", tags: Sequence[str] = ()) -> Prepared:
        from ruleweir_actions.tables.schema import identities_of

        snapshot = written.snapshot
        plan = TablePlan(
            self.table.identity,
            self.tickets.issue(),
            snapshot.id if snapshot else "",
            written.files,
            identities_of(snapshot.schema) if snapshot else {},
            context.clock(),
            context.repeated,
            list(tags),
            context.sources_read_at,
            written.notes,
        )
        return Prepared(plan, written.rejected, written.rescued)

    def commit(self, context: Context, data: Any) -> Result:
        plan = self.plan_of(data)
        text = f"wrote {counted_rows(plan.files)} to {self.table.url()}"
        if plan.replaces:
            if (removed := self.committer.replace(context, plan)) is None:
                return Result("skipped: the table holds rows from a later reading")
            return self.announced(context, plan, text, [*plan.files, *removed])
        if not plan.files:
            self.tickets.settle(plan.ticket)
            return self.announced(context, plan, "no rows to write", [])
        self.committer.append(context, plan, map(_as_plan, context.also_prepared))
        return self.announced(context, plan, text, plan.files)

    def plan_of(self, data: Any) -> TablePlan:
        plan = _as_plan(data)
        if plan.identity != self.table.identity:
            raise NeedsAttention(
                f"this batch was prepared for another table than {self.table.url()}. Restore the "
                "variable or working directory that its address depends on, and retry it."
            )
        return plan

    def announced(
        self, context: Context, plan: TablePlan, text: str, changed: Sequence[DataFile]
    ) -> Result:
        """Return a commit's result, with events for the partitions of the files that changed."""
        from ruleweir_actions.parquet.partitioned import report_unplaced

        report_unplaced(context, self.settings.partition_by, plan.notes)
        url = self.table.url()
        names = sorted({*self._partitions_of(changed), *plan.notes.get("emptied", ())})
        data = {"table": url, "rows": sum(file.rows for file in plan.files)}
        if not (tracker := self.partition_tracker):
            (dataset,) = self.datasets(self.settings, context.rule)
            whole = [Partition(dataset, WHOLE_TABLE, url)] * bool(names)
            return Result(text, data=data, partitions=whole)
        if plan.replaces:
            raised = tracker.replaced(context, names)
        else:
            raised = tracker.committed(context, names, Bulk(*plan.notes.get("bulk", (0, 0))))
        return replace(raised, text=text, data=data)

    def follow_up(self, context: Context) -> float:
        """Clean the table hourly. Unlike `maintain`, this also serves a rule with no input."""
        if (now := context.clock()) - self._cleaned_at >= _CLEANS_EVERY_MS:
            self.table.clean(now)
            self._cleaned_at = now
        return (self._cleaned_at + _CLEANS_EVERY_MS - now) / 1000

    def columns(self, context: Context) -> list[ColumnInfo]:
        return self._dataset(context).columns()

    def ddl(self, context: Context, dialect: str) -> str:
        return self.table.ddl(self.datasets(self.settings, context.rule)[0], dialect)

    def peek(self, context: Context, count: int) -> list[dict[str, Any]]:
        return self._dataset(context).newest_rows(count)

    def contents(self, context: Context, count: int) -> Contents:
        return self._dataset(context).contents(count)

    def read_partitions(
        self, context: Context, names: Sequence[str]
    ) -> AbstractContextManager[PartitionRows]:
        return nullcontext(self._dataset(context).read_partitions(names))

    def partitions_during(self, context: Context, start: int, end: int) -> list[str]:
        if not self.settings.partition_by:
            return [WHOLE_TABLE] if self.table.load() else []
        return self._dataset(context).partitions_during(start, end)

    def compact(
        self,
        context: Context,
        partitions: Sequence[str],
        size: int,
        on_progress: Callable[[int, int], None],
    ) -> str:
        return self._dataset(context).compact(partitions, size, on_progress)

    def repair(self, context: Context, on_progress: Callable[[int, int], None]) -> str:
        return self._dataset(context).repair(on_progress)

    def expire(self, context: Context, before: int, *, dry_run: bool) -> str:
        return self._dataset(context).expire(before, dry_run=dry_run)

    def _dataset(self, context: Context) -> "TableDataset":
        from ruleweir_actions.tables.dataset import TableDataset

        return TableDataset(self.settings, self.table, self.writer, context)

    def _partitions_of(self, files: Sequence[DataFile]) -> list[str]:
        from ruleweir_actions.tables.partitions import directory_of

        return sorted({directory_of(file.values, self.settings.partition_by) for file in files})

    def _replaces(self, context: Context) -> bool:
        if self.settings.mode == "replace" and not context.sources:
            raise NeedsAttention(
                '"replace" is for rows that a transform makes from partitions. Remove "mode".'
            )
        return bool(context.sources) and self.settings.mode in (None, "replace")


def _as_plan(data: Any) -> TablePlan:
    return data if isinstance(data, TablePlan) else msgspec.convert(data, TablePlan)


def counted_rows(files: Sequence[DataFile]) -> str:
    rows = sum(file.rows for file in files)
    return f"{rows} {'row' if rows == 1 else 'rows'}"
