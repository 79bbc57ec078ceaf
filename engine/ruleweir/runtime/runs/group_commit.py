"""Committing, in one call and one transaction, an admitted run and the prepared ones behind it."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Protocol

from ruleweir.action.protocols import WorksInGroups
from ruleweir.core.run_order import RunOrder
from ruleweir.errors import Unavailable
from ruleweir.model import Attempt, Change, Run
from ruleweir.runtime.prepare_groups import GroupFailed
from ruleweir.runtime.runs.attempt import checked
from ruleweir.runtime.runs.rule_actions import RuleActions
from ruleweir.runtime.runs.step import Step
from ruleweir.runtime.runs.transitions import Transition, Transitions
from ruleweir.runtime.services import Services


class Member(Protocol):
    """What a group needs of a run's `Execution`."""

    @property
    def run(self) -> Run: ...

    def may_commit_in_a_group(self, step: Step) -> bool: ...

    def next_attempt(self, step: Step) -> Attempt: ...

    def go_on_alone(self) -> None: ...


@dataclass
class GroupCommit:
    """One admitted run's commit. Call `release` once it has failed, or is in the store."""

    services: Services
    actions: RuleActions
    transitions: Transitions
    order: RunOrder
    members: Mapping[str, Member]
    _followers: list[str] = field(default_factory=list)

    async def perform(self, leader: Member, step: Step, action: WorksInGroups) -> Transition | None:
        """The leader's transition, whose change has the others'. None if it must commit alone."""
        await asyncio.sleep(0)  # The runs that were stored with the leader have yet to hear so.
        in_line = map(self.members.__getitem__, self.order.next_in_line())
        group = [leader, *takewhile(lambda one: one.may_commit_in_a_group(step), in_line)]
        if len(group) == 1:
            return None
        runs, attempts = [one.run for one in group], [one.next_attempt(step) for one in group]
        self._followers, began = [run.id for run in runs[1:]], time.perf_counter()
        self.order.carry(self._followers)
        behind = self.order.is_behind(runs[-1], {run.id for run in runs})
        calls = [
            (self.actions.context(run, repeated=False, behind=behind), run.stages[-1].data)
            for run in runs
        ]
        try:
            results = await self.services.in_worker(action.commit_group, calls)
        except Unavailable:
            raise
        except Exception as error:
            raise GroupFailed from error
        self.release(keep=max(len(results) - 1, 0))
        if not results:
            return None
        share, made = (time.perf_counter() - began) / len(results), []
        for run, attempt, result in zip(runs, attempts, results, strict=False):
            answer, seconds = checked(result, None), round(run.stages[-1].seconds + share, 4)
            made.append(self.transitions.answered(run, step, answer, attempt, seconds))
        whole = Change.merged([change for _, change in made])
        whole.runs += [run for run, _ in made[1:]]
        return Transition(made[0].run, whole)

    def release(self, keep: int = 0) -> None:
        """Let all but the first few followers go their own way again."""
        released, self._followers = self._followers[keep:], self._followers[:keep]
        self.order.put_down(released)
        for run_id in released:
            self.members[run_id].go_on_alone()
