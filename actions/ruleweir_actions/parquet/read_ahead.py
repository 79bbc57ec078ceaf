"""Converting the bodies of several small batches to Arrow in one step."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from ruleweir.action import Batch, Chunk
from ruleweir.records.decoder import Decoding

# Enough to spread what a conversion costs whatever its size, and little enough to stay in a cache.
_BYTES_AT_ONCE = 2**20


class _Begun(Batch):
    """A batch whose first chunk has been read. Only the first reading takes it from memory."""

    def __init__(self, batch: Batch) -> None:
        self._batch, self._rest = batch, batch.chunks()
        self.first = next(self._rest, None)

    def __len__(self) -> int:
        return len(self._batch)

    def chunks(self) -> Iterator[Chunk]:
        first, self.first = self.first, None
        return self._batch.chunks() if first is None else chain([first], self._rest)


def read_ahead(batches: Iterable[Batch], reading: Callable[[], Decoding]) -> Iterator[Batch]:
    """The same batches, which give the same rows, with as much as possible already converted."""
    begun: list[_Begun] = []
    size = 0
    for batch in map(_Begun, batches):
        begun.append(batch)
        size += sum(map(len, batch.first.bodies)) if type(batch.first) is Chunk else _BYTES_AT_ONCE
        if size >= _BYTES_AT_ONCE:
            yield from _converted(begun, reading)
            begun, size = [], 0
    yield from _converted(begun, reading)


def _converted(begun: list[_Begun], reading: Callable[[], Decoding]) -> list[_Begun]:
    chunks = [one.first for one in begun if type(one.first) is Chunk]
    if len(begun) == len(chunks) > 1:
        for one, chunk in zip(begun, reading().converted_together(chunks), strict=True):
            one.first = chunk
    return begun
