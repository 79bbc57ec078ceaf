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
from ruleweir.errors import RuleweirError
from ruleweir.model import Group, Topology
from ruleweir.model.ports import Session
from ruleweir.rules.windows import Periodic
from ruleweir.runtime.health import Health
from ruleweir.runtime.ingest.admission import Admission
from ruleweir.runtime.ingest.bindings import Bindings
from ruleweir.runtime.ingest.consumer import consume
from ruleweir.runtime.ingest.prefetch import Prefetch
from ruleweir.runtime.ingest.pressure import BackPressure
from ruleweir.runtime.ingest.streams import StreamReader
from ruleweir.runtime.retrying import RetryLoop
from ruleweir.runtime.services import pause

_RESUME_AT = 0.75
_STOP_SECONDS, _LONGEST_STOP = 3, 20
_HOLD_SECONDS = 0.5
# By then a queue has also recorded the acknowledgements that its channel has passed on.
_CONFIRM_AFTER = 1
_QUIET_SECONDS = 1
_FULL_GROUP = 2000


@dataclass(frozen=True)
class Subscription:
    """What a rule wants of the broker. With no topology, its bindings are removed."""

    topology: Topology | None
    consume: bool = False
    starts_at: int = 0
    stream_start: str | datetime = "first"


class Intake:
    """A rule's consumer. It owns one connection to the broker, and every reconnect."""

    def __init__(
        self,
        admission: Admission,
        health: Health,
        subscription: Subscription,
        pressure: BackPressure,
        on_change: Callable[[], None],
    ) -> None:
        services, current, spool = admission.services, admission.current, admission.spool
        self.subscription, topology = subscription, subscription.topology
        self.ready = not subscription.consume
        self._services, self._spool, self._admission = services, spool, admission
        self._health, self._pressure, self._on_change = health, pressure, on_change
        self._bindings = Bindings(services, current, health, topology)
        self._prefetch = Prefetch(services.spool_limit)
        self._is_resizing = False
        self._groups = self._acknowledged = self._group_size = 0
        self._subscribed_at = self._busy_at = 0.0
        self._stream = None
        if topology and topology.queue_type == "stream":
            start = subscription.stream_start
            self._stream = StreamReader(services, current, spool, topology.queue, start)
        self._session: Session | None = None
        self._confirming: asyncio.Task[None] | None = None
        self._stopping = asyncio.Event()
        self._retries = RetryLoop(self._report)
        self._task = services.spawn(self._retries.run(self._step, self._stopping))

    async def is_caught_up(self) -> bool:
        """Whether nothing waits at the broker for this rule. Not while it cannot be asked."""
        session, topology = self._session, self.subscription.topology
        has_settled = time.monotonic() - self._subscribed_at >= _QUIET_SECONDS
        with suppress(RuleweirError):
            if session and topology and self.ready and has_settled:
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

    async def _step(self) -> bool:
        await self._serve()
        if self.subscription.consume:
            await self._wait_until_due()
        return self.subscription.consume

    def _report(self, trouble: Exception | str) -> None:
        self.ready, self._is_resizing = not self.subscription.consume, False
        self._health.report("intake", str(trouble))
        self._on_change()

    async def _serve(self) -> None:
        topology = self.subscription.topology
        if not await self._bindings.need_the_broker():
            return
        async with self._services.broker.connect(self._health.name) as session:
            await self._bindings.make(session)
            await self._pressure.refresh()
            is_due = self.subscription.consume and self._has_started()
            if topology and is_due and not self._pressure.excess(1):
                await self._services.in_worker(self._spool.check_writable)
                await self._consume(session, topology)
            else:
                self._health.clear("intake")

    async def _consume(self, session: Session, topology: Topology) -> None:
        receive = partial(self._stream.receive, session) if self._stream else session.receive
        await self._services.in_worker(self._spool.begin_subscription)
        try:
            await self._subscribe(session, topology.queue)
            keep, after_ack = partial(self._keep, session), partial(self._after_ack, session)
            await consume(session, receive, keep, after_ack)
        finally:
            if self._confirming:
                self._confirming.cancel()
            self._session = self._confirming = None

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
        self._retries.succeeded()

    async def _keep(self, session: Session, group: Group) -> None:
        self._busy_at, self._group_size = math.inf, len(group.bodies)
        if self._prefetch.observe(group):
            self._is_resizing = True
            session.unsubscribe()
        position = self._stream.position_after(group) if self._stream else None
        await self._admission.admit(group, position, partial(self._hold, session))
        if self._stream and position:
            await self._stream.advance(position)

    async def _after_ack(self, session: Session) -> bool:
        """Announce the new messages, and return whether there is room for more."""
        self._groups, self._acknowledged = self._groups + 1, self._spool.totals.spooled
        self._busy_at = time.monotonic()
        if self._spool.awaits_confirmation and (not self._confirming or self._confirming.done()):
            self._confirming = self._services.spawn(self._confirm(session))
        self._on_change()
        await self._pressure.refresh()
        if self._pressure.excess(1):
            return False
        if self._group_size < (enough := min(_FULL_GROUP, self._prefetch.count // 2)):
            schedule = self._admission.current.rule.schedule
            window = schedule.window_policy() if isinstance(schedule, Periodic) else None
            if seconds := self._services.pace.linger(self._group_size, window, time.monotonic()):
                await session.linger(seconds, enough)
        return True

    async def _hold(self, session: Session, outage: Exception) -> None:
        """Keep what was delivered until the spool takes it.

        If the broker ends the connection meanwhile, as its consumer timeout does, it has the
        messages back once. They are not asked for again before a write of that size succeeds.
        """
        session.unsubscribe()
        session.hold()
        self._report(outage)
        if self._stopping.is_set():
            raise outage
        await pause(self._stopping, _HOLD_SECONDS)
        session.check()

    async def _confirm(self, session: Session) -> None:
        """Tell the spool which acknowledgements are no longer in doubt."""
        with suppress(RuleweirError):
            while self._spool.awaits_confirmation:
                end = self._acknowledged
                await asyncio.sleep(_CONFIRM_AFTER)
                await session.confirm_acks()
                await self._services.in_worker(self._spool.confirm, end)

    async def _wait_until_due(self) -> None:
        """Leave the messages in the queue until the start time, and until there is room."""
        while not self._stopping.is_set():
            await self._pressure.refresh(always=True)
            if excess := self._pressure.excess(_RESUME_AT):
                self._report(excess)
            elif self._has_started():
                return
            else:
                self.ready = True
            await pause(self._stopping, 0.2)

    def _has_started(self) -> bool:
        return self._services.clock() >= self.subscription.starts_at
