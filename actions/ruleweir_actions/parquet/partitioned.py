"""Writing one batch as a file for each of its partitions."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

import pyarrow as pa

from ruleweir.action import Batch, Context
from ruleweir.records.decoder import Decoding
from ruleweir.records.json.layout import Layout
from ruleweir.records.partitioning.names import LONGEST_VALUE, NULL
from ruleweir.records.partitioning.sorter import Sorter
from ruleweir.records.partitioning.spec import Part
from ruleweir.records.schema.columns import OWN_NAMES, Column, Schema
from ruleweir_actions.parquet.dataset import StoredSchema
from ruleweir_actions.parquet.settings import ParquetSettings
from ruleweir_actions.parquet.spelling import DirectorySpelling
from ruleweir_actions.storage.drafts import Draft, DraftWriter

WriteFile = Callable[[Context, DraftWriter, str, Iterator[pa.Table]], list[Draft]]
_WORTH_THREADS = 4 * 2**20


class PartitionWriter:
    """Sorts a batch's rows and drafts their files, several at once."""

    def __init__(
        self,
        settings: ParquetSettings,
        schema: StoredSchema,
        spelling: DirectorySpelling,
        write_file: WriteFile,
        threads: int,
    ) -> None:
        self._settings = settings
        self._schema = schema
        self._spelling = spelling
        self._write_file = write_file
        self._writers = ThreadPoolExecutor(threads, "partitions")

    def close(self) -> None:
        self._writers.shutdown(wait=False, cancel_futures=True)

    def write(
        self, context: Context, batch: Batch, reading: Decoding, writer: DraftWriter
    ) -> tuple[list[Draft], dict[str, Any]]:
        """The drafts, and the notes that their commit needs."""
        parts, spelt = self._settings.partition_by, self._spelling.current(context)
        with context.state.scratch() as scratch:
            sorter = Sorter(parts, scratch, self._declared(reading.layout))
            by_arrival = any(part.unit and not part.time for part in parts)
            for rows in reading.rows(batch.chunks()):
                sorter.add(rows.table, rows.arrived_ms() if by_arrival else [])
            reading.rescued += sorter.rescued

            def write(name: str) -> list[Draft]:
                return self._write_file(context, writer, spelt(name), sorter.tables(name))

            names = sorter.directories()
            is_quick = writer.holds_back and sorter.size < _WORTH_THREADS
            written = list(map(write, names)) if is_quick else self._side_by_side(write, names)
        drafts = [draft for some in written for draft in some]
        self._retype(context, reading.layout, sorter)
        notes = {"bulk": list(sorter.bulk()), "unknown": sorted(sorter.unknown)}
        return drafts, notes | {"unplaced": dict(sorter.unplaced)}

    def _side_by_side(
        self, write: Callable[[str], list[Draft]], names: list[str]
    ) -> list[list[Draft]]:
        """All have ended before this returns, since they read the scratch file."""
        writes = [self._writers.submit(write, name) for name in names]
        for one in wait(writes, return_when=FIRST_EXCEPTION).not_done:
            one.cancel()
        wait(writes)
        return [one.result() for one in writes if not one.cancelled()]

    def report_unplaced(self, context: Context, notes: dict[str, Any]) -> None:
        report_unplaced(context, self._settings.partition_by, notes)

    def _declared(self, layout: Layout) -> dict[str, Column]:
        fields, is_protobuf = layout.stored.root.fields, self._settings.message_format == "protobuf"
        named = self._settings.declared.fields if self._settings.declared else ()
        # A declared type that still waits for `repair` must not keep values out of the path.
        return {
            name: fields[name]
            for part in self._settings.partition_by
            if (name := part.field or part.time) in fields
            and (is_protobuf or name in OWN_NAMES or (name in named and fields[name].declared))
        }

    def _retype(self, context: Context, layout: Layout, sorter: Sorter) -> None:
        """No file holds a column that is in the path, so it may follow the values that come now.

        That keeps later batches on the fast path. If another writer saves first, they try again.
        """
        if not self._settings.proto_file and (kinds := sorter.better_kinds()):
            root = layout.stored.root.copy()
            root.fields |= {name: Column(kind) for name, kind in kinds.items()}
            grown = Layout(layout.version, Schema(root, layout.stored.widenings))
            self._schema.save(context.state, grown)


def report_unplaced(context: Context, parts: Sequence[Part], notes: dict[str, Any]) -> None:
    """Raise a notice for each field that sent rows of this commit to the default partition."""
    for field, count in notes.get("unplaced", {}).items():
        if field in notes["unknown"]:
            fix = 'no message has had it. Check its spelling in partitionBy, with no "body."'
        elif any(part.time == field for part in parts):
            fix = (
                'it is missing or is not a time. Give its entry of partitionBy a "format", or '
                'leave out "time" to partition by arrival'
            )
        else:
            fix = (
                f"it is missing, empty, over {LONGEST_VALUE} bytes, an object or a list, or "
                "not of its declared type. Have the sender fill it, or partition by another "
                "field"
            )
        text = f'Rows went to the partition {NULL} because of "{field}": {fix}.'
        context.notices.report("default-partition", text, field, count)
