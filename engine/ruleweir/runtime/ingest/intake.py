"""From the broker to the spool."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from ruleweir import log
from ruleweir.core.retries import backoff
from ruleweir.errors import LeaseLost, RuleweirError, Unavailable
from ruleweir.model import Group, Position, Topology
from ruleweir.model.ports import Session, Spool
from ruleweir.runtime.ingest.admission import admit
from ruleweir.runtime.ingest.bindings import Bindings
from ruleweir.runtime.ingest.prefetch import Prefetch
from ruleweir.runtime.ingest.pressure import Pressure
from ruleweir.runtime.ingest.streams import StreamReader
from ruleweir.runtime.services import pause
from ruleweir.runtime.workplace import Workplace

_LONGEST_RECONNECT = 5
_RESUME_AT = 0.75
_STOP_SECONDS, _LONGEST_STOP = 3, 20
_HOLD_SECONDS = 0.5
# By then a queue has also recorded the acknowledgements that its channel has passed on.
_CONFIRM_AFTER = 1
_QUIET_SECONDS = 1
# Under load, a short wait makes groups large, and each costs an fsync and an ack.
_BUSY_GROUP, _FULL_GROUP, _LINGER = 20, 2000, 0.004


@dataclass(frozen=True)
class Subscription:
    """What a rule wants of the broker. With no topology, that its bindings go."""

    topology: Topology | None
    consume: bool = False
    starts_at: int = 0
    stream_start: str | datetime = "first"


class Intake:
    """Owns one connection, and every reconnect.

    A queue may drop a message after a few deliveries, so nothing is given back by choice. To stop,
    it ends the subscription and spools all that was delivered.
    """

    def __init__(
        self,
        place: Workplace,
        spool: Spool,
        wish: Subscription,
        pressure: Pressure,
        on_change: Callable[[], None],
    ) -> None:
        self.wish = wish
        self.ready = not wish.consume
        self._services = services = place.services
        self._bindings = Bindings(place, wish.topology)
        self._prefetch = Prefetch(services.spool_limit)
        self._is_resizing = False
        self._groups = self._acknowledged = 0
        self._place = place
        self._subscribed_at = 0.0
        self._stream = None
        if wish.topology and wish.topology.queue_type == "stream":
            self._stream = StreamReader(place, spool, wish.topology.queue, wish.stream_start)
        self._pressure = pressure
        self._busy_at = 0.0
        self._spool = spool
        self._health = place.health
        self._on_change = on_change
        self._session: Session | None = None
        self._stopping = asyncio.Event()
        self._task = services.spawn(self._run())

    async def is_caught_up(self) -> bool:
        """Whether nothing waits at the broker for this rule. Not while it cannot be asked."""
        session, topology = self._session, self.wish.topology
        with suppress(RuleweirError):
            if (
                session
                and topology
                and self.ready
                and time.monotonic() - self._subscribed_at >= _QUIET_SECONDS
            ):
                # Shielded: a call that is cancelled closes its channel.
                return await asyncio.shield(session.is_drained(topology.queue))
        return False

    async def is_drained(self) -> bool:
        """Caught up, and quiet: a delivery on its way is in neither the queue nor our hands."""

        def is_quiet() -> bool:
            return time.monotonic() - self._busy_at >= _QUIET_SECONDS

        return is_quiet() and await self.is_caught_up() and is_quiet()

    async def stop(self) -> None:
        """Spool and acknowledge what is on its way, so that nothing needs redelivery."""
        self._stopping.set()
        if self._session:
            self._session.unsubscribe()
            for _ in range(_LONGEST_STOP // _STOP_SECONDS):
                before = self._groups
                await asyncio.wait([self._task], timeout=_STOP_SECONDS)
                if self._task.done() or self._groups == before:
                    break
        self._task.cancel()
        await asyncio.wait([self._task], timeout=0.5)
        await self._bindings.close()
        self._health.clear("intake")

    async def _run(self) -> None:
        failures = 0
        while not self._stopping.is_set():
            try:
                await self._serve()
                if not self.wish.consume:
                    return
                failures = 0
                await self._wait_for_turn()
            except LeaseLost:
                raise
            except RuleweirError as error:
                failures = 1 if self.ready and self.wish.consume else failures + 1
                self.ready, self._is_resizing = not self.wish.consume, False
                self._health.report("intake", str(error))
                self._on_change()
                await pause(self._stopping, backoff(failures, _LONGEST_RECONNECT))

    async def _serve(self) -> None:
        topology = self.wish.topology
        if not await self._bindings.need_the_broker():
            return
        async with self._services.broker.connect(self._health.name) as session:
            await self._bindings.make(session)
            await self._pressure.refresh()
            if (
                topology
                and self.wish.consume
                and self._has_started()
                and not self._pressure.excess(1)
            ):
                await self._services.in_worker(self._spool.check_writable)
                await self._consume(session, topology)
            else:
                self._health.clear("intake")

    async def _receive(self, session: Session) -> tuple[Group, Position | None] | None:
        if self._stream:
            return await self._stream.receive(session)
        return (group := await session.receive()) and (group, None)

    async def _consume(self, session: Session, topology: Topology) -> None:
        confirming: asyncio.Task[None] | None = None
        await self._services.in_worker(self._spool.begin_subscription)
        try:
            await self._subscribe(session, topology.queue)
            while received := await self._receive(session):
                self._busy_at = math.inf
                count = await self._take(session, *received)
                del received  # Or each quiet rule would keep its last group in memory.
                self._busy_at = time.monotonic()
                if self._spool.awaits_confirmation and (not confirming or confirming.done()):
                    confirming = self._services.spawn(self._confirm(session))
                self._on_change()
                if not await self._has_room():
                    session.unsubscribe()
                elif _BUSY_GROUP <= count < min(_FULL_GROUP, self._prefetch.count // 2):
                    await asyncio.sleep(_LINGER)
        finally:
            self._session = None
            if confirming:
                confirming.cancel()

    async def _subscribe(self, session: Session, queue: str) -> None:
        self._session, self._subscribed_at = session, math.inf
        if self._stream:
            await self._stream.subscribe(session, self._prefetch.count)
        else:
            await session.subscribe(queue, prefetch=self._prefetch.count)
        if self._stopping.is_set():
            session.unsubscribe()
        self._health.clear("intake")
        self._subscribed_at = self._busy_at = time.monotonic()
        if not (self._is_resizing and self.ready):
            log.info("intake.subscribed", rule=self._health.name, queue=queue)
        self.ready, self._is_resizing = True, False

    async def _take(self, session: Session, group: Group, position: Position | None) -> int:
        if self._prefetch.observe(group):
            self._is_resizing = True
            session.unsubscribe()
        # Durable first: after the ack, the broker forgets them.
        await admit(self._place, self._spool, group, position, partial(self._hold, session))
        if self._stream and position:
            await self._stream.advance(position)
        await session.ack(group)
        self._groups, self._acknowledged = self._groups + 1, self._spool.totals.spooled
        return len(group.bodies)

    async def _hold(self, session: Session, outage: Unavailable) -> None:
        """Keep what was delivered until the spool takes it.

        If the broker ends the connection meanwhile, as its consumer timeout does, it has the
        messages back once. They are not asked for again before a write of that size succeeds.
        """
        session.unsubscribe()
        session.hold()
        self.ready = False
        self._health.report("intake", str(outage))
        self._on_change()
        if self._stopping.is_set():
            raise outage
        await pause(self._stopping, _HOLD_SECONDS)
        session.check()

    async def _has_room(self) -> bool:
        try:
            await self._pressure.refresh()
        except Unavailable:
            return False
        return not self._pressure.excess(1)

    async def _confirm(self, session: Session) -> None:
        """Tell the spool which acknowledgements are no longer in doubt."""
        with suppress(RuleweirError):
            while self._spool.awaits_confirmation:
                end = self._acknowledged
                await asyncio.sleep(_CONFIRM_AFTER)
                await session.confirm_acks()
                await self._services.in_worker(self._spool.confirm, end)

    async def _wait_for_turn(self) -> None:
        """Leave the messages in the queue until the start time, and until there is room."""
        while not self._stopping.is_set():
            await self._pressure.refresh(always=True)
            if excess := self._pressure.excess(_RESUME_AT):
                self.ready = False
                self._health.report("intake", excess)
                self._on_change()
            elif self._has_started():
                return
            else:
                self.ready = True
            await pause(self._stopping, 0.2)

    def _has_started(self) -> bool:
        return self._services.clock() >= self.wish.starts_at
