"""What RabbitMQ would allow, learnt from requests that cannot change anything.

It checks a permission before it reads the arguments. So a request with an invalid argument is
refused either way, and the kind of refusal tells whether a valid one would have passed.
"""

import asyncio
import re
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

from aio_pika import Message
from aio_pika.abc import AbstractChannel
from aiormq import exceptions
from pamqp import commands, frame
from yarl import URL

from ruleweir.adapters.rabbitmq.broker import RabbitBroker
from ruleweir.adapters.rabbitmq.session import (
    RabbitSession,
    never_called,
    translated,
    wrong_queue_type,
)
from ruleweir.errors import NeedsAttention, Unavailable
from ruleweir.model import Binding, Outgoing, Topology

_Request = Callable[[AbstractChannel], Awaitable[object]]
_BAD_FOR_A_QUEUE: dict[str, Any] = {"x-message-ttl": -1}
_BAD_FOR_AN_EXCHANGE: dict[str, Any] = {"alternate-exchange": 0}
_BAD_FOR_A_CONSUMER: dict[str, Any] = {"x-priority": "ruleweir doctor"}
_BAD_FOR_A_READER: dict[str, Any] = {"x-stream-offset": True}
_OTHER_TYPE = re.compile(r"arg 'type'.* current is '(direct|topic|fanout|headers)'")
_TLS_FIXES = {
    "CERTIFICATE_VERIFY_FAILED": "Use the host name in its certificate, and name its authority "
    "with ?cafile=FILE.",
    "WRONG_VERSION_NUMBER": "That port has no TLS. Use amqp://, or the TLS port, usually 5671.",
}


class BrokerProbe:
    """Each check has its own connection, since an alarm blocks one that publishes."""

    def __init__(self, url: URL) -> None:
        self._broker = RabbitBroker([url])
        self._address = url.with_password(None).with_query(None)

    async def log_in(self) -> str:
        try:
            async with self._broker.connect("doctor") as session:
                about = session.underlay.server_properties
        except Unavailable as error:
            # The broker is up, so the usual advice for an outage would mislead.
            for sign, fix in _TLS_FIXES.items():
                if sign in str(error):
                    raise NeedsAttention(f"{str(error).rstrip('.')}. {fix}") from None
            raise
        return f"logged in to {self._address}, {about.get('product')!s} {about.get('version')!s}"

    async def check_alarms(self) -> str:
        async with self._broker.connect("doctor") as session:
            with suppress(_Denied):
                await _publish_and_take_back(session, "")
        return "the broker has no memory or disk alarm"

    async def check_input(self, topology: Topology) -> str:
        queue, is_stream = topology.queue, topology.queue_type == "stream"
        # A hashing exchange is our own, like the queue.
        incoming = [one for one in topology.bindings if one.kind in ("", "onward")]
        bindings = [Binding(queue, one.exchange, one.key) for one in incoming]
        configure, if_missing = f'configure the queue "{queue}"', None

        async def declare(channel: AbstractChannel) -> None:
            await channel.declare_queue(queue, durable=True, arguments=_BAD_FOR_A_QUEUE)

        async def consume(channel: AbstractChannel) -> None:
            bad = _BAD_FOR_A_READER if is_stream else _BAD_FOR_A_CONSUMER
            await (await channel.get_queue(queue, ensure=False)).consume(
                never_called, arguments=bad
            )

        async with self._broker.connect("doctor") as session:
            try:
                exists = await _ask(session, configure, lambda channel: channel.get_queue(queue))
            except _Denied as denied:
                # RabbitMQ 4.2.6 and 4.3.0 tell only a user who may configure it.
                exists, if_missing = True, denied
            if not exists:
                await _ask(session, configure, declare)
            for exchange in sorted({binding.exchange for binding in bindings}):
                await _try_declaring(session, exchange, topology.exchange_type)
            for binding in bindings:
                await _try_binding(session, binding)
            if bindings and not is_stream:  # A stream's input does not name the exchange's type.
                await _compare_type(session, bindings, topology.exchange_type)
            await _ask(session, f'read the queue "{queue}"', consume, if_missing)
        steps = ["declared"] * (not exists) + ["bound"] * bool(topology.bindings)
        return f'the queue "{queue}" may be {", ".join(steps)}{" and " * bool(steps)}consumed'

    async def check_exchange(self, exchange: str) -> str:
        async with self._broker.connect("doctor") as session:
            if exchange:
                await _try_declaring(session, exchange, "topic")
            try:
                await _publish_and_take_back(session, exchange)
            except _Denied as denied:
                # The real routing keys are not known here, so a refusal of ours says nothing.
                if "access to topic" not in str(denied.__cause__):
                    raise
        return f'the exchange "{exchange}" may be published to'

    async def publish(
        self, exchange: str, messages: Sequence[Outgoing], *, mandatory: bool
    ) -> None:
        """`Context.broker` for an action's check. The messages go nowhere."""
        await self.check_exchange(exchange)


class _Denied(NeedsAttention):
    pass


async def _ask(
    session: RabbitSession, to: str, request: _Request, if_missing: Exception | None = None
) -> bool:
    """False if it was permitted and failed all the same."""
    async with translated(f"cannot {to}"):
        channel = await session.connection.channel(publisher_confirms=False)
        try:
            await request(channel)
        except (exceptions.ChannelNotFoundEntity, exceptions.ChannelPreconditionFailed) as refusal:
            if wrong_queue_type(refusal):
                raise
            if if_missing and isinstance(refusal, exceptions.ChannelNotFoundEntity):
                raise if_missing from refusal
            return False
        except exceptions.ChannelAccessRefused as refusal:
            said = str(refusal.args[-1]).removeprefix("ACCESS_REFUSED - ")
            raise _Denied(
                f"cannot {to}: {said}. Allow it with `rabbitmqctl set_permissions`."
            ) from refusal
        await channel.close()
    return True


async def _try_declaring(session: RabbitSession, exchange: str, kind: str) -> None:
    async def declare(channel: AbstractChannel) -> None:
        await channel.declare_exchange(exchange, kind, durable=True, arguments=_BAD_FOR_AN_EXCHANGE)

    if not await session.has_exchange(exchange):
        await _ask(session, f'configure the exchange "{exchange}"', declare)


async def _compare_type(session: RabbitSession, bindings: list[Binding], kind: str) -> None:
    """An exchange of another type takes the bindings, and routes by its own rules."""
    name, found = bindings[0].exchange, None  # An input has one.
    async with translated(f'cannot look at the exchange "{name}"'):
        channel = await session.connection.channel(publisher_confirms=False)
        try:
            await channel.get_exchange(name)
            await channel.declare_exchange(name, kind, durable=True)
            await channel.close()
        except exceptions.AMQPChannelError as refusal:
            found = _OTHER_TYPE.search(str(refusal))
    if found and not all(_routes_alike(kind, found[1], one.key) for one in bindings):
        raise NeedsAttention(
            f'"{name}" is a {found[1]} exchange, so the rule would not get what it asks for. Give '
            f'the input the type "{found[1].title()}", or another exchange.'
        )


def _routes_alike(wanted: str, actual: str, key: str) -> bool:
    if {wanted, actual} == {"direct", "topic"}:
        return {"*", "#"}.isdisjoint(key.split("."))
    return (wanted, actual, key) == ("topic", "fanout", "#")


async def _try_binding(session: RabbitSession, binding: Binding) -> None:
    """To unbind takes the same permissions, and no binding has this argument."""
    arguments: dict[str, Any] = {"ruleweir-doctor": secrets.token_hex(8)}

    async def unbind(channel: AbstractChannel) -> None:
        queue = await channel.get_queue(binding.queue, ensure=False)
        await queue.unbind(binding.exchange, binding.key, arguments)

    to = f'write to the queue "{binding.queue}" and read the exchange "{binding.exchange}"'
    await _ask(session, to, unbind)


async def _publish_and_take_back(session: RabbitSession, exchange: str) -> None:
    """The broker tells of an alarm only to a connection that publishes."""
    alarm: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

    def overhear(data: bytes) -> bool:
        heard = frame.unmarshal(data)[2]
        if isinstance(heard, commands.Connection.Blocked) and not alarm.done():
            alarm.set_result(heard.reason)
        return False

    async def request(channel: AbstractChannel) -> None:
        transaction, target = (
            channel.transaction(),
            await channel.get_exchange(exchange, ensure=False),
        )
        await transaction.select()
        await target.publish(Message(b"?"), "ruleweir.doctor", mandatory=False)
        await transaction.rollback()

    session.wire.takers[0] = overhear
    to = f'write to the exchange "{exchange or "amq.default"}"'
    asking: asyncio.Future[Any] = asyncio.ensure_future(_ask(session, to, request))
    try:
        await asyncio.wait([asking, alarm], return_when=asyncio.FIRST_COMPLETED)
    finally:
        asking.cancel()
        await asyncio.gather(asking, return_exceptions=True)
    if alarm.done():
        session.wire.fail("it is blocked")
        raise NeedsAttention(
            f"the broker is {alarm.result()}, so it blocks all publishing. Free memory or disk "
            "on the node that `rabbitmq-diagnostics alarms` names."
        )
    asking.result()
