"""`ParquetAction`. Arrow is imported only once one is built, so that checking a rule is quick."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import msgspec

from ruleweir.action import (
    Batch,
    ColumnInfo,
    Context,
    Dataset,
    NeedsAttention,
    PartitionTracker,
    Prepared,
    Result,
)
from ruleweir.records.schema.columns import Column
from ruleweir_actions.parquet.settings import ParquetSettings
from ruleweir_actions.storage.action import CommitPlan, Draft, FileWritingAction

if TYPE_CHECKING:
    from ruleweir.records.decoder import Decoding
    from ruleweir_actions.parquet.maintenance.rewriting import Rewriter
    from ruleweir_actions.parquet.maintenance.upkeep import Upkeep


class ParquetAction(FileWritingAction[ParquetSettings], Dataset):
    Settings = ParquetSettings
    extension = ".parquet"

    def __init__(self, settings: ParquetSettings) -> None:
        from ruleweir.records.decoder import Decoder
        from ruleweir_actions.parquet.dataset import StoredSchema
        from ruleweir_actions.parquet.encode.encoder import Encoder

        super().__init__(settings)
        self._schema = StoredSchema(self.location, self.files)
        self._decoder = Decoder(settings)
        self._encoder = Encoder(settings)
        self._rewritten = 0
        """Every file is known to have the types of this many widenings."""
        self._begun: set[tuple[int, str]] = set()
        """While more are due: for each count, the directories whose first file has them."""
        self._writers = ThreadPoolExecutor(self.ahead + 1, "partitions")
        if settings.partition_by:
            self.ahead = min(self.ahead, 3)  # Each holds rows in memory until they are written.
            self.partition_tracker = PartitionTracker(
                self.location.identity,
                settings.dataset,
                url_of=self.location.url,
                end_of=next((part.end_of for part in settings.partition_by if part.unit), None),
                lateness=settings.lateness,
                on_complete=lambda directory: self.files.touch(f"{directory}/_SUCCESS"),
            )
        with suppress(NeedsAttention):
            self._decoder.protobuf()

    def close(self) -> None:
        self._writers.shutdown(wait=False, cancel_futures=True)
        super().close()

    def prepare(self, context: Context, batch: Batch) -> Prepared:
        from ruleweir.records.decoder import Decoding, SchemaGrew
        from ruleweir_actions.parquet.writing import DirectorySchema

        while True:
            reading = Decoding(self._decoder, DirectorySchema(self._schema, context.state))
            with suppress(SchemaGrew):
                if self.settings.partition_by:
                    drafts, notes = self._write_partitions(context, batch, reading)
                else:
                    tables = (rows.table for rows in reading.rows(batch.chunks()))
                    drafts, notes = self._write(context, "", tables), {}
                notes["widenings"] = reading.layout.stored.widenings
                return Prepared(
                    self.plan(context, drafts, notes), reading.rejected, reading.rescued
                )

    def commit(self, context: Context, data: Any) -> Result | Prepared:
        plan = data if isinstance(data, CommitPlan) else msgspec.convert(data, CommitPlan)
        if plan.notes["widenings"] > self._rewritten:
            self._widen_first_files(context, plan)
        return super().commit(context, plan)

    def committed(self, context: Context, plan: CommitPlan, result: Result) -> Result:
        if self._schema.load(context.state).stored.widenings != plan.notes["widenings"]:
            # It was prepared with earlier types, and may now be the first in its directory.
            self._schema.note_outdated_file(context.state)
            self._schema.reconcile(context.state)
            self._rewriter(context).rewrite_first(_directories_above(plan))
        elif plan.drafts:
            self._schema.note_file(context.state)
        if not self.partition_tracker:
            return result
        directories = [draft.directory for draft in plan.drafts]
        raised = self.partition_tracker.committed(context, directories, plan.notes["latest"])
        text = result.text + "".join(
            f'. No message has had "{path}", so the rows are in the null partition. Check its '
            'spelling in partitionBy, where a field needs no "body."'
            for path in plan.notes.get("unknown", ())
        )
        return replace(result, text=text, partitions=raised.partitions, saves=raised.saves)

    def maintain(self, context: Context) -> None:
        self._rewriter(context).maintain()

    def repair(self, context: Context, on_progress: Callable[[int, int], None]) -> str:
        return self._rewriter(context).repair(on_progress)

    def compact(
        self,
        context: Context,
        partitions: Sequence[str],
        size: int,
        on_progress: Callable[[int, int], None],
    ) -> str:
        directories = [
            name
            for name in partitions
            if self.settings.partition_by and ".." not in name.split("/")
        ]
        return self._upkeep(context).compact(
            [name.strip("/") for name in directories], size, on_progress
        )

    def expire(self, context: Context, before: int, *, dry_run: bool) -> str:
        return self._upkeep(context).expire(before, dry_run=dry_run)

    def columns(self, context: Context) -> list[ColumnInfo]:
        from ruleweir_actions.parquet import describing

        return describing.columns(self._root(context), self.settings.partition_by)

    def ddl(self, context: Context, dialect: str) -> str:
        from ruleweir_actions.parquet import describing

        (name,) = self.datasets(self.settings, context.rule)
        return describing.ddl(
            self._root(context), self.settings.partition_by, name, self.location.url(), dialect
        )

    def peek(self, context: Context, count: int) -> list[dict[str, Any]]:
        from ruleweir_actions.parquet import describing

        return describing.newest_rows(self.files, count)

    def _write(self, context: Context, directory: str, tables: Any) -> list[Draft]:
        rows = 0

        def counted() -> Any:
            nonlocal rows
            for table in tables:
                rows += len(table)
                yield table

        pieces = self._encoder.encode(counted(), context.rule_key, directory)
        if not (first := next(pieces, None)):
            return []
        draft = self.write_draft(context, chain([first], pieces), directory)
        draft.rows = rows
        return [draft]

    def _write_partitions(
        self, context: Context, batch: Batch, reading: "Decoding"
    ) -> tuple[list[Draft], dict[str, Any]]:
        from ruleweir.records.partitioning.sorter import Sorter

        parts = self.settings.partition_by
        with context.state.scratch() as scratch:
            sorter = Sorter(parts, scratch)
            by_arrival = any(part.unit and not part.time for part in parts)
            for rows in reading.rows(batch.chunks()):
                sorter.add(rows.table, rows.arrived_ms() if by_arrival else [])
            reading.rescued += sorter.rescued
            writes = [
                self._writers.submit(self._write, context, name, sorter.tables(name))
                for name in sorter.directories()
            ]
            # All have ended before this returns, since they read the scratch file.
            for write in wait(writes, return_when=FIRST_EXCEPTION).not_done:
                write.cancel()
            wait(writes)
        drafts = [draft for write in writes if not write.cancelled() for draft in write.result()]
        return drafts, {"latest": sorter.latest, "unknown": sorted(sorter.unknown)}

    def _widen_first_files(self, context: Context, plan: CommitPlan) -> None:
        rewriter, widenings = self._rewriter(context), plan.notes["widenings"]
        if not rewriter.is_due:
            self._rewritten, self._begun = widenings, set()
            return
        due = {(widenings, directory) for directory in _directories_above(plan)} - self._begun
        rewriter.rewrite_first(directory for _, directory in due)
        self._begun |= due

    def _rewriter(self, context: Context) -> "Rewriter":
        from ruleweir_actions.parquet.maintenance.rewriting import Rewriter

        return Rewriter(self, self._schema, self._encoder, context)

    def _upkeep(self, context: Context) -> "Upkeep":
        from ruleweir_actions.parquet.maintenance.upkeep import Upkeep

        return Upkeep(self, self._schema, self._encoder, context)

    def _root(self, context: Context) -> Column:
        if not (layout := self._schema.known(context.state)).version:
            raise NeedsAttention(f'"{context.rule}" has written nothing yet, so it has no columns.')
        return layout.stored.root


def _directories_above(plan: CommitPlan) -> set[str]:
    """Every directory from which a query could reach the plan's files."""
    paths = [draft.directory.split("/") for draft in plan.drafts]
    return {"/".join(steps[:depth]) for steps in paths for depth in range(len(steps) + 1)}
