"""What the whole process shares: the store, the broker, the clock, threads and tasks."""

import asyncio
import os
from collections import Counter
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from ruleweir.core.lineage import Lineage
from ruleweir.core.pace import Pace
from ruleweir.log.notices import NoticeBoard
from ruleweir.model import Change, Event, RunIds, Worker
from ruleweir.model.ports import Broker, Clock, Store
from ruleweir.replies import TransformSample
from ruleweir.runtime.ingest.binding_watch import BindingWatch
from ruleweir.runtime.prepare_groups import PrepareGroups
from ruleweir.runtime.thread_limit import ThreadLimit

T = TypeVar("T")
_CORES = os.cpu_count() or 1
# More than one rule asks for, so that only a crowd of rules has to wait.
_AT_ONCE = max(20, 2 * _CORES)


async def pause(event: asyncio.Event, seconds: float | None) -> None:
    """Wait until the event is set, or the time has passed."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


def _pool() -> ThreadPoolExecutor:
    # Threads start only when all are busy. The cap is high so that one rule's hung calls cannot
    # keep another's waiting; each rule bounds its own.
    return ThreadPoolExecutor(8192, "worker")


@dataclass
class Services:
    store: Store
    broker: Broker
    clock: Clock
    spool_limit: int
    dead_limit: int
    worker: Worker
    on_events: Callable[[list[Event]], None]
    """Called once events are in the store."""
    samples: dict[str, TransformSample] | None = None
    """In a trial, what each transform has given, by its place in the rule."""
    workers: ThreadPoolExecutor = field(default_factory=_pool)
    calling: ThreadLimit = field(default_factory=lambda: ThreadLimit(_AT_ONCE + 12))
    preparing: ThreadLimit = field(default_factory=lambda: ThreadLimit(_AT_ONCE))
    crashed: asyncio.Event = field(default_factory=asyncio.Event)
    crash: BaseException | None = None
    lineage: Lineage = field(default_factory=Lineage)
    pace: Pace = field(default_factory=Pace)
    _new_runs: Counter[str] = field(default_factory=Counter)
    dead_letter_changes: Counter[str] = field(default_factory=Counter)
    """By rule, how many of this process's commits have added or removed dead letters."""
    _tasks: set[asyncio.Task[Any]] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._ids = RunIds(self.store.newest_run_id())
        self.notices = NoticeBoard(self.store, self.clock)
        self.binding_watch = BindingWatch(self.broker, self.spawn)
        self.groups = PrepareGroups(self.in_worker, self.spawn, ThreadLimit(_CORES + 1))

    def commit(self, change: Change) -> asyncio.Future[None]:
        """A change that the store refuses stops the engine, whether or not anyone waits for it."""
        if not change:
            written = asyncio.get_running_loop().create_future()
            written.set_result(None)
            return written
        for run in change.new_runs:
            self._new_runs[run.rule] += 1
        written = self.store.commit(change)
        written.add_done_callback(partial(self._committed, change))
        return written

    def _committed(self, change: Change, written: asyncio.Future[None]) -> None:
        self._check(written)
        if change.dead_letters or change.dead_letters_gone:
            self.dead_letter_changes.update(counters.rule for counters in change.progress)
        if change.events:
            self.on_events(change.events)

    def in_worker(self, call: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        if self.calling.is_full:
            return asyncio.ensure_future(self._when_there_is_room(call, arguments))
        running = asyncio.get_running_loop().run_in_executor(self.workers, call, *arguments)
        self.calling.enter(running)
        running.add_done_callback(self.calling.leave)
        return running

    async def _when_there_is_room(self, call: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        async with self.calling.slot():
            return await asyncio.get_running_loop().run_in_executor(self.workers, call, *arguments)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Start a loop. An error that escapes it is our bug, and stops the engine with all kept."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    async def cancel_all(self, seconds: float) -> None:
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=seconds)

    def take_busy_rules(self, runs: int) -> list[str]:
        """The rules that have made this many runs since they were last taken."""
        busy = [rule for rule, made in self._new_runs.items() if made >= runs]
        return [rule for rule in busy if self._new_runs.pop(rule)]

    def new_id(self) -> str:
        return self._ids.new(self.clock())

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        self._check(task)

    def _check(self, work: asyncio.Future[Any]) -> None:
        if not work.cancelled() and work.exception() and not self.crash:
            self.crash = work.exception()
            self.crashed.set()
