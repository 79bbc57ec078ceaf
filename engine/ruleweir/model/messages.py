"""Messages on their way in and out."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from ruleweir.adapters.rabbitmq import envelope
from ruleweir.model.stamps import to_datetime


@dataclass(frozen=True, slots=True)
class Message:
    """One message. `number` is its place in the rule's spool."""

    number: int
    body: bytes
    envelope: bytes
    arrived_ms: int

    @property
    def arrived_at(self) -> datetime:
        return to_datetime(self.arrived_ms)

    @property
    def exchange(self) -> str:
        return envelope.exchange(self.envelope)

    @property
    def routing_key(self) -> str:
        return envelope.routing_key(self.envelope)

    @property
    def properties(self) -> dict[str, Any]:
        """The AMQP properties that the sender set, such as `message_id` and `headers`."""
        return envelope.properties(self.envelope)


@dataclass(slots=True)
class Chunk:
    """A few megabytes of messages as parallel lists, so that no object is made per message."""

    numbers: list[int] = field(default_factory=list)
    bodies: list[bytes] = field(default_factory=list)
    envelopes: list[bytes] = field(default_factory=list)
    arrived_ms: list[int] = field(default_factory=list)
    known_plain: bool = field(default=False, compare=False)
    """The envelopes have been found to declare nothing that must be undone."""

    def __len__(self) -> int:
        return len(self.bodies)

    def __iter__(self) -> Iterator[Message]:
        return map(Message, self.numbers, self.bodies, self.envelopes, self.arrived_ms)

    def routing_keys(self) -> list[str]:
        return list(map(envelope.routing_key, self.envelopes))

    def message_ids(self) -> list[str]:
        return list(map(envelope.message_id, self.envelopes))

    def content_types(self) -> list[bytes]:
        """In lower case."""
        return list(map(envelope.content_type, self.envelopes))

    def headers(self) -> list[dict[str, Any]]:
        return list(map(envelope.headers, self.envelopes))

    def only(self, positions: Sequence[int]) -> "Chunk":
        return Chunk(
            [self.numbers[at] for at in positions],
            [self.bodies[at] for at in positions],
            [self.envelopes[at] for at in positions],
            [self.arrived_ms[at] for at in positions],
            self.known_plain,
        )


class Group(NamedTuple):
    """Deliveries that share one fsync and one acknowledgement."""

    envelopes: list[bytes]
    bodies: list[bytes]

    def only(self, positions: Sequence[int]) -> "Group":
        return Group(
            [self.envelopes[at] for at in positions], [self.bodies[at] for at in positions]
        )


# A cut connection loses the acks of at most one prefetch. A broker crash can also lose those
# that it had not flushed: up to 32,768 journal entries for a classic queue.
REMEMBERED = 131_072
"""How many of a spool's newest messages a redelivery is compared with."""


class Identified(NamedTuple):
    """Spooled messages: their numbers, their identities, and the positions of redelivered ones."""

    numbers: list[int]
    identities: list[int]
    redelivered: list[int]


class Position(NamedTuple):
    """Just after a message in a stream."""

    stream: int
    """A checksum of the stream's name."""
    offset: int
    """The next one to read."""
    mark: int = 0
    """A checksum of that message, to tell the stream from another of the same name."""

    @classmethod
    def after(cls, stream: int, wrapping: bytes, body: bytes) -> "Position":
        mark = zlib.crc32(body, zlib.crc32(envelope.message_id(wrapping).encode()))
        return cls(stream, (envelope.stream_offset(wrapping) or 0) + 1, mark)


class Arrival(NamedTuple):
    """Spooled messages that came at one moment. `sizes` is read only where a window needs it."""

    messages: int
    at: int
    sizes: Sequence[int] = ()


class Binding(Struct, frozen=True):
    queue: str
    exchange: str
    key: str = ""
    arguments: dict[str, Any] = {}
    kind: Literal["", "onward", "hashed", "shard"] = ""
    """An "onward" one leads to a hashing exchange, which `queue` then names. From there,
    "hashed" leads to the rule's first queue, and "shard" to each of its others."""


class Topology(Struct, frozen=True):
    """What a rule needs on the broker."""

    queue: str
    queue_type: str
    exchange_type: str = ""
    bindings: tuple[Binding, ...] = ()
    in_order: bool = False
    """The queue should have one active consumer."""
    hashing: dict[str, str] = {}
    """The arguments of its hashing exchange."""


class Outgoing(NamedTuple):
    """A message to publish. `properties` are as AMQP encodes them: see `envelope`."""

    routing_key: str
    body: bytes
    properties: bytes
