"""Replacing a table's files in one commit: to merge them, or to give a column another type."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import pyarrow as pa

from ruleweir.action import Context
from ruleweir_actions.maintenance import TARGET_SIZE
from ruleweir_actions.parquet.encode.encoder import Encoder
from ruleweir_actions.tables.commits import despite_conflicts, existing
from ruleweir_actions.tables.constraints import as_stored
from ruleweir_actions.tables.files import discard_unless_added, rows_of, tag_of, write_files
from ruleweir_actions.tables.format import Commit, DataFile, Snapshot, TableFormat
from ruleweir_actions.tables.partitions import directory_of

Convert = Callable[[pa.Table], pa.Table]
Progress = Callable[[int, int], None]
UNKNOWN_TAG = "0" * 16
"""The tag of a file that we made from other writers' files, whose rows may have any source."""


class Rewrite:
    """One rewrite. After a conflict it keeps its work, and only adds what has come since."""

    def __init__(
        self,
        table: TableFormat,
        encoder: Encoder,
        context: Context,
        on_progress: Progress = lambda *_: None,
    ) -> None:
        self._table, self._encoder, self._context = table, encoder, context
        self._on_progress = on_progress
        self._done: list[tuple[list[DataFile], list[DataFile]]] = []
        """Each group of old files, with the new files that hold its rows."""
        self._schema: pa.Schema | None = None

    def compact(self, choose: Callable[[Snapshot], list[DataFile]], size: int) -> Commit:
        """Merge the chosen files that are smaller than `size`."""

        def attempt() -> Commit:
            snapshot = existing(self._table)
            left = [file for file in self._left(snapshot, choose(snapshot)) if file.size < size]
            groups = [group for group in grouped(left, size) if len(group) > 1]
            self._write(snapshot, snapshot, groups, lambda rows: rows)
            return self._commit(snapshot, changes_rows=False, retypes=False)

        return despite_conflicts(self._context, attempt)

    def retype(
        self, schema_for: Callable[[Snapshot], pa.Schema | None], convert: Convert = lambda t: t
    ) -> Commit:
        """Rewrite every file under the schema that `schema_for` gives, unless it gives None."""

        def attempt() -> Commit:
            snapshot = existing(self._table)
            if (schema := schema_for(snapshot)) is None:
                self._left(snapshot, [])
                return Commit()
            target = snapshot.retyped(schema)
            groups = list(grouped(self._left(target, snapshot.files()), TARGET_SIZE))
            self._write(snapshot, target, groups, convert)
            return self._commit(target, changes_rows=True, retypes=True)

        return despite_conflicts(self._context, attempt)

    def _left(self, target: Snapshot, files: Sequence[DataFile]) -> list[DataFile]:
        """Forget the work that is out of date, and return the files that remain to be done."""
        same = self._schema is not None and target.schema.equals(self._schema, check_metadata=True)
        left, self._schema = {file.name: file for file in files}, target.schema
        done, self._done, outdated = self._done, [], list[DataFile]()
        for old, new in done:
            if same and all(left.get(file.name) == file for file in old):
                self._done.append((old, new))
                for file in old:
                    del left[file.name]
            else:
                outdated += new
        discard_unless_added(self._table, outdated)
        return list(left.values())

    def _write(
        self, source: Snapshot, target: Snapshot, groups: list[list[DataFile]], convert: Convert
    ) -> None:
        total, done = sum(map(len, groups)), 0
        try:
            for group in groups:
                tables = chain.from_iterable(rows_of(source, file) for file in group)
                rows = (as_stored(convert(table), target.schema) for table in tables)
                tag = UNKNOWN_TAG if (tag_ := tag_of(group[0])) is None else tag_
                encoder, context, values = self._encoder, self._context, group[0].values
                new = write_files(target, encoder, context, values, rows, tag, rewritten=True)
                self._done.append((group, new))
                self._on_progress(done := done + len(group), total)
        except Exception:
            self._left(target, [])
            raise

    def _commit(self, snapshot: Snapshot, *, changes_rows: bool, retypes: bool) -> Commit:
        added = [file for _, new in self._done for file in new]
        removed = [file for old, _ in self._done for file in old]
        commit = Commit(added, removed, {}, changes_rows, retypes)
        if removed or retypes:
            snapshot.commit(commit)
        return commit


def grouped(files: Sequence[DataFile], size: int) -> Iterator[list[DataFile]]:
    """Yield groups of up to `size` bytes, whose files share a partition and a tag."""
    alike = defaultdict(list)
    for file in files:
        alike[directory_of(file.values), repr(file.place), tag_of(file)].append(file)
    for members in alike.values():
        group, held = list[DataFile](), 0
        for file in members:
            if group and held + file.size > size:
                yield group
                group, held = [], 0
            group.append(file)
            held += file.size
        yield group
