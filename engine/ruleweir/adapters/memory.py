"""Brokers and state with no server, for `try`, `demo`, `doctor` and users' tests."""

import asyncio
import tempfile
import threading
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from itertools import count
from pathlib import Path
from typing import IO, Any

import msgspec

from ruleweir.core.routing import routes
from ruleweir.errors import NeedsAttention
from ruleweir.model import Binding, Group, Outgoing, Topology, envelope
from ruleweir.model.ports import PREFETCH

_LONGEST_QUEUE = 50_000


class _LosslessSession:
    """The calls that mean nothing where no connection fails and nothing is deleted."""

    async def declare_shards(self, topology: Topology) -> None:
        pass

    async def declare_marker(self, marker: Binding) -> bool:
        return False

    async def has_exchange(self, name: str) -> bool:
        return True

    async def ack(self, group: Group) -> None:
        pass

    async def confirm_acks(self) -> None:
        pass

    async def linger(self, seconds: float, enough: int) -> None:
        pass

    def hold(self) -> None:
        pass

    def check(self) -> None:
        pass


class MemoryBroker(_LosslessSession):
    """It gives its groups of bodies to whoever subscribes, as its own session."""

    def __init__(self, groups: Iterator[list[bytes]]) -> None:
        self.exhausted = asyncio.Event()
        """Every body has been delivered and acknowledged."""
        self.failure: Exception | None = None
        """Why the groups ended early."""
        self.published: list[tuple[str, Outgoing]] = []
        """With their exchanges."""
        self._tags = count(1)
        self._groups = groups
        self._unsubscribed = asyncio.Event()
        self._envelope = envelope.pack()

    @asynccontextmanager
    async def connect(self, name: str) -> AsyncIterator["MemoryBroker"]:
        yield self

    async def publish(
        self, exchange: str, messages: Sequence[Outgoing], *, mandatory: bool
    ) -> None:
        self.published += [(exchange, message) for message in messages]

    async def close(self) -> None:
        self.unsubscribe()

    async def declare(self, topology: Topology) -> list[str]:
        for binding in topology.bindings[:1]:
            self._envelope = envelope.pack(exchange=binding.exchange, routing_key=binding.key)
        return []

    async def count(self, queue: str) -> int:
        return 0

    async def unbind(self, binding: Binding) -> None:
        pass

    async def subscribe(self, queue: str, start: object = None, prefetch: int = PREFETCH) -> None:
        self._unsubscribed.clear()

    async def receive(self) -> Group | None:
        if self._unsubscribed.is_set():
            return None
        try:
            if bodies := await asyncio.to_thread(lambda: next(self._groups, None)):
                return Group(
                    [envelope.with_tag(self._envelope, next(self._tags)) for _ in bodies], bodies
                )
        except Exception as error:
            self.failure = error
        self.exhausted.set()
        await self._unsubscribed.wait()
        return None

    async def is_drained(self, queue: str) -> bool:
        return self.exhausted.is_set()

    def unsubscribe(self) -> None:
        self._unsubscribed.set()


class _Queue:
    def __init__(self) -> None:
        self.messages: deque[tuple[bytes, bytes]] = deque(maxlen=_LONGEST_QUEUE)
        """Each one's envelope and body."""
        self.changed = asyncio.Event()


class RoutingBroker:
    """A queue for each rule, bound by routing key. A full queue forgets its oldest message."""

    def __init__(self) -> None:
        self.queues = defaultdict[str, _Queue](_Queue)
        self.bindings: list[tuple[Binding, str]] = []
        """With the type of the exchange."""

    @asynccontextmanager
    async def connect(self, name: str) -> AsyncIterator["_RoutedSession"]:
        yield _RoutedSession(self)

    async def publish(
        self, exchange: str, messages: Sequence[Outgoing], *, mandatory: bool
    ) -> None:
        for key, body, _ in messages:
            if not self.send(exchange, key, [body]) and mandatory:
                raise NeedsAttention(
                    f'no queue is bound to "{exchange}" with the key "{key}". Bind one, '
                    "or correct the exchange or topic."
                )

    async def close(self) -> None:
        pass

    def send(self, exchange: str, key: str, bodies: Sequence[bytes]) -> bool:
        """Whether any queue took them."""
        names = {
            binding.queue
            for binding, kind in self.bindings
            if binding.exchange == exchange and routes(kind, binding.key, key)
        }
        if not exchange:
            names = {key} & self.queues.keys()
        packed = envelope.pack(exchange=exchange, routing_key=key)
        for queue in map(self.queues.__getitem__, names):
            queue.messages.extend((packed, body) for body in bodies)
            queue.changed.set()
        return bool(names)


class _RoutedSession(_LosslessSession):
    def __init__(self, broker: RoutingBroker) -> None:
        self._broker = broker
        self._queue: _Queue | None = None

    async def declare(self, topology: Topology) -> list[str]:
        bound = self._broker.bindings
        wanted = [(binding, topology.exchange_type) for binding in topology.bindings]
        bound += [one for one in wanted if one not in bound]
        return []

    async def unbind(self, binding: Binding) -> None:
        self._broker.bindings = [one for one in self._broker.bindings if one[0] != binding]

    async def subscribe(self, queue: str, start: object = None, prefetch: int = PREFETCH) -> None:
        self._queue = self._broker.queues[queue]

    async def receive(self) -> Group | None:
        while queue := self._queue:
            if queue.messages:
                taken = [queue.messages.popleft() for _ in range(len(queue.messages))[:PREFETCH]]
                return Group([raw for raw, _ in taken], [body for _, body in taken])
            queue.changed.clear()
            await queue.changed.wait()
        return None

    async def count(self, queue: str) -> int:
        return len(self._broker.queues[queue].messages)

    async def is_drained(self, queue: str) -> bool:
        return not await self.count(queue)

    def unsubscribe(self) -> None:
        if self._queue:
            self._queue.changed.set()
        self._queue = None


class MemoryState:
    """`Context.state` that lasts only as long as this object."""

    def __init__(self) -> None:
        self._values: dict[str, tuple[int, Any]] = {}

    def load(self, key: str) -> tuple[int, Any]:
        return self._values.get(key, (0, None))

    def save(self, key: str, version: int, value: Any) -> bool:
        if won := self.load(key)[0] == version:
            self._values[key] = (version + 1, msgspec.to_builtins(value))
        return won

    def lock(self, key: str, cancelled: threading.Event) -> AbstractContextManager[None]:
        return nullcontext()

    @property
    def directory(self) -> Path:
        return Path(tempfile.gettempdir())

    def scratch(self) -> IO[bytes]:
        return tempfile.TemporaryFile()
