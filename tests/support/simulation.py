"""The real engine and store, in this process, on a clock that the test moves."""

import asyncio
import json
import time
from contextlib import AsyncExitStack
from datetime import UTC, datetime

from ruleweir.adapters.memory import MemoryBroker
from ruleweir.adapters.store.store import open_store
from ruleweir.app import Settings, running
from ruleweir.model import Change, to_millis
from ruleweir.rules.files import load_document
from ruleweir.service import Service
from tests.support.rules import retrying_quickly

START = to_millis(datetime(2027, 3, 1, 12, tzinfo=UTC))


class Simulation:
    """Times are seconds since noon. With `restarts`, the engine restarts before every step."""

    def __init__(self, directory, *, restarts, store=""):
        self.rules, self.state = directory / "rules", directory / "state"
        self.rules.mkdir()
        self.now, self.restarts, self.stack = START, restarts, None
        self.groups, self.service, self.store = [], None, store

    async def start(self):
        self.stack = AsyncExitStack()
        settings = Settings(events_exchange="", reports_queue="", store=self.store)
        groups, self.groups = self.groups, []
        self.engine = await self.stack.enter_async_context(
            running(self.rules, self.state, MemoryBroker(iter(groups)), settings, lambda: self.now)
        )
        self.service = self.service or Service(
            self.engine.service.state,
            open_store(self.engine.service.state),
            lambda: self.now,
            reads_spools=True,
        )

    async def stop(self):
        await self.stack.aclose()
        assert self.engine.services.crash is None, repr(self.engine.services.crash)

    async def step(self):
        if self.restarts:
            await self.stop()
            await self.start()

    async def deliver(self, bodies):
        """Messages for the one rule that has an input."""
        await self.stop()
        self.groups = [bodies]
        await self.start()
        await self.until(self.engine.services.broker.exhausted.is_set)

    async def apply(self, schedule, *actions, name="r", **keys):
        actions = list(map(retrying_quickly, actions))
        document = {"RuleName": name, "schedule": schedule, "actions": actions, **keys}
        (applied,) = self.service.apply(load_document(document, "test"))
        await self.taken_up(name)
        return applied

    async def taken_up(self, name="r"):
        def planned():
            rule, _, _, memory, *_ = self.service.store.snapshots(name)[0]
            return (memory.version, memory.running_since) == (rule.version, rule.running_since)

        await self.until(planned)

    async def at(self, seconds):
        # The test may have seen a run's end in the store before the engine was told of it.
        await self.engine.services.commit(Change(handled=[0]))
        await self.step()
        self.now = START + int(seconds * 1000)

    async def down_until(self, seconds):
        await self.stop()
        self.now = START + seconds * 1000
        await self.start()

    async def report(self, **report):
        await self.step()
        fresh = self.service.report(json.dumps(report).encode())
        store = self.service.store
        await self.until(lambda: self.engine.supervisor.events.dispatched >= store.latest()[2])
        return fresh

    async def partition(self, name, dataset="d", **keys):
        return await self.report(kind="partition", dataset=dataset, partition=name, **keys)

    async def status(self, program, status="COMPLETED", **keys):
        return await self.report(kind="status", program=program, status=status, **keys)

    def runs(self, name="r"):
        return self.service.store.history(name, 5000)[::-1]

    async def expect(self, *history, name="r"):
        """The whole history, as "<logical time> <STATUS>"."""

        def written():
            return tuple(
                f"{(run.logical_time - START) / 1000:g} {run.status}" for run in self.runs(name)
            )

        await self.until(lambda: written() == history, written)
        return self.runs(name)

    async def until(self, condition, say=str):
        deadline = time.monotonic() + 60
        while not condition():
            assert self.engine.services.crash is None, repr(self.engine.services.crash)
            assert time.monotonic() < deadline, say()
            self.engine.supervisor.nudge()
            await asyncio.sleep(0.004)
