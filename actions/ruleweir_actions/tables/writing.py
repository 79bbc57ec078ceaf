"""From a batch to the files that a commit will add to a table."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import pyarrow as pa

from ruleweir.action import Batch, Cancelled, Context, NeedsAttention
from ruleweir.records.decoder import Decoder, Decoding, MessageRows, SchemaGrew
from ruleweir.records.partitioning.sorter import Sorter
from ruleweir.records.schema.columns import RESCUED
from ruleweir.records.schema.rescued import RescuedCounts
from ruleweir_actions.parquet.encode.encoder import Encoder
from ruleweir_actions.parquet.schema_notices import report_rescued, report_waiting
from ruleweir_actions.tables.constraints import Refusals, as_stored
from ruleweir_actions.tables.evolving import Evolution
from ruleweir_actions.tables.files import discard, write_files
from ruleweir_actions.tables.format import DataFile, PartitionValues, Snapshot, TableFormat
from ruleweir_actions.tables.partitions import parts_of, values_of, with_values
from ruleweir_actions.tables.schema import MADE_FROM, TableSchema
from ruleweir_actions.tables.settings import TableSettings


@dataclass
class Written:
    """The files of one batch. `snapshot` is None if the batch had no rows."""

    snapshot: Snapshot | None = None
    files: list[DataFile] = field(default_factory=list)
    rejected: dict[int, str] = field(default_factory=dict)
    rescued: int = 0
    notes: dict[str, Any] = field(default_factory=dict)


class BatchWriter:
    """Decodes batches under a table's schema and writes their files, in several threads at once."""

    def __init__(self, settings: TableSettings, table: TableFormat) -> None:
        self.encoder = Encoder(settings)
        self.schema = TableSchema(settings.partition_by)
        self._settings, self._table = settings, table
        self._decoder = Decoder(settings)
        self._evolution = Evolution(table, self.schema, self.encoder, settings.partition_by)
        self._writers = ThreadPoolExecutor(8, "partitions")
        self._has_rescued = False

    def close(self) -> None:
        self._writers.shutdown(wait=False, cancel_futures=True)

    def write(self, context: Context, batch: Batch, tag: str = "") -> Written:
        """With a tag, each row has it in `_made_from`, and each file in its name."""
        refusals = Refusals()
        while not context.cancelled.is_set():
            self.schema.follow(snapshot := self._table.load())
            with suppress(SchemaGrew):
                return self._write(context, batch, tag, snapshot, refusals)
        raise Cancelled("the attempt was cancelled")

    def screened(
        self, decoded: Iterator[MessageRows], snapshot: Snapshot, refusals: Refusals
    ) -> Iterator[MessageRows]:
        """Yield the rows that the table can take."""
        return refusals.without_refused(decoded, self.sent_columns(snapshot))

    def sent_columns(self, snapshot: Snapshot) -> pa.Schema:
        """Return the table's columns, less those that `partitionBy` computes."""
        return pa.schema(
            one for one in snapshot.schema if one.name.lower() not in self.schema.own_names
        )

    def store(
        self,
        context: Context,
        snapshot: Snapshot,
        values: PartitionValues,
        tables: Iterator[pa.Table],
        tag: str,
    ) -> list[DataFile]:
        """Write the rows of one partition."""
        rows = (as_stored(table, snapshot.schema) for table in tables)
        return write_files(snapshot, self.encoder, context, values, rows, tag)

    def _decode(
        self, context: Context, batch: Batch, snapshot: Snapshot | None, tag: str = ""
    ) -> tuple[Decoding, Snapshot | None, Iterator[MessageRows]]:
        """Start reading a batch, and give the table its columns. With no rows, give no snapshot."""
        reading = Decoding(self._decoder, self.schema)
        report_waiting(context, self._settings.dataset or context.rule, self.schema.waiting)
        if self._settings.proto_file and (waiting := self.schema.waiting):
            # Protobuf is read straight into the declared type, so it cannot keep the old one.
            raise NeedsAttention(
                f'"{waiting[0].path}" is {waiting[0].stored.sql()} in this table. Run '
                "`ruleweir repair` for this rule to change it, and then `ruleweir retry`."
            )
        rows = (one for one in reading.rows(batch.chunks()) if len(one.table))
        if (first := next(rows, None)) is None:
            return reading, None, rows
        # Another engine's table gains `_rescued` only once a value needs it.
        kept = [one for one in first.table.schema if one.name != RESCUED or self._has_rescued]
        wanted = pa.schema([*kept, *[(MADE_FROM, pa.string())] * bool(tag)])
        snapshot = self._evolution.holding(context, snapshot, wanted)
        self.schema.follow(snapshot)
        return reading, snapshot, chain([first], rows)

    def _write(
        self, context: Context, batch: Batch, tag: str, loaded: Snapshot | None, refusals: Refusals
    ) -> Written:
        reading, snapshot, decoded = self._decode(context, batch, loaded, tag)
        written, rescued = Written(snapshot), RescuedCounts()
        if snapshot:
            rows = self.screened(decoded, snapshot, refusals)
            has_rescued = RESCUED in snapshot.schema.names

            def write(values: PartitionValues, tables: Iterator[pa.Table]) -> list[DataFile]:
                def whole(table: pa.Table) -> pa.Table:
                    if not has_rescued and table[RESCUED].null_count < len(table):
                        self._has_rescued = True
                        raise SchemaGrew
                    rescued.add(table)
                    added = values | {MADE_FROM: tag} if tag else values
                    return with_values(table, added, snapshot.schema)

                return self.store(context, snapshot, values, map(whole, tables), tag)

            if snapshot.partition_columns or self._settings.partition_by:
                self._write_partitions(context, snapshot, reading, rows, write, written)
            else:
                written.files = write({}, (one.table for one in rows))
            report_rescued(context, reading.layout.stored.root, rescued)
        written.rejected = reading.rejected | refusals.reasons
        written.rescued += reading.rescued
        return written

    def _write_partitions(
        self,
        context: Context,
        snapshot: Snapshot,
        reading: Decoding,
        rows: Iterator[MessageRows],
        write: Callable[[PartitionValues, Iterator[pa.Table]], list[DataFile]],
        written: Written,
    ) -> None:
        parts, columns = parts_of(snapshot, self._settings.partition_by), reading.layout.stored.root
        fixed = {
            name: column
            for name, column in columns.written().items()
            if column.declared or name in snapshot.partition_columns
        }
        by_arrival = any(part.unit and not part.time for part in parts)
        with context.state.scratch() as scratch:
            sorter = Sorter(parts, scratch, fixed)
            for one in rows:
                sorter.add(one.table, one.arrived_ms() if by_arrival else [])
            writes = [
                self._writers.submit(write, values_of(snapshot, name), sorter.tables(name))
                for name in sorter.directories()
            ]
            wait(writes)  # They read the scratch file.
        written.files = [file for one in writes if not one.exception() for file in one.result()]
        if error := next(filter(None, (one.exception() for one in writes)), None):
            discard(snapshot, [file.name for file in written.files])
            raise error
        written.rescued, written.notes = sorter.rescued, {"bulk": list(sorter.bulk())}
        written.notes |= {"unknown": sorted(sorter.unknown), "unplaced": dict(sorter.unplaced)}
