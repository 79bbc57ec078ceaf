"""A transform's result, as the batch that an action gets."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from ruleweir.action import Batch
from ruleweir.model import Chunk, envelope
from ruleweir.records.messages import JSON_TYPE
from ruleweir.records.row_chunk import RowChunk
from ruleweir.records.schema.arrays import TIMESTAMP
from ruleweir.records.schema.columns import METADATA
from ruleweir.records.transform.tables import Shelf

_LONGEST_KEY = 255


class Transformed(Batch):
    """Rows, numbered from 0, and after them the replayed dead letters that were rows already."""

    def __init__(
        self,
        rows: Shelf | None,
        replayed: Sequence[Chunk],
        arrived_ms: int,
        routing_key: str,
        *,
        one_by_one: bool,
    ) -> None:
        """A row has this arrival and key unless it has `_arrived_at` or `_routing_key`."""
        self.rows, self.replayed = rows, replayed
        self.arrived_ms, self.routing_key = arrived_ms, routing_key
        self.one_by_one = one_by_one

    def __len__(self) -> int:
        return (self.rows.rows if self.rows else 0) + sum(map(len, self.replayed))

    def chunks(self) -> Iterator[Chunk]:
        first = 0
        for batch in filter(len, self.rows.batches() if self.rows else ()):
            numbers = list(range(first, first := first + len(batch)))
            table = pa.Table.from_batches([batch])
            yield RowChunk(table, numbers, self._envelopes(batch), self._arrivals(batch))
        for chunk in self.replayed:
            numbers = list(range(first, first := first + len(chunk)))
            yield Chunk(numbers, chunk.bodies, chunk.envelopes, chunk.arrived_ms)

    def _envelopes(self, batch: pa.RecordBatch) -> list[bytes]:
        if (keys := _column(batch, METADATA["routingKey"], pa.string())) is None:
            return [_envelope(self.routing_key)] * len(batch)
        return list(map(_envelope, keys.fill_null(self.routing_key).to_pylist()))

    def _arrivals(self, batch: pa.RecordBatch) -> list[int]:
        if (times := _column(batch, METADATA["arrivedAt"], TIMESTAMP)) is None:
            return [self.arrived_ms] * len(batch)
        return list(pc.divide(times.cast(pa.int64()), 1000).fill_null(self.arrived_ms).to_pylist())


def _column(batch: pa.RecordBatch, name: str, kind: pa.DataType) -> pa.Array | None:
    at = batch.schema.get_field_index(name)
    return batch.column(at) if at >= 0 and batch.schema.field(at).type == kind else None


@lru_cache(4096)
def _envelope(routing_key: str) -> bytes:
    key = routing_key.encode()[:_LONGEST_KEY].decode(errors="ignore")
    return envelope.pack(routing_key=key, properties={"content_type": JSON_TYPE})
