"""Sorting a batch's rows into partitions, in bounded memory."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from ruleweir.errors import NeedsAttention
from ruleweir.records.json import documents
from ruleweir.records.partitioning.spec import Part, can_name_a_directory
from ruleweir.records.schema import arrays
from ruleweir.records.schema.columns import RESCUED
from ruleweir.records.schema.fitting import pointer, to_micros

MOST_PARTITIONS = 50_000
_HELD_BYTES = 32 * 2**20


class Sorter:
    """A batch's rows by partition: 32 MiB in memory, and the rest in the caller's scratch file."""

    def __init__(self, parts: Sequence[Part], scratch: IO[bytes]) -> None:
        self.rescued = 0
        self.latest = 0
        """The latest of the rows' times, in epoch milliseconds."""
        self.unknown: set[str] = set()
        """The fields of `partitionBy` that the schema lacks, which suggests a typing error."""
        self._parts = parts
        self._scratch = scratch
        self._held: list[tuple[pa.Table, pa.Table]] = []
        self._held_bytes = 0
        self._pieces: dict[str, list[pa.Table | tuple[int, int]]] = defaultdict(list)
        self._schema: pa.Schema | None = None

    def add(self, table: pa.Table, arrived_ms: list[int]) -> None:
        keys = {}
        for at, part in enumerate(self._parts):
            if part.unit:
                keys[str(at)] = self._period(part, table, arrived_ms)
            else:
                keys[str(at)], table = self._value(part, table)
        # A reader takes a partition's column from the path, and objects to finding it twice.
        in_path = [part.field for part in self._parts if not part.own_names]
        table = table.drop_columns([name for name in in_path if name in table.column_names])
        self._held.append((table, pa.table(keys)))
        self._held_bytes += table.get_total_buffer_size()
        if self._held_bytes >= _HELD_BYTES:
            self._sort_held(spill=True)

    def directories(self) -> list[str]:
        self._sort_held(spill=False)
        return sorted(self._pieces)

    def tables(self, directory: str) -> Iterator[pa.Table]:
        """The rows of one partition. Several threads may call this at once."""
        for piece in self._pieces[directory]:
            if isinstance(piece, tuple):
                data = pa.py_buffer(os.pread(self._scratch.fileno(), piece[1], piece[0]))
                piece = pa.Table.from_batches([pa.ipc.read_record_batch(data, self._schema)])
            yield piece

    def _sort_held(self, *, spill: bool) -> None:
        if not self._held:
            return
        tables, keys = (pa.concat_tables(some) for some in zip(*self._held, strict=True))
        self._held, self._held_bytes, self._schema = [], 0, tables.schema
        numbered = keys.append_column("row", pa.arange(0, len(keys)))
        grouped = numbered.group_by(keys.column_names, use_threads=False)
        groups = grouped.aggregate([("row", "list")])
        if len(groups) > 1:
            tables = tables.take(pc.list_flatten(groups["row_list"]))
        sizes, start = pc.list_value_length(groups["row_list"]).to_pylist(), 0
        for values, size in zip(groups.select(keys.column_names).to_pylist(), sizes, strict=True):
            directory = "/".join(map(Part.directory, self._parts, values.values()))
            piece, start = tables.slice(start, size), start + size
            self._pieces[directory] += self._spilled(piece) if spill else [piece]
            if len(self._pieces) > MOST_PARTITIONS:
                raise NeedsAttention(
                    f"the batch spans over {MOST_PARTITIONS:,} partitions. Make partitionBy "
                    "coarser, or the window smaller."
                )
        self._scratch.flush()

    def _spilled(self, table: pa.Table) -> Iterator[tuple[int, int]]:
        for batch in table.to_batches():
            yield self._scratch.tell(), self._scratch.write(batch.serialize())

    def _period(self, part: Part, table: pa.Table, arrived_ms: list[int]) -> pa.Array:
        if part.time:
            times = _as_times(self._field(table, part.time))
        else:
            times = pa.array(arrived_ms, pa.timestamp("ms", "UTC")).cast(arrays.TIMESTAMP)
        self.latest = max(self.latest, (pc.max(times.cast(pa.int64())).as_py() or 0) // 1000)
        return pc.floor_temporal(times.cast(pa.timestamp("us")), unit=part.unit)

    def _value(self, part: Part, table: pa.Table) -> tuple[pa.Array, pa.Table]:
        values = self._field(table, part.field)
        if pa.types.is_nested(values.type) or pa.types.is_binary(values.type):
            raise NeedsAttention(
                f'"{part.field}" is not a plain value. Partition by another field.'
            )
        texts = values.cast(pa.string())
        distinct = pc.unique(texts).drop_null().to_pylist()
        odd = [one for one in distinct if not can_name_a_directory(one)]
        if not odd:
            return texts, table
        is_odd = pc.is_in(texts, pa.array(odd))
        if not part.own_names:
            table = self._rescue(table, part.field, pc.if_else(is_odd, texts, None))
        return pc.if_else(is_odd, None, texts), table

    def _rescue(self, table: pa.Table, name: str, values: pa.Array) -> pa.Table:
        """The path cannot hold these values, and the file has no column for them."""
        self.rescued += len(values) - values.null_count
        key = documents.dumps(f"/{pointer(name)}")
        cells = [
            old
            if value is None
            else f"{{{key}:{documents.dumps(value)}{f',{old[1:]}' if old else '}'}"
            for old, value in zip(table[RESCUED].to_pylist(), values.to_pylist(), strict=True)
        ]
        at = table.schema.get_field_index(RESCUED)
        return table.set_column(at, RESCUED, pa.array(cells, pa.string()))

    def _field(self, table: pa.Table, path: str) -> pa.Array:
        first, *rest = path.split(".")
        values = table[first].combine_chunks() if first in table.column_names else None
        for name in rest:
            inner = values.type.names if isinstance(values, pa.StructArray) else ()
            values = pc.struct_field(values, [name]) if name in inner else None
        if values is None:
            self.unknown.add(path)
            return pa.nulls(len(table), pa.string())
        return values


def _as_times(values: pa.Array) -> pa.Array:
    """A field need not be declared a timestamp to give its row a time."""
    if pa.types.is_temporal(values.type):
        return values.cast(pa.timestamp("us")).cast(arrays.TIMESTAMP)
    with suppress(pa.ArrowInvalid):
        if pa.types.is_string(values.type):
            return arrays.timestamps_from_text(values)
        if pa.types.is_integer(values.type):
            return arrays.timestamps_from_numbers(values.cast(pa.int64()), "")
    sent = [documents.Number(one) if type(one) is float else one for one in values.to_pylist()]
    return pa.array(map(to_micros, sent), pa.int64()).cast(arrays.TIMESTAMP)
