"""From the spool to runs, and freeing the spool behind them."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import msgspec
from msgspec.structs import replace

from ruleweir.core.windows import Cut, Window, WindowPolicy
from ruleweir.errors import describe
from ruleweir.model import Change, Command, Counters, Gauge, Run, RunInput, RunStatus
from ruleweir.model.ports import Spool
from ruleweir.runtime.runs.runner import Runner
from ruleweir.runtime.services import pause
from ruleweir.runtime.workplace import Workplace

_RELEASE_EVERY = 0.25
_IDLE_AFTER = 2.0


class Batcher:
    """It reads the spool only as fast as there is room for runs, so a backlog costs no memory."""

    def __init__(self, place: Workplace, spool: Spool, runner: Runner, window: Window) -> None:
        self._place = place
        self._services = services = place.services
        self._spool = spool
        self._runner = runner
        self._health = place.health
        self._window = window
        self._flushes: list[tuple[int, Command]] = []
        """Each flush command, with the message number that it reaches to."""
        self._oldest: tuple[int, int | None] = (-1, None)
        self._draining = False
        self._last_time = 0
        self._wake = asyncio.Event()
        self._stirred = asyncio.Event()
        self._tasks = [services.spawn(self._cut_loop()), services.spawn(self._release_loop())]
        self.wake()

    @property
    def unbatched(self) -> int:
        return self._spool.totals.spooled - self._window.first

    @property
    def is_empty(self) -> bool:
        return not self.unbatched and not self._runner.held()

    @property
    def is_busy(self) -> bool:
        """Some message is neither done nor parked."""
        return bool(self.unbatched) or self._runner.first_unparked() is not None

    def live_bytes(self) -> int:
        """How much of the spool is still on its way through the actions."""
        first = self._runner.first_unparked()
        return self._spool.size_from(self._window.first if first is None else first)

    def parked_bytes(self) -> int:
        return self._spool.size - self.live_bytes() if self._runner.has_parked else 0

    def wake(self) -> None:
        self._wake.set()
        self._stirred.set()

    def configure(self, policy: WindowPolicy, *, draining: bool) -> None:
        """A new policy applies to all that is not yet in a run. Draining leaves nothing waiting."""
        if policy != self._window.policy:
            self._window = Window(policy, self._window.first)
        self._draining = draining
        self.wake()

    def flush(self, command: Command) -> None:
        self._flushes.append((self._spool.totals.spooled, command))
        self.wake()

    def gauge(self) -> Callable[[], Gauge]:
        """What is left to do blocks."""
        spool, window, totals = self._spool, self._window, self._spool.totals
        first, deadline = self._runner.first_unparked(), window.deadline()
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

    def take_all(self) -> tuple[int, int]:
        """Close the window for a run that a trigger makes: its first message, and how many."""
        first, messages = self._window.first, self.unbatched
        self._window = Window(self._window.policy, first + messages)
        self.wake()
        return first, messages

    def give_back(self, run: Run) -> bool:
        if run.first + run.messages != self._window.first:
            return False
        self._window = Window(self._window.policy, run.first)
        return True

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _cut_loop(self) -> None:
        while True:
            self._wake.clear()
            try:
                await self._cut_what_is_due()
                self._health.clear("spool")
            except OSError as error:
                self._health.report("spool", f"the spool cannot be read: {describe(error)}")
                await asyncio.sleep(1)
                continue
            if handled := [one.id for end, one in self._flushes if end <= self._window.first]:
                self._flushes = [flush for flush in self._flushes if flush[1].id not in handled]
                await self._services.commit(Change(handled=handled))
            deadline = self._window.deadline() if self._runner.room else None
            # At most a second, because the clock may jump while we sleep.
            left = min((deadline[0] - self._services.clock()) / 1000, 1) if deadline else None
            await pause(self._wake, left)

    async def _cut_what_is_due(self) -> None:
        services, spool = self._services, self._spool
        while self._runner.room:
            window, spooled = self._window, spool.totals.spooled
            if self._draining:
                window.flush(spooled, "removed")
            elif self._flushes and self._flushes[-1][0] > window.first:
                window.flush(self._flushes[-1][0], "flush")
            if cut := window.cut(services.clock(), spooled):
                self._fix(cut)
            elif window.seen < spooled:
                read = partial(spool.arrivals, window.seen, sized=bool(window.policy.max_bytes))
                window.add(await services.in_worker(read))
            elif self.unbatched and self._is_crowded():
                window.flush(spooled, "spool")
            else:
                return

    def _is_crowded(self) -> bool:
        spool, limit = self._spool, self._services.spool_limit
        return spool.disk_is_full() or 2 * spool.size_from(self._window.first) >= limit

    def _fix(self, cut: Cut) -> None:
        services = self._services
        # Distinct times keep `{epoc}` names apart when windows close within a millisecond.
        at = cut.closed_at if cut.cause == "time" else max(cut.closed_at, self._last_time + 1)
        self._last_time = max(at, self._last_time)
        key, now = self._place.rule.key, services.clock()
        run = Run(
            services.new_id(),
            key,
            cut.cause,
            at,
            RunStatus.RUNNING,
            now,
            cut.first,
            cut.messages,
            started_at=now,
            node=services.store.node,
            shard=self._place.shard,
        )
        if cut.cause == "flush" and self._flushes and (fired := self._flushes[-1][1].arguments):
            given = msgspec.convert(fired["given"], RunInput)
            run = replace(run, cause=fired["cause"], logical_time=fired["at"], given=given)
        change = Change(
            new_runs=[run],
            progress=[Counters(key, run.shard, batched=cut.messages, runs=1)],
            events=self._place.announce(run, "INITIALIZING", "RUNNING"),
        )
        self._runner.launch(run, services.commit(change))

    async def _release_loop(self) -> None:
        """The open segment is freed too, once the rule has been quiet for a moment."""
        idle = False
        while True:
            self._stirred.clear()
            idle = idle or self._spool.disk_is_full()
            release = partial(
                self._spool.release, self._window.first, self._runner.held(), idle=idle
            )
            try:
                await self._services.in_worker(release)
            except OSError as error:
                self._health.report("spool", f"the spool cannot be freed: {describe(error)}")
            await asyncio.sleep(_RELEASE_EVERY)
            settled = idle and not self._spool.disk_is_full()
            await pause(self._stirred, None if settled else _IDLE_AFTER)
            idle = not self._stirred.is_set() or 2 * self._spool.size > self._services.spool_limit
