"""The messages that an action is given."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from ruleweir.language.json_text import write_json
from ruleweir.model import Chunk, Message, envelope
from ruleweir.records.messages import RecordReader


class Batch(ABC):
    """A run's messages. They stay on disk, and may be read any number of times."""

    one_by_one: bool = False
    """The rule is `immediate`, so each message is to be handled by itself."""
    reader: RecordReader = RecordReader()
    """Reads the records in its bodies, in the rule's format and as far as they pass its `when`."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def chunks(self) -> Iterator[Chunk]:
        """The messages in order, a few megabytes at a time."""

    def __iter__(self) -> Iterator[Message]:
        for chunk in self.chunks():
            yield from chunk


class Bodies(Batch):
    """A batch in memory. Each argument is one chunk, and keywords are those of its envelope."""

    def __init__(
        self, *chunks: Sequence[bytes], arrived_ms: int | None = None, **fields: Any
    ) -> None:
        self._chunks = chunks
        self._arrived_ms = time.time_ns() // 1_000_000 if arrived_ms is None else arrived_ms
        self._envelope = envelope.pack(**fields)

    @classmethod
    def of(cls, value: Any, arrived_ms: int | None = None) -> "Bodies":
        """A JSON value as one message or, if it is a list, as one for each item."""
        bodies = list(map(write_json, value if isinstance(value, list) else [value]))
        return cls(bodies, arrived_ms=arrived_ms, properties={"content_type": "application/json"})

    def __len__(self) -> int:
        return sum(map(len, self._chunks))

    def chunks(self) -> Iterator[Chunk]:
        first = 0
        for bodies in filter(None, self._chunks):
            size = len(bodies)
            yield Chunk(
                list(range(first, first + size)),
                list(bodies),
                [self._envelope] * size,
                [self._arrived_ms] * size,
            )
            first += size
