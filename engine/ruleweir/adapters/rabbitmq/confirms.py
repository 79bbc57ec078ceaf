"""Publishing in bulk: frames go straight to the socket, and confirms are read beneath aiormq."""

import asyncio
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from pamqp import commands, frame

from ruleweir.errors import NeedsAttention, RuleweirError, Unavailable
from ruleweir.model import Outgoing

_METHOD, _HEADER, _BODY = 1, 2, 3
_ACK, _NACK, _RETURN = (struct.pack(">HH", 60, method) for method in (80, 120, 50))
_FRAME = struct.Struct(">BHI").pack
_CONTENT = struct.Struct(">BHIHHQ").pack
_TAG = struct.Struct(">QB").unpack_from
_END = b"\xce"
_UNROUTABLE = (
    'no queue is bound to "{}" with the key "{}". Bind one, or correct the exchange or topic.'
)


@dataclass(eq=False)
class _Request:
    messages: Sequence[Outgoing]
    unconfirmed: int
    done: asyncio.Future[None]

    def fail(self, error: RuleweirError) -> None:
        if not self.done.done():
            self.done.set_exception(error)


class Confirms:
    """One channel, which publishes to one exchange."""

    def __init__(self, channel: int, exchange: str, frame_max: int) -> None:
        self._channel = channel
        self._exchange = exchange
        self._step = (frame_max or 131_072) - 8
        self._open: dict[int, _Request] = {}
        """By delivery tag, in order."""
        self._next_tag = self._lowest = 1
        self._returned: commands.Basic.Return | None = None
        self._returned_body: list[bytes] = []
        self._returned_left = 0

    def prepare(
        self, messages: Sequence[Outgoing], mandatory: bool
    ) -> tuple[bytes, asyncio.Future[None]]:
        """The frames to send now, and a future that is done when all are confirmed."""
        channel, step = self._channel, self._step
        frames: list[bytes] = []
        for key, body, properties in messages:
            frames += (
                _publish_frame(channel, self._exchange, key, mandatory),
                _CONTENT(_HEADER, channel, 12 + len(properties), 60, 0, len(body)),
                properties,
                _END,
            )
            for start in range(0, len(body), step):
                piece = body[start : start + step]
                frames += (_FRAME(_BODY, channel, len(piece)), piece, _END)
        request = _Request(messages, len(messages), asyncio.get_running_loop().create_future())
        self._open.update(
            dict.fromkeys(range(self._next_tag, self._next_tag + len(messages)), request)
        )
        self._next_tag += len(messages)
        return b"".join(frames), request.done

    def take(self, raw: bytes) -> bool:
        """Whether this frame of the channel was about publishing."""
        if raw[0] == _HEADER:
            self._returned_left = int.from_bytes(raw[11:19], "big")
        elif raw[0] == _BODY:
            self._returned_body.append(raw[7:-1])
            self._returned_left -= len(raw) - 8
        elif raw[7:11] == _RETURN:
            method = frame.unmarshal(raw)[2]
            assert isinstance(method, commands.Basic.Return)
            self._returned, self._returned_body = method, []
        elif raw[7:11] in (_ACK, _NACK):
            tag, flags = _TAG(raw, 11)
            self._confirm(tag, multiple=bool(flags & 1), taken=raw[7:11] == _ACK)
        else:
            return False
        if raw[0] != _METHOD and not self._returned_left and self._returned:
            self._unroutable(self._returned.routing_key or "", b"".join(self._returned_body))
        return True

    def fail(self, error: RuleweirError) -> None:
        for request in self._open.values():
            request.fail(error)
        self._open.clear()

    def _confirm(self, tag: int, *, multiple: bool, taken: bool) -> None:
        for one in range(self._lowest, tag + 1) if multiple else (tag,):
            if request := self._open.pop(one, None):
                request.unconfirmed -= 1
                if not taken:
                    request.fail(Unavailable(f'a queue behind "{self._exchange}" is full or down'))
                elif not request.unconfirmed and not request.done.done():
                    request.done.set_result(None)
        while self._lowest < self._next_tag and self._lowest not in self._open:
            self._lowest += 1

    def _unroutable(self, key: str, body: bytes) -> None:
        """A return carries no tag, but it comes before its message's confirm."""
        for request in set(self._open.values()):
            waiting = () if request.done.done() else request.messages
            if any(sent.routing_key == key and sent.body == body for sent in waiting):
                request.fail(NeedsAttention(_UNROUTABLE.format(self._exchange, key)))


@lru_cache(maxsize=65_536)
def _publish_frame(channel: int, exchange: str, key: str, mandatory: bool) -> bytes:
    names = b"".join(bytes([len(name)]) + name for name in (exchange.encode(), key.encode()))
    payload = struct.pack(">HHH", 60, 40, 0) + names + bytes([mandatory])
    return _FRAME(_METHOD, channel, len(payload)) + payload + _END
