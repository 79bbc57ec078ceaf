"""`ParquetAction`. Arrow is imported only once one is built, so that checking a rule is quick."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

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
)
from ruleweir.language.wording import plural
from ruleweir.records.schema.columns import Column
from ruleweir_actions.parquet.replacing import ANY_FILE, Replacement, Replacer, tag_for
from ruleweir_actions.parquet.settings import ParquetSettings
from ruleweir_actions.parquet.spelling import DirectorySpelling
from ruleweir_actions.storage.action import CommitPlan, FileWritingAction, Revealed, plan_of
from ruleweir_actions.storage.drafts import Draft, DraftWriter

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
        from ruleweir_actions.parquet.partitioned import PartitionWriter

        super().__init__(settings)
        self._schema = StoredSchema(self.location, self.files)
        self._decoder = Decoder(settings)
        self._encoder = Encoder(settings)
        self._rewritten = 0
        """Every file is known to have the types of this many widenings."""
        self._begun: set[tuple[int, str]] = set()
        """While more are due: for each count, the directories whose first file has them."""
        self._spelling = DirectorySpelling(self, self._locked)
        self._partitions = PartitionWriter(
            settings, self._schema, self._spelling, self._write, threads=self.ahead + 1
        )
        if settings.partition_by:
            self.ahead = min(self.ahead, 3)  # Each holds rows in memory until they are written.
            self.partition_tracker = PartitionTracker(
                self.location.identity,
                settings.dataset,
                url_of=self.location.url,
                period_of=next(
                    (part.period_of for part in settings.partition_by if part.unit), None
                ),
                lateness=settings.lateness,
                on_complete=self._mark_complete,
                spelling=self._spelling.current,
            )
        with suppress(NeedsAttention):
            self._decoder.protobuf()

    def close(self) -> None:
        self._partitions.close()
        super().close()

    def read_ahead(self, calls: Sequence[tuple[Context, Batch]]) -> Iterator[Batch]:
        from ruleweir_actions.parquet.read_ahead import read_ahead

        batches = super().read_ahead(calls)
        return read_ahead(batches, lambda: self._reading(calls[0][0])) if calls[1:] else batches

    def _reading(self, context: Context) -> "Decoding":
        from ruleweir.records.decoder import Decoding
        from ruleweir_actions.parquet.writing import DirectorySchema

        return Decoding(self._decoder, DirectorySchema(self._schema, context.state))

    def draft(self, context: Context, batch: Batch, writer: DraftWriter) -> Prepared:
        from ruleweir.records.decoder import SchemaGrew

        if self.settings.mode == "replace" and not context.sources:
            raise NeedsAttention(
                '"mode": "replace" is for the rows that a transform makes from partitions, and '
                'this run has none. Remove "mode".'
            )
        while True:
            reading = self._reading(context)
            if self.settings.proto_file and (waiting := self._schema.waiting):
                # Protobuf is read straight into the declared type, so it cannot keep the old one.
                raise NeedsAttention(
                    f'"{waiting[0].path}" is {waiting[0].stored.sql()} in this directory. Run '
                    "`ruleweir repair` for this rule to change it, and then `ruleweir retry`."
                )
            with suppress(SchemaGrew):
                if self.settings.partition_by:
                    drafts, notes = self._partitions.write(context, batch, reading, writer)
                else:
                    tables = (rows.table for rows in reading.rows(batch.chunks()))
                    drafts, notes = self._write(context, writer, "", tables), {}
                notes["widenings"] = reading.layout.stored.widenings
                if self._replaces(context):
                    notes["replaces"] = msgspec.to_builtins(Replacement.of(context))
                return Prepared(
                    self.plan(context, drafts, notes), reading.rejected, reading.rescued
                )

    def commit(self, context: Context, data: Any) -> Result | Prepared:
        plan = plan_of(data)
        if plan.notes["widenings"] > self._rewritten:
            self._widen_first_files(context, plan)
        if "replaces" in plan.notes:
            return self._replace(context, plan)
        return super().commit(context, plan)

    def needs_only_renaming(self, context: Context, plan: CommitPlan) -> bool:
        if not super().needs_only_renaming(context, plan) or "replaces" in plan.notes:
            return False
        return bool(plan.notes["widenings"] <= self._rewritten)

    def _replaces(self, context: Context) -> bool:
        return bool(context.sources) and self.settings.mode != "append"

    def _replace(self, context: Context, plan: CommitPlan) -> Result | Prepared:
        replacement = msgspec.convert(plan.notes["replaces"], Replacement)
        replacer, spelt = Replacer(self, context.state), self._spelling.current(context)
        written = [draft.directory for draft in plan.drafts]
        with self._locked(context):
            if not replacer.begin(replacement, context.run_id, written):
                self.discard(context, plan)
                return Result("skipped: a later run has read the same partitions")
            if not self.reveal(context, plan):
                return Prepared(plan)
            by_tag = replacer.directories(replacement)
            changed = {spelt(one) for some in by_tag.values() for one in some}
            replacer.finish(replacement, context.run_id, changed | set(written))
        self._note_types(context, [plan])
        result = self.result(context, plan)
        if not self.partition_tracker:
            # Unlike its file's, this name is the same each time, so the next rule replaces too.
            (dataset,) = self.datasets(self.settings, context.rule)
            paths = dict(zip(replacement.tags, result.data["files"], strict=False))
            named = (Partition(dataset, ANY_FILE + tag, paths.get(tag, "")) for tag in by_tag)
            return replace(result, partitions=list(named))
        self._spelling.catch_up(context, written)
        self._partitions.report_unplaced(context, plan.notes)
        raised = self.partition_tracker.replaced(context, map(self._spelling.earlier, changed))
        return replace(raised, text=result.text, data=result.data)

    def _note_types(self, context: Context, plans: list[CommitPlan]) -> None:
        widenings = self._schema.load(context.state).stored.widenings
        for plan in plans:
            if widenings != plan.notes["widenings"]:
                # It was prepared with earlier types, and may now be the first in its directory.
                self._schema.note_outdated_file(context.state)
                self._schema.reconcile(context.state)
                self._rewriter(context).rewrite_first(_directories_above(plan))
            elif plan.drafts:
                self._schema.note_file(context.state)

    def committed(self, batches: Sequence[Revealed]) -> list[Result]:
        self._note_types(batches[0].context, [one.plan for one in batches])
        known: dict[str, Any] = {}
        return [self._with_partitions(*one, known) for one in batches]

    def _with_partitions(
        self, context: Context, plan: CommitPlan, result: Result, known: dict[str, Any]
    ) -> Result:
        if not self.partition_tracker:
            return result
        directories = [draft.directory for draft in plan.drafts]
        self._spelling.catch_up(context, directories)
        self._partitions.report_unplaced(context, plan.notes)
        # The tracker's names are stored, so they keep one spelling whatever the directories do.
        names = map(self._spelling.earlier, directories)
        # A plan that 0.1.0 prepared has no bulk, and so completes nothing.
        bulk = Bulk(*plan.notes.get("bulk", (0, 0)))
        raised = self.partition_tracker.committed(context, names, bulk, known)
        text = result.text + "".join(
            f'. No message has had "{path}", so the rows are in the null partition. Check its '
            'spelling in partitionBy, where a field needs no "body."'
            for path in plan.notes.get("unknown", ())
        )
        return replace(
            result,
            text=text,
            partitions=raised.partitions,
            saves=raised.saves,
            watermark=raised.watermark,
        )

    @contextmanager
    def read_partitions(self, context: Context, names: Sequence[str]) -> Iterator[PartitionRows]:
        from ruleweir_actions.parquet.reading import PartitionReader

        reader = PartitionReader(self, context)
        self._spelling.resume(context)
        # The lock keeps compaction away, and first finishes a merge that a crash cut short.
        with self._locked(context):
            spelt = self._spelling.current(context) if self.settings.partition_by else str
            entries = reader.files_in(list(map(spelt, names)))
            yield reader.rows(entries, self._schema.known(context.state))

    def partitions_during(self, context: Context, start: int, end: int) -> list[str]:
        from ruleweir_actions.parquet.reading import PartitionReader

        return sorted(PartitionReader(self, context).during(start, end))

    def maintain(self, context: Context) -> None:
        self._spelling.resume(context)
        self._rewriter(context).maintain()

    def repair(self, context: Context, on_progress: Callable[[int, int], None]) -> str:
        renamed = self._spelling.rename(context)
        text = self._rewriter(context).repair(on_progress)
        directories = plural(renamed, "directory", "directories")
        return f"renamed {directories} for Hive; {text}" if renamed else text

    def compact(
        self,
        context: Context,
        partitions: Sequence[str],
        size: int,
        on_progress: Callable[[int, int], None],
    ) -> str:
        spelt = self._spelling.current(context)
        directories = [
            spelt(name)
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
        from ruleweir_actions.parquet import ddl, describing

        (name,) = self.datasets(self.settings, context.rule)
        root, is_earlier = self._root(context), self._spelling.is_earlier(context)
        columns, in_path = describing.table_columns(root, self.settings.partition_by, self.files)
        if not is_earlier:
            in_path = {name.lower(): column for name, column in in_path.items()}
        int96 = self.settings.timestamps == "int96"
        table = ddl.Table(name, self.location.url(), columns, in_path, int96, is_earlier)
        return ddl.statements(table, dialect)

    def peek(self, context: Context, count: int) -> list[dict[str, Any]]:
        from ruleweir_actions.parquet import describing

        return describing.newest_rows(self.files, context, count, self.settings.partition_by)

    def contents(self, context: Context, count: int) -> Contents:
        from ruleweir_actions.parquet import describing

        return describing.contents(self.files, context, count, self.location.url())

    def _write(
        self, context: Context, writer: DraftWriter, directory: str, tables: Any
    ) -> list[Draft]:
        from ruleweir.records.schema.rescued import RescuedCounts
        from ruleweir_actions.parquet.schema_notices import report_rescued

        rows, rescued = 0, RescuedCounts()

        def counted() -> Any:
            nonlocal rows
            for table in tables:
                rows += len(table)
                rescued.add(table)
                yield table

        pieces = self._encoder.encode(counted(), context.rule_key, directory)
        if not (first := next(pieces, None)):
            return []
        tag = tag_for(context, context.sources[0]) if self._replaces(context) else ""
        draft = writer.write(context, chain([first], pieces), directory, tag)
        draft.rows = rows
        report_rescued(context, self._schema.cached_root, rescued)
        return [draft]

    def _mark_complete(self, context: Context, directory: str) -> None:
        self.files.touch(f"{directory}/_SUCCESS")
        self._spelling.catch_up(context, [directory])

    def _locked(self, context: Context) -> AbstractContextManager[None]:
        from ruleweir_actions.parquet.maintenance.swapping import Swapper

        return Swapper(self, self._encoder, context).locked()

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
