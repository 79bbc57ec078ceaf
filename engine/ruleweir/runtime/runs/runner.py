"""Starts, ends, retries and stops the runs of one shard of a rule."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from ruleweir import log
from ruleweir.action import TwoPhaseAction
from ruleweir.core.retries import can_be_retried
from ruleweir.core.run_order import RunOrder, ahead_in_groups
from ruleweir.model import Change, Run, RunStatus
from ruleweir.rules.windows import Immediate
from ruleweir.runtime.batching.shard_spool import ShardSpool
from ruleweir.runtime.current_rule import CurrentRule
from ruleweir.runtime.health import Health
from ruleweir.runtime.runs.execution import Execution
from ruleweir.runtime.runs.failover import Failover
from ruleweir.runtime.runs.group_commit import GroupCommit
from ruleweir.runtime.runs.rule_actions import RuleActions
from ruleweir.runtime.runs.transitions import Transitions
from ruleweir.runtime.services import Services


class Runner:
    """Gives each run a task and an `Execution`. `order` decides when, and `on_end` follows each."""

    def __init__(
        self,
        services: Services,
        current: CurrentRule,
        health: Health,
        shard: ShardSpool,
        actions: RuleActions,
        on_end: Callable[[], None],
    ) -> None:
        self.order = order = RunOrder(
            self._admit, current.rule.instances, bool(current.rule.order_key)
        )
        self._services, self._current, self._health = services, current, health
        self._actions, self._on_end = actions, on_end
        self.failover = failover = Failover(services, current, actions)
        transitions = Transitions(services, current, shard, actions.announcer)
        self._executions: dict[str, Execution] = {}
        new_group = partial(GroupCommit, services, actions, transitions, order, self._executions)
        parts = (services, current, health, shard, actions, failover, transitions, order)
        self._new_execution = partial(Execution, *parts, new_group)
        self._batch_size = self._successes = 0
        """The size of the latest batch, and how many runs have completed since one failed."""
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._active = self._stopping = False

    @property
    def room(self) -> int:
        """How many more batches may be sealed now."""
        return self.order.room(self._ahead()) if self._active else 0

    @property
    def has_work(self) -> bool:
        """There is something to stop or to close."""
        return bool(self._tasks) or self.failover.is_waiting or self._actions.any_to_close

    def set_active(self, active: bool) -> None:
        """An inactive rule seals no new batch, and lets what has begun finish."""
        self._active = active
        self._resume()

    def launch(self, run: Run, recorded: Awaitable[None] | None) -> None:
        """Carry out a run once `recorded` has stored it. With None, resume a stored run."""
        self._executions[run.id] = execution = self._new_execution(run, resumed=recorded is None)
        self._batch_size = run.messages
        self.order.start(run)
        self._tasks[run.id] = self._services.spawn(self._carry_out(execution, recorded))

    def replace_all(self) -> list[Run]:
        """End the runs that a newer one can take over. Returns those that are newly told so."""
        return [one.run for one in self._executions.values() if one.end(RunStatus.REPLACED)]

    async def cancel(self, run_id: str) -> None:
        """Returns once its end is recorded."""
        for run in self.order.running():
            if run.id == run_id:
                if run_id not in self._tasks:
                    self.launch(run, None)
                self._executions[run_id].end(RunStatus.KILLED)
                await asyncio.wait([self._tasks[run_id]])

    async def follow_edit(self) -> None:
        """Apply the rule's present version, and give its parked runs another go."""
        rule = self._current.rule
        self._actions.keep((*rule.actions, *rule.failover))
        self.order.configure(rule.instances, bool(rule.order_key))
        if not self.order.failing:
            self._health.clear("action")
        await self.retry(Change())

    async def retry(self, change: Change, run_id: str | None = None) -> None:
        """Resume one failed run, or all the parked ones, under the rule as it is now."""
        failed = await self._failed(run_id) if run_id else list(self.order.parked.values())
        runs = [
            replace(
                run, status=RunStatus.RUNNING, open=True, finished_at=None, reason="", failover=()
            )
            for run in failed
        ]
        change.handled += self.failover.abandon(runs)
        for run in runs:
            change.runs.append(run)
            change.events += self._actions.announcer.statuses(run, "RUNNING")
        await self._services.commit(change)
        gone = {run.id for run in failed if run.parked} - self.order.parked.keys()
        runs = [run for run in runs if run.id not in gone]
        for run in runs:
            log.info("run.retried", rule=self._current.rule.name, run=run.id)
        self.order.adopt(runs)
        self._resume()

    async def stop(self, seconds: float) -> None:
        """What has not finished by then is resumed at the next start."""
        self._active, self._stopping = False, True
        self.failover.stop()
        if self._tasks and not self.order.failing:
            await asyncio.wait(list(self._tasks.values()), timeout=seconds)
        for task in (tasks := list(self._tasks.values())):
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=0.5)
        if closing := self._actions.keep(()):
            await asyncio.wait(closing, timeout=1)

    async def _failed(self, run_id: str) -> list[Run]:
        """The run with this id, if it can be retried. Only parked ones are held in memory."""
        if run_id in self.order.parked:
            return [self.order.parked[run_id]]
        services, task = self._services, self._tasks.get(run_id)
        run = await services.in_worker(services.store.run, run_id)
        if not run or not can_be_retried(run):
            return []
        if task:  # Its end is in the store, and the task is about to hear so.
            await asyncio.wait([task])
        return [run]

    def _admit(self, run_id: str) -> None:
        self._executions[run_id].admitted.set()

    def _ahead(self) -> int:
        """How many batches may be prepared before they are admitted."""
        rule = self._current.rule
        first = self._actions.peek(rule.actions[0])
        # Under `immediate`, what comes during a run joins the next one.
        if isinstance(rule.schedule, Immediate) or not isinstance(first, TwoPhaseAction):
            return 0
        if not first.works_in_groups or rule.transform or rule.actions[0].transform:
            return first.ahead
        # It grows with each success, so that a rule which cannot write starts few runs.
        return max(first.ahead, min(2 * self._successes, ahead_in_groups(self._batch_size)))

    def _resume(self) -> None:
        while not self._stopping and (run := self.order.next_to_resume(self._ahead())):
            self.launch(run, None)

    async def _carry_out(self, execution: Execution, recorded: Awaitable[None] | None) -> None:
        if recorded:
            await recorded
        await execution.carry_out()
        run = execution.run
        del self._executions[run.id], self._tasks[run.id]
        if run.parked:
            log.warning(
                "run.parked", rule=self._current.rule.name, run=run.id, messages=run.pending
            )
        is_clean = run.status is RunStatus.COMPLETED and not run.failed_attempts
        self._successes = self._successes + 1 if is_clean else 0
        self.order.finish(run)
        self._resume()
        self._on_end()
