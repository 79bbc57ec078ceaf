"""A run's messages, as its actions read them."""

import threading
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import chain

from msgspec.structs import replace

from ruleweir.action import Batch
from ruleweir.errors import BadMessage, Cancelled
from ruleweir.language.secrets import mask
from ruleweir.model import Chunk, DeadLetter, Refusal, Run, envelope, note_of
from ruleweir.model.ports import Spool
from ruleweir.records.encodings import decompressed
from ruleweir.records.messages import RecordReader

_LONGEST_REASON = 1000


class SpooledBatch(Batch):
    """The run's range of the spool, decompressed, less what has already become a dead letter."""

    def __init__(
        self,
        spool: Spool | None,
        run: Run,
        cancelled: threading.Event,
        *,
        one_by_one: bool = False,
        reader: RecordReader = Batch.reader,
    ) -> None:
        self.one_by_one = one_by_one
        self.reader = reader.decompressed()
        self._encoding = reader.encoding
        self._unreadable: dict[int, str] = {}
        self._spool = spool
        self._run = run
        self._cancelled = cancelled
        self._length = run.kept
        self._edges = list(chain.from_iterable(run.dead))
        self._missing: set[int] = set()
        self._checked = not self._length

    def __len__(self) -> int:
        return self._length

    def arrival_of_rows(self) -> int:
        """When rows that are made from the run count as having arrived. It blocks.

        That is with its last message, so that partitions by arrival hold both. A window's close
        would be the first instant of the next period.
        """
        run = self._run
        if self._spool and run.messages:
            return self._spool.arrived_at(run.first + run.messages - 1) or run.time.start
        return run.logical_time

    def holds(self, number: int) -> bool:
        run = self._run
        return 0 <= number - run.first < run.messages and bisect_right(self._edges, number) % 2 == 0

    def chunks(self) -> Iterator[Chunk]:
        chunks = decompressed(self._spooled(), self._unreadable, self._encoding)
        return self._trimmed(chunks) if self._run.trimmed else chunks

    def _trimmed(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """The messages without the records that `dedupe` has dropped."""
        dropped = dict(self._run.trimmed)
        for chunk in chunks:
            for at, number in enumerate(chunk.numbers):
                if number in dropped:
                    # If an edit has made it unreadable, the action refuses it.
                    with suppress(BadMessage):
                        chunk.bodies[at], chunk.envelopes[at] = self.reader.with_records(
                            chunk.bodies[at], chunk.envelopes[at], set(dropped[number]), keep=False
                        )
            yield chunk

    def _spooled(self) -> Iterator[Chunk]:
        if self._spool is None:
            return
        expected, end = self._run.first, self._run.first + self._run.messages
        for chunk in self._spool.read(expected, end):
            if self._cancelled.is_set():
                raise Cancelled("the attempt was cancelled")
            after = chunk.numbers[-1] + 1
            if len(chunk) != after - expected:
                self._missing.update(set(range(expected, after)).difference(chunk.numbers))
            expected = after
            if self._edges:
                chunk = chunk.only([at for at, n in enumerate(chunk.numbers) if self.holds(n)])
            if chunk:
                yield chunk
        self._missing.update(range(expected, end))
        self._checked = True

    @property
    def checked(self) -> bool:
        """Whether it has been read to its end, so that any damage is known."""
        return self._checked

    def check(self) -> None:
        for _ in self._spooled():
            pass

    def damaged(self) -> dict[int, str]:
        if not self._missing or self._spool is None:
            return dict(self._unreadable)
        lost = dict.fromkeys(filter(self.holds, self._missing), self._spool.damage_note())
        return self._unreadable | lost


def letter_reason(reason: object) -> str:
    return mask(str(reason))[:_LONGEST_REASON]


class DeadLetters:
    """Rejected messages with their bytes, read from the spool each time that they are needed."""

    def __init__(
        self, spool: Spool, run: Run, reasons: Mapping[int, str], renote: Callable[[bytes], bytes]
    ) -> None:
        """`renote` makes a letter's note from the one that its message had, which may be empty."""
        self._renote = cache(renote)
        self._spool = spool
        self._run = run
        self._reasons = reasons
        self._dropped = dict(run.trimmed)

    def __iter__(self) -> Iterator[DeadLetter]:
        unread = set(self._reasons)
        for chunk in self._spool.read(min(unread), max(unread) + 1):
            for message in chunk.only([at for at, n in enumerate(chunk.numbers) if n in unread]):
                unread.remove(message.number)
                yield self._letter(
                    message.number, message.body, message.envelope, message.arrived_ms
                )
        for number in sorted(unread):
            yield self._letter(number, b"", envelope.pack(), 0)

    def _letter(self, number: int, body: bytes, wrapping: bytes, arrived_at: int) -> DeadLetter:
        reason = letter_reason(self._reasons[number])
        before = note_of(wrapping)
        note = self._renote(before)
        if number in self._dropped and (refusal := Refusal.decoded(note)):
            note = replace(refusal, dropped=self._dropped[number]).encoded()
        wrapping = wrapping.removesuffix(before) + note
        return DeadLetter(self._run.rule, self._run.id, number, reason, body, wrapping, arrived_at)
