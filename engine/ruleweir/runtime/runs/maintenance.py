"""What a rule's actions do between runs: background work, and whatever only the clock brings."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from ruleweir.action import Action, Context, Dataset
from ruleweir.action.protocols import FollowsUp, Maintains
from ruleweir.core.clock_steps import LeapGuard
from ruleweir.errors import describe
from ruleweir.model import Change, Run, RunStatus
from ruleweir.rules.actions import ActionSpec
from ruleweir.rules.catalog import action_class
from ruleweir.rules.rule import Rule
from ruleweir.runtime.health import Health
from ruleweir.runtime.retrying import RetryLoop
from ruleweir.runtime.runs.rule_actions import RuleActions
from ruleweir.runtime.services import Services, pause

T = TypeVar("T")
_BETWEEN_ROUNDS = 2
_IDLE_CHECKS, _RAREST_CHECKS = 1, 60
_CHECKS_IN_A_LATENESS = 10


class ActionMaintenance:
    """Runs the background loops of one version of a rule's actions.

    It also builds the actions, so that their imports are paid for before the first batch.
    """

    def __init__(
        self,
        services: Services,
        rule: Rule,
        health: Health,
        actions: RuleActions,
        is_idle: Callable[[], Awaitable[bool]],
    ) -> None:
        self.rule = rule
        self._services, self._health, self._actions = services, health, actions
        self._is_idle = is_idle
        self._guard = LeapGuard(services.clock())
        loops = {
            "completion": self._completion,
            "maintenance": self._maintenance,
            "follow-up": self._follow_up,
        }
        self._ran = {part: asyncio.Event() for part in _loops_of(rule)}
        self._tasks = [services.spawn(self._keep(part, loops[part])) for part in self._ran]

    @staticmethod
    def has_work_with(rule: Rule) -> bool:
        return bool(_loops_of(rule))

    def wake(self) -> None:
        for ran in self._ran.values():
            ran.set()

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _keep(self, part: str, loop: Callable[[], Awaitable[bool]]) -> None:
        async def step() -> bool:
            goes_on = await loop()
            self._health.clear(part)
            return goes_on

        try:
            retries = RetryLoop(
                lambda error: self._health.report(part, describe(error)), 60, Exception
            )
            await retries.run(step)
        finally:
            self._health.clear(part)

    async def _maintenance(self) -> bool:
        self._ran["maintenance"].clear()
        specs = await self._specs(lambda action: isinstance(action, Maintains))
        for spec in specs:
            await self._call(spec, lambda action: action.maintain)
        self._health.clear("maintenance")
        if specs:
            await asyncio.sleep(_BETWEEN_ROUNDS)
            await self._ran["maintenance"].wait()
        return bool(specs)

    async def _completion(self) -> bool:
        specs = await self._specs(lambda action: bool(action.partition_tracker))
        if specs:
            await asyncio.sleep(await self._between_checks(specs))
        may_complete = specs and self._guard.trusts(self._services.clock())
        for spec in specs if may_complete and await self._is_idle() else ():
            await self._actions.state_lock.acquire()
            try:
                result = await self._call(spec, lambda action: action.partition_tracker.when_idle)
                events = self._actions.announcer.partitions(self._no_run(), result)
                await self._services.commit(Change(events=events, saves=dict(result.saves)))
            finally:
                self._actions.state_lock.release()
        return bool(specs)

    async def _between_checks(self, specs: list[ActionSpec]) -> float:
        """Time partitions follow their messages closely. Other rules may number thousands."""
        seconds: list[float] = [_RAREST_CHECKS]
        for spec in specs:
            async with self._actions.using(spec) as action:
                tracker = action.partition_tracker
                assert tracker
                is_urgent = self.rule.input and tracker.period_of
                seconds.append(0 if is_urgent else tracker.lateness / 1000 / _CHECKS_IN_A_LATENESS)
        return max(min(seconds), _IDLE_CHECKS)

    async def _follow_up(self) -> bool:
        self._ran["follow-up"].clear()
        waits = [
            await self._call(spec, lambda action: action.follow_up)
            for spec in _followers(self.rule)
        ]
        self._health.clear("follow-up")
        await asyncio.sleep(_IDLE_CHECKS / 4)
        await pause(
            self._ran["follow-up"], min((wait for wait in waits if wait is not None), default=None)
        )
        return True

    async def _specs(self, wanted: Callable[[Action[Any]], bool]) -> list[ActionSpec]:
        found = []
        for spec in self.rule.actions:
            async with self._actions.using(spec) as action:
                found += [spec] * wanted(action)
        return found

    async def _call(self, spec: ActionSpec, method: Callable[[Any], Callable[[Context], T]]) -> T:
        context = self._actions.context(self._no_run(), repeated=False)
        try:
            async with self._actions.using(spec) as action:
                return await self._services.in_worker(method(action), context)
        finally:
            context.cancelled.set()

    def _no_run(self) -> Run:
        now = self._services.clock()
        return Run("", self.rule.key, "", now, RunStatus.RUNNING, now)


def _followers(rule: Rule) -> list[ActionSpec]:
    specs = (*rule.actions, *rule.failover)
    return [spec for spec in specs if issubclass(action_class(spec.type), FollowsUp)]


def _loops_of(rule: Rule) -> list[str]:
    kinds = [action_class(spec.type) for spec in rule.actions]
    needed = {
        "completion": rule.input or any(issubclass(kind, Dataset) for kind in kinds),
        "maintenance": rule.input or any(issubclass(kind, Maintains) for kind in kinds),
        "follow-up": _followers(rule),
    }
    return [part for part, is_needed in needed.items() if is_needed]
