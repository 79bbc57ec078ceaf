"""What one connection does: declare, consume in groups, acknowledge."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from typing import Any

import aio_pika
import aiormq
from aio_pika.abc import AbstractChannel, AbstractExchange, AbstractQueue
from aiormq import exceptions
from pamqp import commands, constants, frame

from ruleweir.adapters.rabbitmq.wire import Wire
from ruleweir.errors import NeedsAttention, Unavailable
from ruleweir.model import Binding, Group, Topology, envelope
from ruleweir.model.ports import PREFETCH

_HASHING = "x-consistent-hash"
_CALL_SECONDS = 20
_CLOSE_SECONDS = 1
# A refused call costs a channel, of which aio-pika keeps a few kB until the connection closes.
_MOST_CHANNELS = 10_000
# RabbitMQ 4 drops a message after 20 deliveries, and only 4 knows -1 for "no limit".
_NO_DELIVERY_LIMIT = 2**31 - 1
_REFUSALS = (
    exceptions.AuthenticationError,
    exceptions.ProbableAuthenticationError,
    exceptions.ConnectionNotAllowed,
    exceptions.ChannelAccessRefused,
    exceptions.ChannelPreconditionFailed,
)
# pamqp allows only some of ASCII in names, and RabbitMQ any UTF-8.
constants.DOMAIN_REGEX.update(dict.fromkeys(constants.DOMAIN_REGEX, re.compile(".*", re.DOTALL)))


@asynccontextmanager
async def translated(doing: str, seconds: float | None = _CALL_SECONDS) -> AsyncIterator[None]:
    """Give a call a time limit, and turn the client's errors into ours."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise Unavailable(f"{doing}: no answer in {seconds} s") from None
    except (OSError, exceptions.AMQPError, RuntimeError) as error:
        raise translate(doing, error) from error
    except ValueError as error:  # pamqp's word on a name, such as an exchange of 128 letters.
        raise NeedsAttention(f"{doing}: {error}. Choose another name.") from None
    except asyncio.CancelledError:
        # aiormq cancels the calls that are under way when its connection dies.
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise Unavailable(f"{doing}: the connection was lost") from None


def translate(doing: str, error: BaseException) -> NeedsAttention | Unavailable:
    # aiormq drops the reason when the broker closes instead of opening the vhost.
    if "Connection.OpenOk" in str(error):
        advice = "Create it, or grant them with `rabbitmqctl set_permissions`."
        return NeedsAttention(
            f"{doing}: the vhost does not exist, or this user has no permissions in it. {advice}"
        )
    if mismatch := wrong_queue_type(error):
        return NeedsAttention(f"{doing}: {mismatch}")
    if isinstance(error, _REFUSALS):
        advice = "Check the user, password, vhost and permissions."
        return NeedsAttention(f"{doing}: {_text(error)}. {advice}")
    return Unavailable(f"{doing}: {_text(error)}")


def wrong_queue_type(refusal: BaseException) -> str | None:
    """The advice, if a consumer's argument was refused as one for the other kind of queue."""
    if not (found := re.search(r"arg 'x-(priority|stream-offset)'.* of queue type", str(refusal))):
        return None
    what, kind = ("a", "Stream") if found[1] == "priority" else ("not a", "MQ")
    return f'it is {what} stream. Give the input the type "{kind}", or another MQName.'


def _text(error: BaseException) -> str:
    if isinstance(error, ConnectionRefusedError):
        return "connection refused"
    words = [word for word in error.args if isinstance(word, str)]
    return (words[-1] if words else str(error) or type(error).__name__).rstrip(".")


class RabbitSession:
    def __init__(self, connection: aio_pika.Connection, wire: Wire, address: str) -> None:
        assert connection.transport
        assert isinstance(connection.transport.connection, aiormq.Connection)
        self.connection, self.underlay = connection, connection.transport.connection
        self.wire = wire
        self._address = address
        self._idle_channels: list[AbstractChannel] = []
        self._consuming: aiormq.Channel | None = None
        self._is_stream, self._channels_opened = False, 0
        self._prefetch = PREFETCH
        self._refused: set[str] = set()
        self._cancelling: asyncio.Future[Any] | None = None

    async def declare(self, topology: Topology) -> list[str]:
        made = []
        if await self._declare_queue(topology.queue, topology):
            made.append(f'the queue "{topology.queue}"')
        for binding in topology.bindings:
            if binding.kind != "shard":
                is_ring = binding.kind == "hashed"
                kind = (_HASHING, topology.hashing) if is_ring else (topology.exchange_type, None)
                if await self.declare_exchange(binding.exchange, *kind):
                    made.append(f'the exchange "{binding.exchange}"')
                await self._bind(binding)
        return made

    async def declare_shards(self, topology: Topology) -> None:
        for binding in topology.bindings:
            if binding.kind == "shard":
                await self._declare_queue(binding.queue, topology)
                await self._bind(binding)

    async def declare_exchange(self, name: str, kind: str, arguments: Any = None) -> bool:
        """Whether it was missing."""
        if await self.has_exchange(name):
            return False
        plugin = " (shards need the plugin rabbitmq_consistent_hash_exchange)" * (kind == _HASHING)
        async with self._calling(self._declaring("exchange", name) + plugin) as channel:
            await channel.declare_exchange(name, kind, durable=True, arguments=arguments)
        return True

    async def has_exchange(self, name: str) -> bool:
        doing = self._declaring("exchange", name)
        return await self._may_exist(doing, lambda channel: channel.get_exchange(name))

    async def declare_marker(self, marker: Binding) -> bool:
        name = marker.exchange
        try:
            async with self._calling(self._declaring("exchange", name)) as channel:
                await channel.declare_exchange(
                    name, "fanout", durable=True, auto_delete=True, internal=True
                )
            await self._bind(marker)
        except NeedsAttention:
            with suppress(NeedsAttention):
                async with self._calling(f'cannot delete the exchange "{name}"') as channel:
                    await channel.exchange_delete(name)
            return False
        return True

    async def unbind(self, binding: Binding) -> None:
        async def unbind(channel: AbstractChannel) -> None:
            destination = await _destination(channel, binding)
            await destination.unbind(binding.exchange, binding.key, arguments=binding.arguments)

        await self._exists(f'cannot unbind "{binding.queue}" from "{binding.exchange}"', unbind)

    async def _declare_queue(self, queue: str, topology: Topology) -> bool:
        """Whether it was missing."""
        arguments: dict[str, Any] = {"x-queue-type": topology.queue_type}
        if topology.queue_type == "quorum":
            arguments["x-delivery-limit"] = _NO_DELIVERY_LIMIT
        if topology.in_order:
            arguments["x-single-active-consumer"] = True
        doing = self._declaring("queue", queue)
        if await self._may_exist(doing, lambda channel: channel.get_queue(queue)):
            return False
        async with self._calling(doing) as channel:
            await channel.declare_queue(queue, durable=True, arguments=arguments)
        return True

    def _declaring(self, kind: str, name: str) -> str:
        return f'cannot declare the {kind} "{name}" on {self._address}'

    async def _bind(self, binding: Binding) -> None:
        doing = f'cannot bind "{binding.queue}" to "{binding.exchange}"'
        async with self._calling(doing) as channel:
            destination = await _destination(channel, binding)
            await destination.bind(binding.exchange, binding.key, arguments=binding.arguments)

    async def subscribe(
        self, queue: str, start: int | str | datetime | None = None, prefetch: int = PREFETCH
    ) -> None:
        self._is_stream, self._prefetch = start is not None, prefetch
        # 0 is the default priority. A stream refuses it, and would otherwise begin at its end.
        arguments: Any = {"x-stream-offset": start} if self._is_stream else {"x-priority": 0}
        async with self._calling(f'cannot consume from "{queue}" on {self._address}') as opened:
            channel = await opened.get_underlay_channel()
            assert isinstance(channel, aiormq.Channel)
            channel.on_consumer_cancel_callbacks.add(
                lambda _: self.wire.fail("the broker ended the subscription")
            )
            channel.closing.add_done_callback(self._on_channel_closed)
            await channel.basic_qos(prefetch_count=prefetch)
            await channel.basic_consume(
                queue, never_called, consumer_tag=envelope.CONSUMER_TAG, arguments=arguments
            )
        # A refused call closes its channel, which here would give back all that was delivered.
        self._idle_channels.pop()
        self._consuming = channel

    async def receive(self) -> Group | None:
        wire = self.wire
        wire.release()
        while not wire.failure:
            if wire.waiting:
                return wire.take()
            if self._cancelling and self._cancelling.done():
                return None
            wire.changed.clear()
            await self._wait_unless_silent()
        raise self._failure()

    async def linger(self, seconds: float, enough: int) -> None:
        wire = self.wire
        wire.release()
        with suppress(TimeoutError), wire.unhurried(seconds):
            async with asyncio.timeout(seconds):
                while wire.waiting < enough and not (wire.is_full or wire.failure):
                    if self._cancelling and self._cancelling.done():
                        return
                    wire.changed.clear()
                    await wire.changed.wait()

    def check(self) -> None:
        if self.wire.failure or self.underlay.is_closed or self._channels_opened > _MOST_CHANNELS:
            raise self._failure()

    def _failure(self) -> Unavailable:
        return Unavailable(f"{self._address}: {self.wire.failure or 'the connection was lost'}")

    def hold(self) -> None:
        self.wire.read_ahead()

    async def ack(self, group: Group) -> None:
        assert self._consuming is not None
        ack = commands.Basic.Ack(envelope.delivery_tag(group.envelopes[-1]), multiple=True)
        self.wire.write(frame.marshal(ack, self._consuming.number))

    async def confirm_acks(self) -> None:
        """A channel answers in order, so any call will do. This one changes nothing."""
        assert self._consuming is not None
        async with translated("cannot confirm the acknowledgements", None):
            await self._consuming.basic_qos(prefetch_count=self._prefetch)

    async def count(self, queue: str) -> int:
        doing = f'cannot count the messages in "{queue}"'
        if (found := await self._count(doing, queue)) is None:
            raise NeedsAttention(f"{doing}: this broker wants the configure permission for that.")
        return found

    async def _count(self, doing: str, queue: str) -> int | None:
        found: list[int] = []

        async def ask(channel: AbstractChannel) -> None:
            found.append((await channel.get_queue(queue)).declaration_result.message_count or 0)

        return None if await self._may_exist(doing, ask) and not found else sum(found)

    async def is_drained(self, queue: str) -> bool:
        # Only a quiet connection tells for a stream, which keeps what has been read, and for a
        # queue that may not be counted.
        waiting = await self._count(f'cannot count the messages in "{queue}"', queue)
        return (not waiting or self._is_stream) and not self.wire.waiting

    def unsubscribe(self) -> None:
        if self._consuming and not self._cancelling:
            self._cancelling = asyncio.ensure_future(self._cancel(self._consuming))

    async def close(self) -> None:
        """Say goodbye, so that the last acks count, but do not wait for a silent broker."""
        self.wire.take()
        self.wire.release()
        if self.wire.failure:
            self.wire.abort()
        closing = asyncio.ensure_future(self.connection.close())
        try:
            await asyncio.wait([closing], timeout=_CLOSE_SECONDS)
        finally:
            self.wire.abort()
        with suppress(Exception):
            await closing

    async def _cancel(self, channel: aiormq.Channel) -> None:
        try:
            # It has no time limit, since its answer comes behind all that is on its way.
            async with translated("cannot end the subscription", None):
                await channel.basic_cancel(envelope.CONSUMER_TAG)
        except (Unavailable, NeedsAttention) as error:
            self.wire.fail(str(error))
        self.wire.changed.set()

    async def _wait_unless_silent(self) -> None:
        patience = 2 * self.underlay.heartbeat_timeout or None
        with suppress(TimeoutError):
            async with asyncio.timeout_at(patience and self.wire.heard_at + patience):
                await self.wire.changed.wait()
        if patience and asyncio.get_running_loop().time() >= self.wire.heard_at + patience:
            self.wire.fail(f"the broker has been silent for {patience} s")

    def _on_channel_closed(self, closing: asyncio.Future[Any]) -> None:
        error = None if closing.cancelled() else closing.exception()
        self.wire.fail(_text(error) if error else "the channel was closed")

    @asynccontextmanager
    async def _calling(self, doing: str) -> AsyncIterator[AbstractChannel]:
        """The broker closes a channel to say no, so one is kept only after a call that worked."""
        channel = self._idle_channels.pop() if self._idle_channels else None
        self._channels_opened += channel is None
        async with translated(doing):
            channel = channel or await self.connection.channel(publisher_confirms=False)
            yield channel
        self._idle_channels.append(channel)

    async def _may_exist(
        self, doing: str, passive_declare: Callable[[AbstractChannel], Awaitable[object]]
    ) -> bool:
        """RabbitMQ 4.2.6 and 4.3.0 tell only a user who may configure it. Others just use it."""
        if doing not in self._refused:
            try:
                return await self._exists(doing, passive_declare)
            except NeedsAttention as error:
                if not isinstance(error.__cause__, exceptions.ChannelAccessRefused):
                    raise
                self._refused.add(doing)
        return True

    async def _exists(
        self, doing: str, probe: Callable[[AbstractChannel], Awaitable[object]]
    ) -> bool:
        try:
            async with self._calling(doing) as channel:
                await probe(channel)
        except Unavailable as error:
            if isinstance(error.__cause__, exceptions.ChannelNotFoundEntity):
                return False
            raise
        return True


async def _destination(
    channel: AbstractChannel, binding: Binding
) -> AbstractExchange | AbstractQueue:
    get = channel.get_exchange if binding.kind == "onward" else channel.get_queue
    return await get(binding.queue, ensure=False)


async def never_called(_: object) -> None:
    raise AssertionError("a delivery got past the slicer")
