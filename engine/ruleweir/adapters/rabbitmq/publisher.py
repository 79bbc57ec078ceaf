"""A connection that only publishes, since a broker's alarm blocks connections that do."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from ruleweir.adapters.rabbitmq.confirms import Confirms
from ruleweir.adapters.rabbitmq.session import RabbitSession, translate, translated
from ruleweir.errors import Unavailable
from ruleweir.model import Outgoing

_CONFIRM_SECONDS = 30


class Publisher:
    """Each exchange has a channel, so one that is refused or deleted disturbs no other."""

    def __init__(self, connect: Callable[[], Awaitable[RabbitSession]]) -> None:
        self._connect = connect
        self._session: RabbitSession | None = None
        self._channels: dict[str, Confirms] = {}
        self._opening = asyncio.Lock()

    async def publish(
        self, exchange: str, messages: Sequence[Outgoing], *, mandatory: bool
    ) -> None:
        session, confirms = await self._open(exchange)
        if not messages:
            return
        frames, confirmed = confirms.prepare(messages, mandatory)
        session.wire.write(frames)
        try:
            async with asyncio.timeout(_CONFIRM_SECONDS):
                await confirmed
        except TimeoutError:
            session.wire.abort()
            raise Unavailable(
                f"the broker confirmed nothing in {_CONFIRM_SECONDS} s. It may have a memory or "
                "disk alarm."
            ) from None

    async def close(self) -> None:
        session, self._session = self._session, None
        self._channels.clear()
        if session:
            await session.close()

    async def _open(self, exchange: str) -> tuple[RabbitSession, Confirms]:
        if not (self._session and not self._session.wire.failure and exchange in self._channels):
            async with self._opening:
                if self._session is None or self._session.wire.failure:
                    await self.close()
                    self._session = await self._connect()
                if exchange not in self._channels:
                    await self._open_channel(self._session, exchange)
        if self._session is None or exchange not in self._channels:
            raise Unavailable("the connection to the broker was lost")
        return self._session, self._channels[exchange]

    async def _open_channel(self, session: RabbitSession, exchange: str) -> None:
        if exchange:
            await session.declare_exchange(exchange, "topic")
        doing = f'cannot publish to "{exchange}"'
        async with translated(doing):
            channel = await (await session.connection.channel()).get_underlay_channel()
        confirms = Confirms(channel.number, exchange, session.underlay.connection_tune.frame_max)
        self._channels[exchange] = confirms
        session.wire.takers[channel.number] = confirms.take

        def closed(closing: asyncio.Future[object]) -> None:
            if self._channels.get(exchange) is confirms:
                del self._channels[exchange]
            session.wire.takers.pop(channel.number, None)
            cause = None if closing.cancelled() else closing.exception()
            confirms.fail(translate(doing, cause or ConnectionError("the connection was lost")))

        channel.closing.add_done_callback(closed)
