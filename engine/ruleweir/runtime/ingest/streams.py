"""Where a rule stands in a RabbitMQ stream.

The position is stored with the spool's totals. Where the next reader may be another node it is
also kept in the store, a group behind at most.
"""

import asyncio
import zlib
from datetime import datetime
from itertools import pairwise
from typing import NoReturn

from ruleweir import log
from ruleweir.errors import NeedsAttention, Unavailable
from ruleweir.language.secrets import mask
from ruleweir.model import Change, Group, Position, Run, RunStatus, envelope
from ruleweir.model.ports import PREFETCH, Session, Spool
from ruleweir.runtime.current_rule import CurrentRule
from ruleweir.runtime.services import Services

_ANSWER_SECONDS = 5


class StreamReader:
    def __init__(
        self,
        services: Services,
        current: CurrentRule,
        spool: Spool,
        stream: str,
        start: str | datetime,
    ) -> None:
        self._services, self._current = services, current
        self._spool = spool
        self._stream = stream
        self._id = zlib.crc32(stream.encode()) | 1  # Another stream's offset means nothing here.
        self._start = start
        self._key = f"stream:{current.rule.key}"
        self._at: Position | None = None
        self._unproven = self._was_silent = False
        self._suspect_below = 0

    async def subscribe(self, session: Session, prefetch: int) -> None:
        """It asks again for the last message that it read, as proof that the stream is the same."""
        services, at = self._services, self._spool.totals.position
        if services.store.is_shared:
            stored = (await services.in_worker(services.store.load, self._key))[1]
            at = Position(*stored or (0, 0))
            self._suspect_below = at.offset + PREFETCH
        self._at = at if at.stream == self._id else None
        self._unproven = bool(self._at and at.offset)
        start = max(at.offset - 1, 0) if self._at else self._start
        await session.subscribe(self._stream, start, prefetch)
        if self._at is None and self._start == "last":
            # If the stream is empty now, "last" must not skip what comes while the engine is down.
            await self._move_to_start()

    async def receive(self, session: Session) -> Group | None:
        """The next new messages. Offsets that were passed over are reported."""
        while group := await (self._proven(session) if self._unproven else session.receive()):
            if group.bodies:
                await self._check_offsets(group)
                if _offset(group.envelopes[0]) < self._suspect_below:
                    group = Group(list(map(envelope.as_redelivered, group.envelopes)), group.bodies)
                return group
        return None

    def position_after(self, group: Group) -> Position:
        return Position.after(self._id, group.envelopes[-1], group.bodies[-1])

    async def advance(self, position: Position) -> None:
        """Called once the spool holds all before it."""
        self._at = position
        if self._services.store.is_shared:
            await self._services.commit(Change(saves={self._key: position}))

    async def _proven(self, session: Session) -> Group | None:
        assert self._at
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                group = await session.receive()
        except TimeoutError:
            # Asked for an offset past its end, a stream sends nothing until it has grown that far.
            await session.is_drained(self._stream)  # Raises if it is the broker that is silent.
            if self._was_silent:
                await self._start_anew("it no longer reaches")
            self._was_silent = True
            raise Unavailable(f'the stream "{self._stream}" does not answer') from None
        self._unproven = self._was_silent = False
        if group is None or _offset(group.envelopes[0]) >= self._at.offset:
            return group
        if Position.after(self._id, group.envelopes[0], group.bodies[0]) != self._at:
            await self._start_anew("another message has")
        await session.ack(group.only([0]))
        return Group(group.envelopes[1:], group.bodies[1:])

    async def _start_anew(self, sign: str) -> NoReturn:
        assert self._at
        await self._report(
            f"{sign} offset {self._at.offset - 1}: it was made anew, and is read from its start"
        )
        await self._move_to_start()
        raise Unavailable(f'the stream "{self._stream}" was made anew')

    async def _check_offsets(self, group: Group) -> None:
        """The broker spends one offset on its own records whenever it starts a segment."""
        first, last = _offset(group.envelopes[0]), _offset(group.envelopes[-1])
        expected = (self._at and self._at.offset) or first
        if last + 1 - expected <= len(group.bodies):
            return
        for before, after in pairwise([expected - 1, *map(_offset, group.envelopes)]):
            if after - before == 2:
                log.info("stream.empty_offset", rule=self._current.rule.name, offset=before + 1)
            elif after - before > 2:
                await self._report(
                    f"the offsets {before + 1} to {after - 1} were lost to retention, "
                    "or hold no message"
                )

    async def _move_to_start(self) -> None:
        services, start = self._services, Position(self._id, 0)
        await services.in_worker(self._spool.append, Group([], []), services.clock(), 0, start)
        await self.advance(start)

    async def _report(self, text: str) -> None:
        services, rule, now = self._services, self._current.rule, self._services.clock()
        reason = mask(f'the stream "{self._stream}": {text}')
        log.error("stream.gap", rule=rule.name, reason=reason)
        gap = Run(
            services.new_id(),
            rule.key,
            "stream",
            now,
            RunStatus.SKIPPED,
            now,
            open=False,
            finished_at=now,
            reason=reason,
        )
        await services.commit(Change(new_runs=[gap]))


def _offset(wrapping: bytes) -> int:
    offset = envelope.stream_offset(wrapping)
    if offset is None:
        raise NeedsAttention(
            'this queue is not a stream. Give the input the type "MQ", or another MQName.'
        )
    return offset
