"""Sorting a batch's rows into partitions, in bounded memory."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from ruleweir.errors import NeedsAttention
from ruleweir.records.json import documents
from ruleweir.records.partitioning import values as row_values
from ruleweir.records.partitioning.names import can_name_a_directory
from ruleweir.records.partitioning.spec import Part
from ruleweir.records.schema import arrays
from ruleweir.records.schema.columns import RESCUED, Column, Kind
from ruleweir.records.schema.fitting import pointer, scalar_kind

MOST_PARTITIONS = 50_000
_HELD_BYTES = 32 * 2**20


class Sorter:
    """A batch's rows by partition: 32 MiB in memory, and the rest in the caller's scratch file.

    Call `add` for each table, then `directories`, and then `tables` for each directory.
    `declared` has the columns of the top-level fields whose types the rule fixes.
    """

    def __init__(
        self, parts: Sequence[Part], scratch: IO[bytes], declared: Mapping[str, Column]
    ) -> None:
        self.rescued = 0
        """How many values this put into `_rescued`, less those that it took out for a path."""
        self.unknown: set[str] = set()
        """The fields of `partitionBy` that the schema lacks, which suggests a typing error."""
        self.unplaced: Counter[str] = Counter()
        """How many rows went to the default partition, by the field that sent them there."""
        self.size = 0
        """The bytes of all the rows."""
        self._parts = parts
        self._scratch = scratch
        self._declared = declared
        self._rows = 0
        self._bulks: list[tuple[int, int]] = []
        self._misfits: Counter[tuple[str, Kind | None]] = Counter()
        self._held: list[tuple[pa.Table, list[pa.Array]]] = []
        self._held_bytes = 0
        self._pieces: dict[str, list[pa.Table | tuple[int, int]]] = defaultdict(list)
        self._schema: pa.Schema | None = None

    def add(self, table: pa.Table, arrived_ms: list[int]) -> None:
        keys = []
        for part in self._parts:
            if part.unit:
                key = self._periods(part, table, arrived_ms)
            else:
                key, table = self._texts(part, table)
            if key.null_count:
                self.unplaced[part.field or part.time] += key.null_count
            keys.append(key)
        # A reader takes a partition's column from the path, and objects to finding it twice.
        in_path = [part.field for part in self._parts if not part.own_names]
        table = table.drop_columns([name for name in in_path if name in table.column_names])
        self._held.append((table, keys))
        self._rows += len(table)
        self._held_bytes += (size := table.get_total_buffer_size())
        self.size += size
        if self._held_bytes >= _HELD_BYTES:
            self._sort_held(spill=True)

    def bulk(self) -> tuple[int, int]:
        """The lower median of the rows' times, and their count. Each table gives one median."""
        total, seen = sum(rows for _, rows in self._bulks), 0
        for time, rows in sorted(self._bulks):
            if 2 * (seen := seen + rows) >= total:
                return time, total
        return 0, 0

    def better_kinds(self) -> dict[str, Kind]:
        """The fields in the path for which most rows had another kind than their column has."""
        return {
            name: kind
            for (name, kind), count in self._misfits.items()
            if kind and 2 * count > self._rows
        }

    def directories(self) -> list[str]:
        """The partitions that have rows, as Hive spells them."""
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
        held, self._held, self._held_bytes = self._held, [], 0
        if not any(len(table) for table, _ in held):
            return
        rows = pa.concat_tables(table for table, _ in held)
        keys = [pa.concat_arrays(some) for some in zip(*(keys for _, keys in held), strict=True)]
        self._schema = rows.schema
        order, sizes = _grouped(keys)
        if len(sizes) > 1:
            rows = rows.take(order)
        starts = [0, *accumulate(sizes[:-1])]
        firsts = order.take(pa.array(starts, pa.int64()))
        steps = [
            _directories(part, key.take(firsts).to_pylist())
            for part, key in zip(self._parts, keys, strict=True)
        ]
        for start, size, *path in zip(starts, sizes, *steps, strict=True):
            piece = rows.slice(start, size)
            self._pieces["/".join(path)] += self._spilled(piece) if spill else [piece]
            if len(self._pieces) > MOST_PARTITIONS:
                raise NeedsAttention(
                    f"the batch spans over {MOST_PARTITIONS:,} partitions. Make partitionBy "
                    "coarser, or the window smaller."
                )
        if spill:
            self._scratch.flush()

    def _spilled(self, table: pa.Table) -> Iterator[tuple[int, int]]:
        for batch in table.to_batches():
            yield self._scratch.tell(), self._scratch.write(batch.serialize())

    def _periods(self, part: Part, table: pa.Table, arrived_ms: list[int]) -> pa.Array:
        if part.time:
            values = self._column(table, part.time)
            if part.timezone and _holds_days(self._declared.get(part.time)):
                values = values.cast(pa.date32(), safe=False)
            times = row_values.times_of(values, self._misfits_of(table, part.time, values), part)
        else:
            times = pa.array(arrived_ms, pa.timestamp("ms", "UTC")).cast(arrays.TIMESTAMP)
        if rows := len(times) - times.null_count:
            median = pc.quantile(times.cast(pa.int64()), 0.5, interpolation="lower")[0].as_py()
            self._bulks.append((median // 1000, rows))
        return row_values.periods_of(times, part)

    def _texts(self, part: Part, table: pa.Table) -> tuple[pa.Array, pa.Table]:
        """Each row's value, and the table with `_rescued` holding just what the path cannot."""
        name, values = part.field, self._column(table, part.field)
        is_declared = name in self._declared
        misfits = {} if is_declared else self._misfits_of(table, name, values)
        homeless: dict[int, Any] = {}
        if pa.types.is_nested(values.type) or pa.types.is_binary(values.type):
            if is_declared:
                raise NeedsAttention(f'"{name}" is not a plain value. Partition by another field.')
            homeless, texts = _by_row(values), pa.nulls(len(table), pa.string())
        else:
            texts = values.cast(pa.string())
        found = {row: row_values.as_text(value) for row, value in misfits.items()}
        misfits = {row: misfits[row] for row, text in found.items() if can_name_a_directory(text)}
        if misfits:
            listed = texts.to_pylist()
            for row in misfits:
                listed[row] = found[row]
            texts = pa.array(listed, pa.string())
        distinct = pc.unique(texts).drop_null().to_pylist()
        if odd := [one for one in distinct if not can_name_a_directory(one)]:
            is_odd = pc.is_in(texts, pa.array(odd))
            homeless |= _by_row(pc.if_else(is_odd, texts, None))
            texts = pc.if_else(is_odd, None, texts)
        if part.own_names or not (homeless or misfits):
            return texts, table
        self._misfits.update((name, scalar_kind(value)) for value in misfits.values())
        self.rescued += len(homeless) - len(misfits)
        return texts, _with_rescued(table, name, homeless | dict.fromkeys(misfits))

    def _column(self, table: pa.Table, path: str) -> pa.Array:
        if (values := row_values.column_at(table, path)) is None:
            self.unknown.add(path)
            return pa.nulls(len(table), pa.string())
        return values

    def _misfits_of(self, table: pa.Table, path: str, values: pa.Array) -> dict[int, Any]:
        if misfits := row_values.rescued_at(table, path, values):
            self.unknown.discard(path)
        return misfits


def _holds_days(column: Column | None) -> bool:
    """Such a column stores a day as midnight in UTC, which is the day before further west."""
    return bool(column and column.format and not re.search("%[HIXTc]", column.format))


def _grouped(keys: list[pa.Array]) -> tuple[pa.Array, list[int]]:
    """An order of the rows that puts equal keys together and is stable, and the groups' sizes."""
    first, *rest = (key.dictionary_encode("encode") for key in keys)
    codes = first.indices
    for key in rest:
        joined = pc.multiply(codes, pa.scalar(len(key.dictionary), pa.int64()))
        codes = pc.add(joined, key.indices).dictionary_encode().indices
    # Codes and their counts are both numbered in the order in which they first appear.
    return pc.array_sort_indices(codes), codes.value_counts().field("counts").to_pylist()


def _directories(part: Part, values: list[Any]) -> list[str]:
    named = {value: part.directory(value) for value in set(values)}
    return [named[value] for value in values]


def _by_row(values: pa.Array) -> dict[int, Any]:
    listed = values.to_pylist(maps_as_pydicts="lossy")
    return {row: value for row, value in enumerate(listed) if value is not None}


def _with_rescued(table: pa.Table, name: str, changes: dict[int, Any]) -> pa.Table:
    """Set a field's value in `_rescued` for some rows. None takes it out."""
    cells, key = table[RESCUED].to_pylist(), f"/{pointer(name)}"
    for row, value in changes.items():
        others = {at: one for at, one in row_values.rescued_in(cells[row]).items() if at != key}
        rescued = others if value is None else {key: value} | others
        cells[row] = documents.dumps(rescued) if rescued else None
    at = table.schema.get_field_index(RESCUED)
    return table.set_column(at, RESCUED, pa.array(cells, pa.string()))
