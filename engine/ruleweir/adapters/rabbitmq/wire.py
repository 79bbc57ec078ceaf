"""The socket beneath aiormq, where deliveries are taken out before it decodes them."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import aiormq
from yarl import URL

from ruleweir.adapters.rabbitmq.slicer import BadFrame, Slicer
from ruleweir.model import Group

_HEARTBEAT = b"\x08\x00\x00\x00\x00\x00\x00\xce"
# Prefetch counts messages, not bytes. This bounds memory when they are large.
_MOST_BUFFERED = 12 * 2**20
# While a spool cannot be written. The broker drops a connection that is not read for long.
_MOST_KEPT = 256 * 2**20
_holding: dict["Wire", int] = {}
"""Those that share that much at the moment, and the bytes that each holds."""
# In a flood, letting the socket fill for a moment saves both ends most of their wake-ups.
_FLOOD, _GOOD_READ, _BREATH_SECONDS = 20, 128 * 1024, 0.003


class Wire(asyncio.StreamReaderProtocol, aiormq.TransportFactory):
    """Serves one connection, so a delivery tag can never meet a later channel."""

    def __init__(self) -> None:
        self._reader = asyncio.StreamReader()
        super().__init__(self._reader)
        self.changed = asyncio.Event()
        """Set when messages come or the socket closes."""
        self.failure: str | None = None
        self.takers: dict[int, Callable[[bytes], bool]] = {}
        """By channel, who gets a first look at its frames."""
        self._slicer = Slicer()
        self._socket: asyncio.Transport | None = None
        self._buffered = self._taken = 0
        self._most = _MOST_BUFFERED
        self._least_waiting, self._breath = _FLOOD, _BREATH_SECONDS
        self._clock = asyncio.get_running_loop().time
        self.heard_at = self._vouched_at = self._clock()

    async def create(
        self, url: URL, **options: Any
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        provider = options["ssl_context_provider"]
        tls = await provider.get_context() if url.scheme == "amqps" else None
        loop = asyncio.get_running_loop()
        self._socket, _ = await loop.create_connection(
            lambda: self, url.host or "localhost", url.port or 0, ssl=tls
        )
        return self._reader, asyncio.StreamWriter(self._socket, self, self._reader, loop)

    @property
    def waiting(self) -> int:
        return len(self._slicer)

    def take(self) -> Group:
        """Its bytes still count as held, until `release`."""
        self._taken, self._buffered = self._buffered, 0
        self._resume()
        return self._slicer.take()

    def release(self) -> None:
        if self._taken:
            self._taken, self.heard_at = 0, self._clock()
            if not self._buffered:
                _holding.pop(self, None)
            elif self in _holding:
                _holding[self] = self._buffered
            self._resume()

    @contextmanager
    def unhurried(self, seconds: float) -> Iterator[None]:
        """Nobody will take anything for that long, so a few reads are enough."""
        self._least_waiting, self._breath = 0, max(seconds / 3, _BREATH_SECONDS)
        try:
            yield
        finally:
            self._least_waiting, self._breath = _FLOOD, _BREATH_SECONDS
            self._resume()

    def read_ahead(self) -> None:
        """Take in what is still on its way, though nobody asks for it yet."""
        self._most = _MOST_KEPT
        self._resume()

    def write(self, frames: bytes) -> None:
        if self._socket and not self._socket.is_closing():
            self._socket.write(frames)

    def fail(self, reason: str) -> None:
        self.failure = self.failure or reason
        self.changed.set()

    def abort(self) -> None:
        if self._socket:
            self._socket.abort()

    def data_received(self, data: bytes) -> None:
        self.heard_at = self._clock()
        try:
            frames = self._slicer.feed(data)
        except BadFrame as error:
            self.fail(str(error))
            self.abort()
            return
        if self.waiting:
            self.changed.set()
            self._buffered += len(data)
            _holding[self] = self._buffered + self._taken
            is_full = self.is_full
            is_early = self.waiting > self._least_waiting and len(data) < _GOOD_READ
            if self._socket and (is_full or is_early):
                self._socket.pause_reading()
                if not is_full:
                    asyncio.get_running_loop().call_later(self._breath, self._resume)
        others = b"".join(frame for frame in frames if not self._is_taken(frame))
        if not others and (self.waiting or frames) and self.heard_at - self._vouched_at > 1:
            # A busy broker sends no heartbeats, and aiormq sees none of what we take.
            others, self._vouched_at = _HEARTBEAT, self.heard_at
        if others:
            super().data_received(others)

    @property
    def is_full(self) -> bool:
        """All the connections hold too much, and this one more than its share."""
        is_greedy = (self._buffered + self._taken) * len(_holding) > self._most
        return is_greedy and sum(_holding.values()) > self._most

    def _resume(self) -> None:
        if self._socket and not self._socket.is_closing() and not self.is_full:
            self._socket.resume_reading()

    def _is_taken(self, frame: bytes) -> bool:
        taker = self.takers.get(frame[1] << 8 | frame[2])
        return taker is not None and taker(frame)

    def eof_received(self) -> bool:
        super().eof_received()
        return False

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        _holding.pop(self, None)
        self.fail(f"the connection was lost{f': {error}' if error else ''}")
