"""A rule's open runs: those that are going, and those that are parked."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from ruleweir import log
from ruleweir.action import TwoPhaseAction
from ruleweir.model import Change, Run, RunStatus
from ruleweir.rules.rule import Rule
from ruleweir.rules.windows import Immediate
from ruleweir.runtime.runs.execution import Execution
from ruleweir.runtime.runs.run_order import RunOrder, RunSlot
from ruleweir.runtime.workplace import Workplace


class Runner:
    def __init__(self, place: Workplace, on_end: Callable[[], None]):
        self._place = place
        self._on_end = on_end
        self._going: dict[str, tuple[Execution, asyncio.Task[None]]] = {}
        self._parked: dict[str, Run] = {}
        self._due: list[Run] = []
        """Runs that are stored as running, and wait for room to resume."""
        self._turns = RunOrder(self._width)
        self._active = self._stopping = False
        place.is_behind = self._is_behind
        place.instances.keep((*place.rule.actions, *place.rule.failover))

    @property
    def room(self) -> int:
        """How many more batches may be fixed now."""
        return 0 if self._due or not self._active else self._vacancies()

    @property
    def has_work(self) -> bool:
        """There is something to stop or to close."""
        return bool(self._going) or self._place.instances.any_to_close

    @property
    def has_parked(self) -> bool:
        return bool(self._parked)

    def going(self) -> list[Run]:
        return [*(execution.run for execution, _ in self._going.values()), *self._due]

    def first_unparked(self) -> int | None:
        """The first message that a run which is going still needs."""
        return min((run.first for run in self.going() if run.messages), default=None)

    def held(self) -> list[tuple[int, int]]:
        """The ranges of the spool that open runs still need."""
        runs = (*self.going(), *self._parked.values())
        return [(run.first, run.first + run.messages) for run in runs if run.messages]

    def adopt(self, open_runs: Sequence[Run]) -> None:
        self._parked |= {run.id: run for run in open_runs if run.parked}
        self._due += [run for run in open_runs if not run.parked]
        self._turns.resize(self._width)

    def disown(self) -> bool:
        """Forget the runs that go with the lease, unless one of them is going."""
        if not all(run.node for run in self.going()):
            return False
        self._parked = {id_: run for id_, run in self._parked.items() if run.node}
        return True

    def set_active(self, active: bool) -> None:
        """An inactive rule fixes no new batch, and lets what has begun finish."""
        self._active = active
        self._resume()

    def launch(self, run: Run, recorded: Awaitable[None] | None) -> None:
        """Carry out a run, once the change that makes it is in the store."""
        overtaken = recorded is None and self._place.rule.order_key and self._going
        oldest = bool(overtaken) and all(
            run.first < one.first for one in self.going() if one.messages
        )
        turn = self._turns.join(first=oldest) if run.messages else None
        execution = Execution(self._place, run, turn, resumed=recorded is None)
        task = self._place.services.spawn(self._carry_out(execution, turn, recorded))
        self._going[run.id] = (execution, task)

    def replace_all(self) -> list[Run]:
        """End the runs that a newer one can take over. Returns those that are newly told so."""
        executions = [execution for execution, _ in self._going.values()]
        return [execution.run for execution in executions if execution.end(RunStatus.REPLACED)]

    async def cancel(self, run_id: str) -> None:
        """Returns once its end is recorded."""
        for run in [run for run in self._due if run.id == run_id]:
            self._due.remove(run)
            self.launch(run, None)
        if run_id in self._going:
            execution, task = self._going[run_id]
            execution.end(RunStatus.KILLED)
            await asyncio.wait([task])

    async def edit(self, rule: Rule) -> None:
        place = self._place
        place.current.replace(rule)
        place.instances.keep((*rule.actions, *rule.failover))
        if not place.troubled:
            place.health.clear("action")
        await self.retry(Change())

    async def retry(self, change: Change, run_id: str | None = None) -> None:
        """Give one parked run, or all of them, another go under the rule as it is now."""
        ids = [id_ for id_ in self._parked if run_id in (None, id_)]
        change.runs += [
            replace(self._parked[id_], status=RunStatus.RUNNING, finished_at=None, reason="")
            for id_ in ids
        ]
        for run in change.runs:
            change.events += self._place.announce(run, "RUNNING")
        await self._place.services.commit(change)
        for run in change.runs:
            if self._parked.pop(run.id, None):
                log.info("run.retried", rule=self._place.rule.name, run=run.id)
                self._due.append(run)
        self._due.sort(key=lambda run: run.first)
        self._resume()
        self._turns.resize(self._width)

    async def stop(self, seconds: float) -> None:
        """What has not finished by then is resumed at the next start."""
        self._active, self._stopping = False, True
        tasks = [task for id_, (_, task) in self._going.items() if id_ not in self._place.troubled]
        if tasks and not self._place.troubled:
            await asyncio.wait(tasks, timeout=seconds)
        tasks = [task for _, task in self._going.values()]
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=0.5)
        if closing := self._place.instances.keep(()):
            await asyncio.wait(closing, timeout=1)

    @property
    def _width(self) -> int:
        """With order by key, the instances share one batch, and none may pass a parked one."""
        rule = self._place.rule
        if not rule.order_key:
            return rule.instances
        return 0 if any(run.messages for run in self._parked.values()) else 1

    def _is_behind(self, run: Run) -> bool:
        def done(one: Run) -> int:
            return len(one.stages) - bool(one.prepared)

        others = (*self.going(), *self._parked.values())
        return any(
            one.messages and one.first < run.first and done(one) <= done(run) for one in others
        )

    def _vacancies(self) -> int:
        place = self._place
        first, ahead = place.instances.peek(place.rule.actions[0]), 0
        # Under `immediate`, what comes while a run is going joins the next one.
        eager = (
            not place.troubled
            and not place.rule.order_key
            and not isinstance(place.rule.schedule, Immediate)
        )
        if eager and isinstance(first, TwoPhaseAction):
            ahead = first.ahead
        return max(self._width + ahead - len(self._going), 0)

    def _resume(self) -> None:
        while self._due and not self._stopping:
            # Under order by key, the runs that are going may all be waiting for this one.
            overtaken = self._place.rule.order_key and any(
                self._due[0].first < one.first for one in self.going()
            )
            if self._due[0].messages and not self._vacancies() and not (overtaken and self._going):
                return
            self.launch(self._due.pop(0), None)

    async def _carry_out(
        self, execution: Execution, turn: RunSlot | None, recorded: Awaitable[None] | None
    ) -> None:
        if recorded:
            await recorded
        await execution.carry_out()
        run = execution.run
        del self._going[run.id]
        if run.parked:
            self._parked[run.id] = run
            log.warning("run.parked", rule=self._place.rule.name, run=run.id, messages=run.pending)
        if turn:
            self._turns.resize(self._width)
            turn.leave()
        self._resume()
        self._on_end()
