"""One run's way through its actions."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from functools import partial

from msgspec.structs import replace
from pydantic import ValidationError

from ruleweir import log
from ruleweir.action import Failure, Prepared, Result, TwoPhaseAction
from ruleweir.core.retries import Attempts, GiveUp, Retry
from ruleweir.core.stages import likeness, owed, with_numbers
from ruleweir.errors import NeedsAttention, RuleweirError, describe
from ruleweir.language.secrets import mask, seal
from ruleweir.model import Change, Counters, Run, RunStatus, Stage
from ruleweir.rules.actions import ActionSpec
from ruleweir.rules.files import faults_of
from ruleweir.runtime.batching.spooled_batch import DeadLetters
from ruleweir.runtime.runs.attempt import shorten
from ruleweir.runtime.runs.contexts import context_for
from ruleweir.runtime.runs.failover import fail_over
from ruleweir.runtime.runs.replayed import finished_with, refusal_note
from ruleweir.runtime.runs.run_order import RunSlot
from ruleweir.runtime.runs.step import Step, perform
from ruleweir.runtime.services import pause
from ruleweir.runtime.workplace import Workplace

_ENDINGS = {
    RunStatus.KILLED: "it was cancelled",
    RunStatus.REPLACED: "a newer run took its place",
}


class Execution:
    def __init__(self, place: Workplace, run: Run, turn: RunSlot | None, *, resumed: bool):
        self.run = run
        self._place = place
        self._turn = turn
        self._repeated = resumed
        self._attempts = Attempts()
        self._lanes_done: dict[str, dict[str, Result]] = {}
        """By the action's digest, since an edit may put another action in a failed one's place."""
        self._replayed: Mapping[bytes, Sequence[int]] | None = None
        self._has_lock = False
        self._is_settled = not (place.services.store.is_shared and run.messages and not run.stages)
        self._ending: RunStatus | None = None
        self._interruptible: asyncio.Task[object] | None = None

    def end(self, status: RunStatus) -> bool:
        """Kill or replace it, unless that is under way. A commit in flight is let finish."""
        if self._ending or (status is RunStatus.REPLACED and self._has_acted_on_messages):
            return False
        self._ending = status
        if self._interruptible:
            self._interruptible.cancel()
        return True

    async def carry_out(self) -> None:
        """Returns once the run's end is in the store."""
        place, task = self._place, asyncio.current_task()
        assert task
        try:
            while self.run.finished_at is None:
                if self._ending is RunStatus.REPLACED and self._has_acted_on_messages:
                    self._ending = None
                try:
                    change = self._ended(self._ending) if self._ending else await self._advance()
                except asyncio.CancelledError:
                    if not self._ending or task.uncancel():
                        raise
                    continue
                finally:
                    self._interruptible = None
                if change:
                    await self._record(change)
                self._release()
        finally:
            self._release()
            place.troubled.discard(self.run.id)

    @property
    def _has_acted_on_messages(self) -> bool:
        """Another run could not take them over without repeating an action."""
        run = self.run
        return bool(run.prepared or run.repeats or (run.messages and run.stages))

    async def _advance(self) -> Change | None:
        edited, spec = self._place.edited, None
        self._interruptible = asyncio.current_task()
        try:
            if not self._is_settled and (change := await self._settle()):
                return change
            if self._replayed is None:
                self._replayed = await self._place.replays.numbers_in(self._place.spool, self.run)
            if (step := self._next_step()) is None:
                return self._finished(self.run, Change())
            spec = step.spec
            return await self._step(step, edited)
        except Exception as error:
            self._release()
            self._interruptible = asyncio.current_task()
            return None if self._ending else await self._after_failure(spec, error, edited)

    async def _settle(self) -> Change:
        """Leave out the messages of which another node has claimed a copy."""
        place, run, store = self._place, self.run, self._place.services.store

        def claim() -> list[int]:
            assert place.spool
            parts = place.spool.identified(run.first, run.first + run.messages)
            return [n for part in parts for n in store.settle(run.rule, place.seat, part)]

        numbers = await place.services.in_worker(claim)
        self._is_settled = True
        settled = replace(run, dead=with_numbers(run.dead, numbers))
        if not (repeats := run.kept - settled.kept):
            return Change()
        settled = replace(settled, repeats=run.repeats + repeats)
        return Change(runs=[settled], progress=[Counters(run.rule, repeats=repeats)])

    def _release(self) -> None:
        if self._has_lock:
            self._has_lock = False
            self._place.state_lock.release()

    def _next_step(self) -> Step | None:
        actions, run = self._place.rule.actions, self.run
        if not (prepared := run.prepared):
            has_rows = run.stages and run.stages[-1].hands_on
            if run.messages and not (run.kept or has_rows or self._place.rule.plan):
                return None  # Only its messages made this run, and none is left.
            at = next(iter(owed(actions, run.stages)), None)
            return None if at is None else Step(actions[at], actions, at, likeness(actions, at))
        for at, spec in enumerate(actions):
            if spec.digest == prepared.digest:
                return Step(spec, actions, at, prepared.likeness)
        try:
            return Step(ActionSpec.restored(prepared.spec or {}), actions, None, prepared.likeness)
        except ValidationError as error:
            raise NeedsAttention(str(faults_of(error, "the prepared action")[0])) from None

    async def _step(self, step: Step, edited: asyncio.Event) -> Change | None:
        place, prepared, spec = self._place, self.run.prepared, step.spec
        earlier, left_out = step.earlier(self.run), finished_with(step, self._replayed or {})
        async with place.instances.using(spec) as action:
            may_go_ahead = isinstance(action, TwoPhaseAction) and not self.run.stages
            if self._turn and not self._turn.is_set() and not may_go_ahead:
                await self._turn.wait()
                if edited.is_set():
                    return None
            if action.partition_tracker and (prepared or not isinstance(action, TwoPhaseAction)):
                await place.state_lock.acquire(everywhere=place.is_one_of_many)
                self._has_lock = True
            behind = bool(action.partition_tracker) and place.is_behind(self.run)
            context = context_for(
                place, self.run, repeated=self._repeated, behind=behind, earlier=earlier
            )
            self._interruptible = None if prepared else self._interruptible
            began, lanes_done = time.perf_counter(), self._lanes_done.setdefault(spec.digest, {})
            answer = await perform(place, self.run, spec, action, context, lanes_done, left_out)
        self._attempts, self._lanes_done = Attempts(), {}
        place.troubled.discard(self.run.id)
        if not place.troubled:
            place.health.clear("action")
        seconds = round(time.perf_counter() - began + (prepared.seconds if prepared else 0), 4)
        return self._answered(step, answer, seconds)

    def _answered(self, step: Step, answer: Result | Prepared, seconds: float) -> Change:
        place, run, spec, change = self._place, self.run, step.spec, Change()
        stage = Stage(spec.type, spec.digest, "done", seconds=seconds, likeness=step.likeness)
        if isinstance(answer, Prepared):
            stage = replace(stage, state="prepared", data=answer.data, spec=spec.stored())
        else:
            data = answer.data and seal(answer.data)
            stage = replace(stage, text=answer.text, data=data, hands_on=answer.hands_on)
            change.saves.update(answer.saves)
            change.progress.append(Counters(run.rule, actions=1, action_ms=round(seconds * 1000)))
            if answer.partitions:
                change.events += place.announce_partitions(run, answer.partitions)
        if answer.rejected and place.spool:
            renote = partial(refusal_note, step, run)
            change.dead_letters.append(DeadLetters(place.spool, run, answer.rejected, renote))
            first, count = next(iter(answer.rejected.values())), len(answer.rejected)
            log.warning(
                "run.dead_letters", rule=place.rule.name, run=run.id, count=count, first=first
            )
        if answer.rejected or answer.rescued:
            more = Counters(run.rule, dead_letters=len(answer.rejected), rescued=answer.rescued)
            change.progress.append(more)
        earlier = run.stages[:-1] if run.prepared else run.stages
        dead = with_numbers(run.dead, answer.rejected) if answer.rejected else run.dead
        run = replace(run, stages=(*earlier, stage), dead=dead)
        if stage.state == "done" and not owed(place.rule.actions, run.stages):
            return self._finished(run, change)
        change.runs.append(run)
        return change

    def _finished(self, run: Run, change: Change) -> Change:
        """Every action is done: with the run, or with one batch of its payload."""
        if run.part + 1 < run.given.parts:
            said = "\n".join(filter(None, (run.earlier, *(stage.text for stage in run.stages))))
            change.runs.append(replace(run, part=run.part + 1, stages=(), earlier=shorten(said)))
            return change
        if run.messages:
            change.progress.append(Counters(run.rule, done=run.pending))
        return self._closed(replace(run, status=RunStatus.COMPLETED), change, holds_batch=False)

    def _ended(self, status: RunStatus) -> Change:
        run, change = replace(self.run, status=status, reason=_ENDINGS[status]), Change()
        if status is RunStatus.REPLACED and run.messages and self._place.give_back(run):
            change.progress.append(Counters(run.rule, run.shard, batched=-run.messages))
            run = replace(run, messages=0, node="")
        return self._closed(run, change, holds_batch=bool(run.messages or run.prepared))

    def _closed(self, run: Run, change: Change, *, holds_batch: bool) -> Change:
        run = replace(run, open=holds_batch, finished_at=self._place.services.clock())
        status = RunStatus.KILLED if run.status is RunStatus.REPLACED else run.status
        change.runs.append(run)
        change.events += self._place.announce(run, status.value)
        if status is RunStatus.FAILED:
            change.progress.append(Counters(run.rule, failed_runs=1))
        return change

    async def _record(self, change: Change) -> None:
        recorded = self._place.services.commit(change)
        if self._turn and self.run.prepared and not change.runs[0].open:
            # The next run's records come after this one, and repeating this commit does no harm.
            self._turn.leave()
        await recorded
        self.run = run = change.runs[0]
        if run.finished_at is not None:
            (log.error if run.status is RunStatus.FAILED else log.info)(
                f"run.{run.status.lower()}",
                rule=self._place.rule.name,
                run=run.id,
                messages=run.messages or None,
                seconds=(run.finished_at - (run.started_at or run.created_at)) / 1000,
                result=run.stages[-1].text[:200] if run.stages and not run.reason else None,
                reason=run.reason or None,
            )

    async def _after_failure(
        self, spec: ActionSpec | None, error: Exception, edited: asyncio.Event
    ) -> Change | None:
        place, run = self._place, self.run
        reason = shorten(mask(f"{spec.type}: {describe(error)}" if spec else describe(error)))
        if not isinstance(error, RuleweirError) and not self._attempts.failures:
            log.error("action.crashed", rule=place.rule.name, run=run.id, cause=error)
        self._repeated = True
        place.troubled.add(run.id)
        place.health.report("action", reason)
        place.services.commit(Change(progress=[Counters(run.rule, failures=1)]))
        retries = spec.retries if spec else 0
        match self._attempts.failed(error, retries=retries, has_batch=run.messages > 0):
            case Retry(seconds):
                await pause(edited, seconds)
            case GiveUp() if not edited.is_set():
                # Failover comes first, so that a crash repeats it instead of losing it.
                said = await fail_over(place, run, Failure(spec.type if spec else "", reason))
                if not edited.is_set():
                    run = replace(run, status=RunStatus.FAILED, reason=reason, failover=said)
                    return self._closed(
                        run, Change(), holds_batch=bool(run.messages or run.prepared)
                    )
        if edited.is_set():
            self._attempts = Attempts()
        return None
