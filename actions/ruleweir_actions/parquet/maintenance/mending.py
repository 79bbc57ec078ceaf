"""The changes that `repair` makes to a stored schema, before it rewrites the files to match."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property

import pyarrow as pa

from ruleweir.action import Context, NeedsAttention, Unavailable
from ruleweir.records.json.layout import Layout
from ruleweir.records.schema.columns import RESCUED, Column, Schema
from ruleweir.records.schema.declared import TypeChange, conflict, declare
from ruleweir.records.schema.inference import Learner
from ruleweir.records.schema.rescued import as_record, rescued_values
from ruleweir_actions.parquet.dataset import StoredSchema
from ruleweir_actions.parquet.maintenance.retyping import is_wider
from ruleweir_actions.parquet.reconciling import sample_of
from ruleweir_actions.parquet.settings import ParquetSettings
from ruleweir_actions.parquet.stored_files import data_files, open_parquet
from ruleweir_actions.storage.filesystem import Entry, FileSystem

_CELLS_AT_ONCE = 1024


class SchemaMender:
    """Gives a stored schema the types that the rule declares, and those its rescued values need."""

    def __init__(
        self, files: FileSystem, settings: ParquetSettings, schema: StoredSchema, context: Context
    ) -> None:
        self._files = files
        self._settings = settings
        self._schema = schema
        self._context = context

    def retype(self, *, only_wider: bool) -> bool:
        """Store the declared types. True if that leaves files to rewrite."""

        def retypes(change: TypeChange) -> bool:
            self._refuse_if_not_ours(change)
            return not only_wider or is_wider(change.stored, change.wanted)

        def change(schema: Schema) -> Schema:
            declare(schema, self._settings.declared, retypes)
            return schema

        return bool(self._settings.declared) and self._store(change)

    def learn_from_rescued(self) -> None:
        """Let integer columns widen if nothing forbids it, and grow to fit the rescued values."""
        if not self._settings.proto_file:
            self._store(self._learned)

    def _store(self, change: Callable[[Schema], Schema]) -> bool:
        state = self._context.state
        while (layout := self._schema.load(state)).version:
            stored = layout.stored
            schema = change(Schema(stored.root.copy(), stored.widenings))
            if schema == stored or self._schema.save(state, Layout(layout.version, schema)):
                return schema.widenings != stored.widenings
        return False

    def _learned(self, schema: Schema) -> Schema:
        in_path = {part.field for part in self._settings.partition_by}
        for path, column in schema.root.walk():
            if column.pinned and not column.declared and path not in in_path:
                column.pinned = column.bits < 64 or self._must_stay_integer(path)
        learner = Learner(schema, adds=self._settings.new_fields == "add")
        for entry in self._surveyed.with_rescued:
            for cells in rescued_cells(self._files, self._uncancelled(entry)):
                found, root = rescued_values(cells), learner.schema.root
                learner.learn([as_record(root, pointer, value) for pointer, value, _ in found])
        return learner.schema

    def _must_stay_integer(self, path: str) -> bool:
        return not self._surveyed.is_complete or path in self._surveyed.pinned

    def _refuse_if_not_ours(self, change: TypeChange) -> None:
        """A type cannot change where a protobuf descriptor or another writer's file decides it."""
        if self._settings.proto_file and change.wanted.kind != "timestamp":
            raise conflict(change)
        for kind, name in self._surveyed.foreign[change.path].items():
            if kind != change.wanted.sql():
                raise NeedsAttention(
                    f'"{change.path}" is {kind} in {name}, which another writer made and `repair` '
                    "does not change. Move such files away, or write to a new directory."
                )

    @cached_property
    def _surveyed(self) -> "_Footers":
        footers = _Footers()
        for entry in data_files(self._files):
            footers.add(self._files, self._uncancelled(entry))
        return footers

    def _uncancelled(self, entry: Entry) -> Entry:
        self._context.raise_if_cancelled()
        return entry


class _Footers:
    """What the footers of all a dataset's files say of its columns."""

    def __init__(self) -> None:
        self.with_rescued: list[Entry] = []
        """Our own files, less those that are known to hold no rescued value."""
        self.pinned: set[str] = set()
        """The integer columns that hold a large value, or that another writer's file has."""
        self.foreign: dict[str, dict[str, str]] = defaultdict(dict)
        """For each column of other writers' files, its types, each with a file that has it."""
        self.is_complete = True

    def add(self, files: FileSystem, entry: Entry) -> None:
        try:
            found = sample_of(files, entry)
        except (NeedsAttention, Unavailable):
            found, self.is_complete = None, False
        if found and found.is_ours and found.may_have_rescued:
            self.with_rescued.append(entry)
        for path, column in (found.root if found else Column("struct")).walk():
            if column.pinned:
                self.pinned.add(path)
            if found and not found.is_ours:
                self.foreign[path].setdefault(column.sql(), entry.name)


def rescued_cells(files: FileSystem, entry: Entry) -> Iterator[pa.Array]:
    """A file's `_rescued` column in parts, as far as it can be read."""
    # It may have been rewritten since it was listed.
    size = files.size(entry.name)
    with suppress(pa.ArrowException, OSError, NeedsAttention, Unavailable):
        file = open_parquet(files, Entry(entry.name, size, False)) if size else None
        if file and RESCUED in file.schema_arrow.names:
            for batch in file.iter_batches(_CELLS_AT_ONCE, columns=[RESCUED], use_threads=False):
                yield batch[0]
