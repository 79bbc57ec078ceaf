"""Typed rows in the place of messages, so that every action can take a transform's result."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from ruleweir.language.json_text import write_json
from ruleweir.model import Chunk
from ruleweir.records.schema.columns import RESCUED

BINARY_HEADER = "x-ruleweir-binary"
"""On the dead letter of a row, this lists the fields whose Base64 text stands for bytes."""


class RowChunk(Chunk):
    """A chunk with a message for each row of `table`. Its bodies are made only if they are read."""

    def __init__(
        self, table: pa.Table, numbers: list[int], envelopes: list[bytes], arrived_ms: list[int]
    ) -> None:
        self.table = table
        self.numbers, self.envelopes, self.arrived_ms = numbers, envelopes, arrived_ms
        self.known_plain = False
        self._bodies: list[bytes] | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def bodies(self) -> list[bytes]:  # type: ignore[override]
        """Each row as a JSON object. A decimal keeps its digits, and a time is in ISO 8601."""
        if self._bodies is None:
            self._bodies = list(map(write_json, json_rows(self.table)))
        return self._bodies

    def only(self, positions: Sequence[int]) -> "RowChunk":
        return RowChunk(
            self.table.take(pa.array(positions, pa.int64())),
            [self.numbers[at] for at in positions],
            [self.envelopes[at] for at in positions],
            [self.arrived_ms[at] for at in positions],
        )


def binary_fields(chunk: Chunk) -> list[str]:
    """Return the fields that are Base64 text in the chunk's bodies, and bytes in its rows."""
    if not isinstance(chunk, RowChunk):
        return []
    kinds = (pa.binary(), pa.large_binary())
    return [field.name for field in chunk.table.schema if field.type in kinds]


def json_rows(table: pa.Table) -> list[dict[str, Any]]:
    """Return the rows as objects. Only a row that has rescued values has the key `_rescued`."""
    rows: list[dict[str, Any]] = table.to_pylist(maps_as_pydicts="lossy")
    if RESCUED in table.column_names:
        for row in rows:
            if row[RESCUED] is None:
                del row[RESCUED]
    return rows
