"""One run's way through its actions."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace
from pydantic import ValidationError

from ruleweir import log
from ruleweir.action import Failure, Result, TwoPhaseAction
from ruleweir.core.retries import Attempts, GiveUp, Retry, next_attempt, with_failure
from ruleweir.core.run_order import RunOrder
from ruleweir.core.stages import likeness, owed, with_numbers
from ruleweir.errors import NeedsAttention, RuleweirError, Unavailable, describe
from ruleweir.language.fields import format_duration
from ruleweir.language.secrets import mask
from ruleweir.model import Attempt, Change, Counters, Run, RunStatus
from ruleweir.records.transform.base import Runaway, UnknownColumn
from ruleweir.rules.actions import ActionSpec
from ruleweir.rules.files import faults_of
from ruleweir.runtime.batching.shard_spool import ShardSpool
from ruleweir.runtime.current_rule import CurrentRule
from ruleweir.runtime.health import Health
from ruleweir.runtime.prepare_groups import GroupFailed
from ruleweir.runtime.runs.attempt import is_for_a_group, shorten
from ruleweir.runtime.runs.attempt_log import LONGEST_LOG, AttemptLog
from ruleweir.runtime.runs.failover import Failover
from ruleweir.runtime.runs.group_commit import GroupCommit
from ruleweir.runtime.runs.replayed import replayed_for
from ruleweir.runtime.runs.rule_actions import RuleActions
from ruleweir.runtime.runs.step import Step, perform, untaken
from ruleweir.runtime.runs.transforming import Transforming
from ruleweir.runtime.runs.transitions import Transition, Transitions
from ruleweir.runtime.services import Services, pause

_LONGEST_LOG_OF_A_RUN = 8 * LONGEST_LOG


def _may_go_ahead(run: Run, action: object) -> bool:
    """Whether this call only prepares, and so need not wait for the run's turn."""
    return not run.stages and isinstance(action, TwoPhaseAction)


class Execution:
    """Takes a run from one stored state to the next, until it has finished."""

    def __init__(
        self,
        services: Services,
        current: CurrentRule,
        health: Health,
        shard: ShardSpool,
        actions: RuleActions,
        failover: Failover,
        transitions: Transitions,
        order: RunOrder,
        new_group: Callable[[], GroupCommit],
        run: Run,
        *,
        resumed: bool,
    ) -> None:
        self.admitted = asyncio.Event()
        """Set when the run's order lets it act. Until then it may only prepare."""
        self._services, self._current, self._health = services, current, health
        self._shard, self._actions, self._failover = shard, actions, failover
        self._transitions, self._order, self._id = transitions, order, run.id
        self._new_group = new_group
        self._group: GroupCommit | None = None
        self._repeated = resumed
        self._attempts = Attempts()
        self._attempt: Attempt | None = None
        """The attempt in progress, once its action has been called."""
        self._log_room = _LONGEST_LOG_OF_A_RUN
        self._lanes_done: dict[str, dict[str, Result]] = {}
        """By the action's digest, since an edit may put another action in a failed one's place."""
        self._replayed: Mapping[bytes, Sequence[int]] | None = None
        self._transforming = Transforming(actions.transformers)
        self._has_lock = False
        may_repeat = services.store.is_shared or current.rule.dedupe
        self._is_settled = not (may_repeat and run.messages and not run.stages)
        self._ending: RunStatus | None = None
        self._interruptible: asyncio.Task[object] | None = None

    @property
    def run(self) -> Run:
        return self._order.started[self._id]

    def end(self, status: RunStatus) -> bool:
        """Kill or replace it, unless that is under way. A commit in flight is let finish."""
        if self._ending or (status is RunStatus.REPLACED and self._has_acted_on_messages):
            return False
        self._ending = status
        self._interrupt()
        return True

    def may_commit_in_a_group(self, step: Step) -> bool:
        """With more actions, a later batch must not be committed before this one has had them."""
        spec, is_only_action = step.spec, step.at is not None and len(step.actions) == 1
        prepared, is_usual = self.run.prepared, not (self._repeated or self._ending)
        is_ready = bool(prepared and prepared.digest == spec.digest and self.run.messages)
        return is_only_action and is_ready and is_usual and not (spec.timeout or spec.when)

    def go_on_alone(self) -> None:
        """Another run's commit has stopped carrying this one, and may have finished it."""
        if self.run.finished_at is None:
            self._interrupt()
        else:
            self.admitted.set()

    def _interrupt(self) -> None:
        if self._ending and self._interruptible and self._id not in self._order.carried:
            self._interruptible.cancel()

    async def carry_out(self) -> None:
        """Returns once the run's end is in the store."""
        task = asyncio.current_task()
        assert task
        try:
            while self.run.finished_at is None:
                if self._ending is RunStatus.REPLACED and self._has_acted_on_messages:
                    self._ending = None
                try:
                    transition = await self._advance()
                except asyncio.CancelledError:
                    if not self._ending or task.uncancel():
                        raise
                    continue
                finally:
                    self._interruptible = None
                if transition:
                    await self._record(*transition)
                self._release()
        finally:
            self._release()

    @property
    def _has_acted_on_messages(self) -> bool:
        """Another run could not take them over without repeating an action."""
        run = self.run
        return bool(run.prepared or run.repeats or (run.messages and run.stages))

    async def _advance(self) -> Transition | None:
        if self._ending:
            return self._transitions.ended(self.run, self._ending)
        edited, step, self._attempt = self._current.edited, None, None
        self._interruptible = asyncio.current_task()
        is_ahead = not self.admitted.is_set()
        try:
            if not self._is_settled and (settled := await self._settle()):
                return settled
            if self._replayed is None and self.run.messages:
                self._replayed = await self._shard.replays.numbers_in(self._shard.spool, self.run)
            if (step := self._next_step()) is None:
                return self._transitions.finished(self.run, Change())
            return await self._step(step, edited)
        except GroupFailed:
            self._repeated = True
            return None
        except Exception as error:
            self._release()
            self._interruptible = asyncio.current_task()
            if is_ahead and isinstance(error, UnknownColumn) and not self._ending:
                await self.admitted.wait()  # An earlier batch may be about to bring the column.
                return None
            return None if self._ending else await self._after_failure(step, error, edited)

    async def _settle(self) -> Transition | None:
        """Leave out the messages of which another node has claimed a copy, and the duplicates."""
        shard, run, store = self._shard, self.run, self._services.store
        spool, settled = shard.spool, run
        assert spool

        def claim() -> list[int]:
            parts = spool.identified(run.first, run.first + run.messages)
            return [n for part in parts for n in store.settle(run.rule, shard.id, part)]

        if store.is_shared:
            settled = replace(
                run, dead=with_numbers(run.dead, await self._services.in_worker(claim))
            )
        if deduplicator := shard.keys.deduplicator(self._current.rule, spool):
            drops = await deduplicator.settle(settled)
            dead, trimmed = (
                with_numbers(settled.dead, drops.messages),
                dict(run.trimmed) | drops.records,
            )
            settled = replace(settled, dead=dead, trimmed=tuple(trimmed.items()))
        self._is_settled = True
        if settled == run:
            return None
        repeats = run.kept - settled.kept
        settled = replace(settled, repeats=run.repeats + repeats)
        return Transition(settled, Change(progress=[Counters(run.rule, repeats=repeats)]))

    def _release(self) -> None:
        if self._has_lock:
            self._has_lock = False
            self._actions.state_lock.release()
        if self._group:
            self._group.release()
            self._group = None

    def _next_step(self) -> Step | None:
        actions, run = self._current.rule.actions, self.run
        if not (prepared := run.prepared):
            has_rows = run.stages and run.stages[-1].hands_on
            if run.messages and not (run.kept or has_rows or self._current.rule.plan):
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

    async def _step(self, step: Step, edited: asyncio.Event) -> Transition | None:
        run, spec = self.run, step.spec
        prepared, replayed = run.prepared, replayed_for(step, self._replayed or {})
        async with self._actions.using(spec) as action:
            if not (self.admitted.is_set() or _may_go_ahead(run, action)):
                await self.admitted.wait()
                if edited.is_set() or self.run is not run:
                    return None
            if action.partition_tracker and (prepared or not isinstance(action, TwoPhaseAction)):
                await self._actions.state_lock.acquire()
                self._has_lock = True
            self._interruptible = None if prepared else self._interruptible
            if prepared and is_for_a_group(action, run.kept) and self.may_commit_in_a_group(step):
                self._group = self._new_group()
                if transition := await self._group.perform(self, step, action):
                    return transition
            began, lanes_done = time.perf_counter(), self._lanes_done.setdefault(spec.digest, {})
            self._attempt = attempt = self.next_attempt(step)
            output = AttemptLog(self._services, run, attempt, min(self._log_room, LONGEST_LOG))
            context = self._actions.context(
                run,
                repeated=self._repeated,
                behind=bool(action.partition_tracker) and self._order.is_behind(run),
                earlier=step.earlier(run) if run.stages else (),
                open_log=output.open,
                also_prepared=self._order.prepared_after(run) if prepared else (),
            )
            try:
                answer = await perform(
                    self._services,
                    self._current.rule,
                    self._shard.spool,
                    run,
                    spec,
                    action,
                    context,
                    lanes_done,
                    replayed,
                    self._transforming,
                    self._shard.keys,
                )
            finally:
                output.close()
                self._log_room -= output.kept
        left, rule = 0, self._current.rule
        if run.messages and isinstance(answer, Result) and step.at == len(rule.actions) - 1:
            left = await untaken(self._services, rule, self._shard.spool, run, answer)
        self._attempts, self._lanes_done = Attempts(), {}
        self._order.failing.discard(run.id)
        if not self._order.failing:
            self._health.clear("action")
        seconds = round(time.perf_counter() - began + (prepared.seconds if prepared else 0), 4)
        return self._transitions.answered(run, step, answer, attempt, seconds, left)

    async def _record(self, run: Run, change: Change) -> None:
        change.runs.insert(0, run)
        recorded = self._services.commit(change)
        if run.messages and self.run.prepared and not run.open:
            # The next run's records come after this one, and repeating this commit does no harm.
            self._order.let_next_in(run.id)
        await recorded
        for one in change.runs:
            self._order.started[one.id] = one
            if one.finished_at is not None:
                self._transitions.log_end(one, one.finished_at)

    def next_attempt(self, step: Step | None) -> Attempt:
        action, at = (step.spec.type, step.at) if step else ("", None)
        position = len(self.run.stages) - bool(self.run.prepared) if at is None else at
        return next_attempt(self.run, action, position, self._services.clock())

    async def _after_failure(
        self, step: Step | None, error: Exception, edited: asyncio.Event
    ) -> Transition | None:
        spec, rule = step.spec if step else None, self._current.rule
        reason = shorten(mask(f"{spec.type}: {describe(error)}" if spec else describe(error)))
        if not isinstance(error, RuleweirError) and not self._attempts.failures:
            log.error("action.crashed", rule=rule.name, run=self._id, cause=error)
        self._repeated, now = True, self._services.clock()
        self._order.failing.add(self._id)
        self._health.report("action", reason)
        attempt, is_outage = (
            self._attempt or self.next_attempt(step),
            isinstance(error, Unavailable),
        )
        run = with_failure(self.run, attempt, reason, now, is_outage=is_outage)
        self._order.started[run.id] = run
        self._services.commit(Change(runs=[run], progress=[Counters(run.rule, failures=1)]))
        timeout = self._current.outage_timeout
        # A batch waits without limit, since later batches would only meet the same outage.
        patience = None if run.messages else (run.outage_since or now) + timeout - now
        retries = spec.retries if spec and not isinstance(error, Runaway) else 0
        delay = spec.retry_delay if spec else None
        match self._attempts.failed(error, retries=retries, delay=delay, patience=patience):
            case Retry(seconds):
                await pause(edited, seconds)
            case GiveUp() if not edited.is_set():
                if is_outage:
                    reason += f" (it lasted past the timeout of {format_duration(timeout)})"
                # Failover comes first, so that a crash repeats it instead of losing it.
                change = Change()
                said = await self._failover.perform(run, Failure(attempt.action, reason), change)
                if not edited.is_set():
                    run = replace(run, status=RunStatus.FAILED, reason=reason, failover=said)
                    return self._transitions.closed(run, change)
        if edited.is_set():
            self._attempts = Attempts()
        return None
