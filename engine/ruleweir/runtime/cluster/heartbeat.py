"""This worker's sign of life, and what it knows of the others."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from ruleweir import log
from ruleweir.errors import RuleweirError, Unavailable
from ruleweir.model import Change, Gauge, Worker, WorkerStatus
from ruleweir.runtime.services import Services

_LOOK_SECONDS = 0.5
_BEAT_SECONDS = 2
# After the store was out of our own reach, the others need a moment to reach it too.
_LONG_GAP, _GRACE_SECONDS = 4, 7

Gauges = dict[tuple[str, int], Gauge]


class Membership:
    """Sends this worker's heartbeat, with its status and gauges, and reads those of the others."""

    def __init__(
        self,
        services: Services,
        is_asked_to_drain: Callable[[], bool],
        status: Callable[[], WorkerStatus],
        gauges: Callable[[], Awaitable[Gauges]],
    ) -> None:
        self.is_draining = False
        self.others: list[Worker] = []
        """The other living workers, here and on other nodes."""
        self._services = services
        self._is_asked_to_drain = is_asked_to_drain
        self._status = status
        self._gauges = gauges
        self._sent_gauges: Gauges = {}
        self._sent_status = WorkerStatus()
        self._beat_at = self._patient_until = 0.0

    def look_for_drain(self) -> None:
        self.is_draining = self._is_asked_to_drain()

    async def run(self) -> None:
        while True:
            await self.beat()
            with suppress(Unavailable):
                await self.look_around()
            await asyncio.sleep(_LOOK_SECONDS)

    async def beat(self, *, always: bool = False) -> None:
        services, now = self._services, self._services.clock()
        gauges = {
            k: new for k, new in (await self._gauges()).items() if new != self._sent_gauges.get(k)
        }
        status, since = self._status(), time.monotonic() - self._beat_at
        if always or gauges or status != self._sent_status or since >= _BEAT_SECONDS:
            beat = (now, status if status != self._sent_status else None)
            await services.commit(Change(gauges=gauges, beats=[beat]))
            if time.monotonic() - self._beat_at > _LONG_GAP:
                self._patient_until = time.monotonic() + _GRACE_SECONDS
            self._sent_gauges |= gauges
            self._sent_status, self._beat_at = status, time.monotonic()

    async def look_around(self) -> None:
        services, store, own = self._services, self._services.store, self._services.worker
        if not store.is_shared and own.share.of == 1:
            return
        others = [one for one in (await services.in_worker(store.roster))[1] if one.id != own.id]
        now = services.clock()
        self.others = [one for one in others if one.is_alive(now) or not store.is_shared]
        if len(self.others) < len(others) and time.monotonic() > self._patient_until:
            for worker in await services.in_worker(store.expire_workers):
                log.warning("node.lost", node=worker.node, process=worker.share.number)

    async def leave(self) -> None:
        """So that others need not wait for the lease to run out."""
        services = self._services
        with suppress(RuleweirError, TimeoutError):
            async with asyncio.timeout(1.5):
                await self.beat(always=True)
                await services.in_worker(services.store.leave, services.worker)
