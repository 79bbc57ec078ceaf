"""Tables of any size, as Arrow batches that can be read again."""

import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import IO, NamedTuple, Protocol

import pyarrow as pa

_HELD_BYTES = 32 * 2**20


class Records(Protocol):
    """What a transform reads. A query may read it several times, and two readings may overlap."""

    @property
    def schema(self) -> pa.Schema: ...

    def batches(self) -> Iterable[pa.RecordBatch]:
        """Start a new reading. Every batch has `schema`."""


class HeldRecords(NamedTuple):
    """Records that are all in memory."""

    schema: pa.Schema
    held: list[pa.RecordBatch]

    def batches(self) -> Iterable[pa.RecordBatch]:
        return self.held


class Shelf:
    """Records that are added in order: 32 MiB stay in memory, and the rest go to a scratch file."""

    def __init__(self, schema: pa.Schema, scratch: Callable[[], IO[bytes]]) -> None:
        self.schema = schema
        self.rows = 0
        self.size = 0
        """The bytes of all its batches."""
        self._scratch = scratch
        self._file: IO[bytes] | None = None
        self._pieces: list[pa.RecordBatch | tuple[int, int]] = []

    def add(self, batch: pa.RecordBatch) -> None:
        self.rows += len(batch)
        self.size += batch.get_total_buffer_size()
        if self.size <= _HELD_BYTES:
            self._pieces.append(batch)
            return
        if self._file is None:
            self._file = self._scratch()
            weakref.finalize(self, self._file.close)
        self._pieces.append((self._file.tell(), self._file.write(batch.serialize())))
        self._file.flush()

    def batches(self) -> Iterator[pa.RecordBatch]:
        for piece in self._pieces:
            if isinstance(piece, tuple):
                assert self._file
                data = os.pread(self._file.fileno(), piece[1], piece[0])
                piece = pa.ipc.read_record_batch(pa.py_buffer(data), self.schema)
            yield piece
