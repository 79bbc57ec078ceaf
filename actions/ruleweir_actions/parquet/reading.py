"""Reading a directory's partitions back, as the `records` of a transform."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress

import pyarrow as pa

from ruleweir.action import Cancelled, Context, NeedsAttention, PartitionRows
from ruleweir.records.json.layout import Layout
from ruleweir.records.partitioning.names import values_in
from ruleweir.records.partitioning.spec import Part
from ruleweir.records.schema import arrays
from ruleweir_actions.parquet.describing import partition_columns
from ruleweir_actions.parquet.maintenance import retyping
from ruleweir_actions.parquet.replacing import ANY_FILE, Replacer, tag_in
from ruleweir_actions.parquet.settings import ParquetSettings
from ruleweir_actions.parquet.stored_files import batches, open_parquet, ours, visible
from ruleweir_actions.storage.action import FileWritingAction
from ruleweir_actions.storage.filesystem import Entry


class PartitionReader:
    """Hold the dataset's lock from `files_in` until the last reading of `rows` has ended."""

    def __init__(self, action: FileWritingAction[ParquetSettings], context: Context) -> None:
        self._files, self._location = action.files, action.location
        self._parts = action.settings.partition_by
        self._replacer = Replacer(action, context.state)
        self._cancelled = context.cancelled

    def files_in(self, names: Sequence[str]) -> list[Entry]:
        """Each name is a directory or, in a dataset that has none, a file."""
        if self._parts:
            return [entry for name in sorted(set(names)) for entry in self._listing(name)]
        tags = {name.removeprefix(ANY_FILE) for name in names if name.startswith(ANY_FILE)}
        found = [
            entry for entry in (self._listing("") if tags else ()) if tag_in(entry.name) in tags
        ]
        for name in sorted({name for name in names if not name.startswith(ANY_FILE)}):
            if (size := self._files.size(name)) is None:
                raise NeedsAttention(
                    f"{self._location.url(name)} has been compacted or removed. To transform a "
                    'dataset that is compacted, give it a "partitionBy".'
                )
            found.append(Entry(name, size, False))
        return found

    def rows(self, entries: Sequence[Entry], layout: Layout) -> PartitionRows:
        """`layout` must have been loaded after the files were listed, so that it holds them all."""
        directories = sorted({posixpath.dirname(entry.name) for entry in entries})
        in_path = {
            name: _typed([values_in(one).get(name.lower()) for one in directories], kind)
            for name, column in partition_columns(layout.stored.root, self._parts).items()
            for kind in [arrays.arrow_type(column)]
        }
        target = retyping.target_for(layout, "".join(f"{name}=/" for name in in_path))
        schema = pa.schema([*target.schema, *((name, one.type) for name, one in in_path.items())])
        places = {directory: at for at, directory in enumerate(directories)}

        def read() -> Iterator[pa.RecordBatch]:
            for entry in entries:
                values = [one[places[posixpath.dirname(entry.name)]] for one in in_path.values()]
                for table in self._tables(entry, target):
                    columns = [*table.columns, *(pa.repeat(one, len(table)) for one in values)]
                    yield from pa.Table.from_arrays(columns, schema=schema).to_batches()

        return PartitionRows(schema, read)

    def during(self, start: int, end: int, directory: str = "") -> Iterator[str]:
        """The innermost directories whose time overlaps this span."""
        if not (time := next((part for part in self._parts if part.unit), None)):
            return
        period = time.period_of(directory) or _as_days(time).period_of(directory)
        if period and not (period.start < end and start < period.end):
            return
        if len(values_in(directory)) < sum(len(part.names) for part in self._parts):
            for entry in visible(self._files, directory):
                if entry.is_directory and "=" in posixpath.basename(entry.name):
                    yield from self.during(start, end, entry.name)
        elif period:
            yield directory

    def _listing(self, directory: str) -> list[Entry]:
        entries = sorted(one for one in visible(self._files, directory) if not one.is_directory)
        return self._replacer.without_replaced(entries)

    def _tables(self, entry: Entry, target: retyping.Target) -> Iterator[pa.Table]:
        try:
            if not (file := open_parquet(self._files, entry)):
                raise OSError("it is gone, or is not a whole Parquet file")
            own = ours(entry, file)
            for group in range(file.num_row_groups):
                for batch in batches(file, group):
                    if self._cancelled.is_set():
                        raise Cancelled("the attempt was cancelled")
                    table = pa.Table.from_batches([batch])
                    yield retyping.converted(
                        table.cast(own.schema) if own and own.int96 else table, target
                    )
        except (pa.ArrowException, OSError) as error:
            raise NeedsAttention(
                f"{self._location.url(entry.name)} cannot be read: {error}. Restore it or move it "
                "away, and then retry this run."
            ) from None


def _typed(texts: list[str | None], kind: pa.DataType) -> pa.Array:
    """A path's values stay text if their column's type would change or refuse one of them."""
    values = pa.array(texts, pa.string())
    with suppress(pa.ArrowInvalid):
        typed = values.cast(kind)
        if not pa.types.is_integer(kind) or typed.cast(pa.string()) == values:
            return typed
    return values


def _as_days(time: Part) -> Part:
    """The same time by days, so that the hours of other days need not be listed."""
    return time.model_copy(update={"unit": "day"}) if time.unit in ("hour", "minute") else time
