"""Connections to RabbitMQ. Reconnecting is the caller's loop, so nothing resumes unseen."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import aio_pika
from yarl import URL

from ruleweir.adapters.rabbitmq.publisher import Publisher
from ruleweir.adapters.rabbitmq.session import RabbitSession, translated
from ruleweir.adapters.rabbitmq.wire import Wire
from ruleweir.errors import Refused, RuleweirError
from ruleweir.language.secrets import mask
from ruleweir.model import Outgoing

_USUAL = "amqp://localhost/"
_HEARTBEAT_SECONDS = "10"
_CONNECT_SECONDS = 5


def parse_addresses(written: Sequence[str]) -> list[URL]:
    """Each may hold several, with commas. With none, it is the broker on localhost."""
    addresses: list[URL] = []
    for text in re.split(r"\s*,[\s,]*(?=\w+://)", ",".join(written).strip(", ") or _USUAL):
        try:
            url = URL(text.strip())
        except ValueError:
            url = URL()
        if url.scheme not in ("amqp", "amqps") or not url.host or "@" in url.raw_path_qs:
            # The text is not repeated: it may hold a password where no URL has one.
            raise Refused(
                f"broker address {len(addresses) + 1} is not an AMQP URL. Write it as "
                "amqp://user:password@localhost:5672/vhost or amqps://…, and percent-encode "
                "any of / # ? , in the password."
            )
        addresses.append(url)
    return addresses


class RabbitBroker:
    def __init__(self, addresses: Sequence[URL]) -> None:
        self._addresses = list(addresses)
        self._publisher = Publisher(lambda: self._open_any("publisher"))

    @asynccontextmanager
    async def connect(self, name: str) -> AsyncIterator[RabbitSession]:
        session = await self._open_any(name)
        try:
            yield session
        finally:
            await session.close()

    async def publish(
        self, exchange: str, messages: Sequence[Outgoing], *, mandatory: bool
    ) -> None:
        await self._publisher.publish(exchange, messages, mandatory=mandatory)

    async def close(self) -> None:
        await self._publisher.close()

    async def _open_any(self, name: str) -> RabbitSession:
        failures: list[RuleweirError] = []
        for url in list(self._addresses):
            address = mask(str(url.with_password(None).with_query(None)))
            options = {"heartbeat": _HEARTBEAT_SECONDS, **url.query, "name": f"ruleweir {name}"}
            wire = Wire()
            connection = aio_pika.Connection(url.with_query(options))
            connection.kwargs["transport_factory"] = wire
            try:
                async with translated(f"cannot connect to {address}", _CONNECT_SECONDS):
                    await connection.connect()
                return RabbitSession(connection, wire, address)
            except RuleweirError as failure:
                failures.append(failure)
                self._addresses.sort(key=lambda other: other == url)  # Try it last next time.
            finally:
                if connection.transport is None:
                    wire.abort()
                    await connection.close()
        raise type(failures[0])("; ".join(sorted(map(str, failures))))
