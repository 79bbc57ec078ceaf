"""From the spool to runs, and freeing the spool behind them."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import msgspec
from msgspec.structs import replace

from ruleweir.core.windows import ClosedWindow, WindowPolicy
from ruleweir.errors import describe
from ruleweir.model import Change, Command, Counters, Gauge, Run, RunInput, RunStatus, RunTime
from ruleweir.runtime.batching.shard_spool import ShardSpool
from ruleweir.runtime.health import Health
from ruleweir.runtime.runs.announcer import Announcer
from ruleweir.runtime.runs.runner import Runner
from ruleweir.runtime.services import Services, pause

_RELEASE_EVERY = 0.25
_IDLE_AFTER = 2.0
_FURTHEST_AHEAD_MS = 1000


class Batcher:
    """Seals each window that is due into a run.

    It reads the spool only as fast as there is room for runs, so a backlog costs no memory.
    """

    def __init__(
        self,
        services: Services,
        key: str,
        health: Health,
        shard: ShardSpool,
        runner: Runner,
        announcer: Announcer,
    ) -> None:
        assert shard.spool
        self._services, self._key, self._health = services, key, health
        self._shard, self._spool = shard, shard.spool
        self._runner, self._announcer = runner, announcer
        self._flushes: list[tuple[int, Command]] = []
        """Each flush command, with the message number that it reaches to."""
        self._oldest: tuple[int, int | None] = (-1, None)
        self._draining = False
        self._last_time = 0
        self._may_release = asyncio.Event()
        self._tasks = [services.spawn(self._cut_loop()), services.spawn(self._release_loop())]
        self.wake()

    @property
    def is_empty(self) -> bool:
        return not self._shard.unbatched and not self._runner.order.needed_ranges()

    @property
    def is_busy(self) -> bool:
        """Some message is neither done nor parked."""
        return bool(self._shard.unbatched) or self._runner.order.first_unparked() is not None

    def live_bytes(self) -> int:
        """How much of the spool is still on its way through the actions."""
        first = self._runner.order.first_unparked()
        return self._spool.size_from(self._shard.window.first if first is None else first)

    def parked_bytes(self) -> int:
        return self._spool.size - self.live_bytes() if self._runner.order.parked else 0

    def wake(self) -> None:
        self._shard.changed.set()
        self._may_release.set()

    def configure(self, policy: WindowPolicy, *, draining: bool) -> None:
        """Draining leaves no message waiting in the window."""
        self._shard.set_policy(policy)
        self._draining = draining
        self.wake()

    def flush(self, command: Command) -> None:
        self._flushes.append((self._spool.totals.spooled, command))
        self.wake()

    def gauge(self) -> Callable[[], Gauge]:
        """Returns a function that completes the gauge. That function blocks."""
        spool, window, totals = self._spool, self._shard.window, self._spool.totals
        first, deadline = self._runner.order.first_unparked(), window.deadline()
        first = window.first if first is None else first
        gauge = Gauge(
            *totals[:3],
            size=spool.size,
            opened_at=window.opened_at,
            closes_at=deadline and deadline[0],
            closes_with=window.policy.count,
        )

        def read() -> Gauge:
            if first >= totals.spooled:
                return gauge
            if self._oldest[0] != first:
                with suppress(OSError):
                    self._oldest = (first, spool.arrived_at(first))
            return replace(gauge, oldest_at=self._oldest[1])

        return read

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _cut_loop(self) -> None:
        while True:
            self._shard.changed.clear()
            try:
                await self._cut_what_is_due()
                self._health.clear("spool")
            except OSError as error:
                self._health.report("spool", f"the spool cannot be read: {describe(error)}")
                await asyncio.sleep(1)
                continue
            if handled := [one.id for end, one in self._flushes if end <= self._shard.window.first]:
                self._flushes = [flush for flush in self._flushes if flush[1].id not in handled]
                await self._services.commit(Change(handled=handled))
            deadline = self._shard.window.deadline() if self._runner.room else None
            # At most a second, because the clock may jump while we sleep.
            left = min((deadline[0] - self._services.clock()) / 1000, 1) if deadline else None
            await pause(self._shard.changed, left)

    async def _cut_what_is_due(self) -> None:
        services, spool = self._services, self._spool
        while self._runner.room:
            window, spooled = self._shard.window, spool.totals.spooled
            if self._draining:
                window.flush(spooled, "removed")
            elif self._flushes and self._flushes[-1][0] > window.first:
                window.flush(self._flushes[-1][0], "flush")
            if closed := window.next_closed(services.clock(), spooled):
                self._seal(closed)
                if self._last_time > services.clock() + _FURTHEST_AHEAD_MS:
                    await asyncio.sleep(0.001)  # Each takes a millisecond, which must also pass.
            elif window.seen < spooled:
                sized = bool(window.policy.max_bytes)
                known = [] if sized else spool.recent_arrivals(window.seen)
                read = partial(spool.arrivals, window.seen, sized=sized)
                window.add(known or await services.in_worker(read))
            elif self._shard.unbatched and self._is_crowded():
                window.flush(spooled, "spool")
            else:
                return

    def _is_crowded(self) -> bool:
        spool, limit = self._spool, self._services.spool_limit
        return spool.disk_is_full() or 2 * spool.size_from(self._shard.window.first) >= limit

    def _seal(self, closed: ClosedWindow) -> None:
        services = self._services
        # Distinct times keep `{epoc}` names apart when windows close within a millisecond.
        earliest = 0 if closed.cause == "time" else self._last_time + 1
        at = max(closed.closed_at, earliest)
        self._last_time = max(at, self._last_time)
        key, now = self._key, services.clock()
        run = Run(
            services.new_id(),
            key,
            closed.cause,
            at,
            RunStatus.RUNNING,
            now,
            closed.first,
            closed.messages,
            started_at=now,
            node=services.store.node,
            shard=self._shard.id.shard,
            period=(closed.opened_at, at),
        )
        if closed.cause == "flush" and self._flushes and (fired := self._flushes[-1][1].arguments):
            given = msgspec.convert(fired["given"], RunInput)
            time = RunTime(*fired["time"]) if "time" in fired else RunTime.at(fired["at"])
            run = replace(run, cause=fired["cause"], input=given).dated(time)
        change = Change(
            new_runs=[run],
            progress=[Counters(key, run.shard, batched=closed.messages, runs=1)],
            events=self._announcer.statuses(run, "INITIALIZING", "RUNNING"),
        )
        self._runner.launch(run, services.commit(change))

    async def _release_loop(self) -> None:
        """The open segment is freed too, once the rule has been quiet for a moment."""
        idle = False
        while True:
            self._may_release.clear()
            idle = idle or self._spool.disk_is_full()
            release = partial(
                self._spool.release,
                self._shard.window.first,
                self._runner.order.needed_ranges(),
                idle=idle,
            )
            try:
                if idle or self._spool.size_from(self._shard.window.first) < self._spool.size:
                    await self._services.in_worker(release)
            except OSError as error:
                self._health.report("spool", f"the spool cannot be freed: {describe(error)}")
            await asyncio.sleep(_RELEASE_EVERY)
            settled = idle and not self._spool.disk_is_full()
            await pause(self._may_release, None if settled else _IDLE_AFTER)
            idle = (
                not self._may_release.is_set() or 2 * self._spool.size > self._services.spool_limit
            )
