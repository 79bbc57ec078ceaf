"""The actions that run when a run fails."""

import asyncio
from collections.abc import Iterable
from contextlib import closing
from functools import partial

from msgspec.structs import replace

from ruleweir import log
from ruleweir.action import Failure, Prepared
from ruleweir.core.retries import Attempts, GiveUp, backoff
from ruleweir.errors import Unavailable, describe
from ruleweir.language.secrets import mask
from ruleweir.model import Attempt, Change, Command, Run, RunStatus, Stage
from ruleweir.rules.actions import ActionSpec
from ruleweir.runtime.batching.spooled_batch import SpooledBatch
from ruleweir.runtime.current_rule import CurrentRule
from ruleweir.runtime.runs.attempt import attempt, checked, shorten
from ruleweir.runtime.runs.attempt_log import LONGEST_LOG, AttemptLog
from ruleweir.runtime.runs.rule_actions import RuleActions
from ruleweir.runtime.services import Services, pause


class Failover:
    """Performs a rule's `failover` actions. One that fails does not keep the next from running.

    An action that meets an outage must not hold up the rule's later runs. So the run ends with a
    command in the store, which outlasts a restart, and `resume` waits the outage out.
    """

    def __init__(self, services: Services, current: CurrentRule, actions: RuleActions) -> None:
        self._services, self._current, self._actions = services, current, actions
        self._waiting: dict[int, tuple[str, asyncio.Task[None]]] = {}
        """By the id of its command, the id of each run that waits, and the task that does so."""

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    async def perform(self, run: Run, failure: Failure, change: Change) -> tuple[str, ...]:
        """Return what each action said. What is left to do goes into the run's last change."""
        said, owed = [], []
        for at, spec in enumerate(self._current.rule.failover):
            try:
                said.append(await self._perform(run, failure, at, None))
            except Unavailable as outage:
                said.append(shorten(mask(f"{spec.type} is waiting out an outage: {outage}")))
                owed.append((at, outage.retry_after))
        if owed:
            arguments = {"of": run.id, "action": failure.action, "owed": owed}
            change.commands.append(Command(run.rule, "failover", arguments, run.node, run.shard))
        return tuple(said)

    def resume(self, command: Command) -> None:
        task = self._services.spawn(self._resume(command))
        self._waiting[command.id] = (command.arguments["of"], task)

    def abandon(self, runs: Iterable[Run]) -> list[int]:
        """Stop for runs that are retried. Returns the ids of the commands that are now void."""
        retried = {run.id for run in runs}
        void = [id_ for id_, (run_id, _) in self._waiting.items() if run_id in retried]
        for id_ in void:
            self._waiting.pop(id_)[1].cancel()
        return void

    def stop(self) -> None:
        while self._waiting:
            self._waiting.popitem()[1][1].cancel()

    async def _resume(self, command: Command) -> None:
        arguments, change = command.arguments, Change(handled=[command.id])
        run = await self._stored(arguments["of"])
        if run and run.status in (RunStatus.FAILED, RunStatus.LATE) and run.failover:
            failure = Failure(arguments["action"], run.reason)
            owed = dict(arguments["owed"])
            answers = await asyncio.gather(
                *map(partial(self._wait_out, run, failure), owed.items())
            )
            said = dict(enumerate(run.failover)) | dict(zip(owed, answers, strict=True))
            if await self._stored(run.id):  # The rule may have been deleted meanwhile.
                change.runs.append(replace(run, failover=tuple(said.values())))
        del self._waiting[command.id]
        self._services.commit(change)

    async def _stored(self, run_id: str) -> Run | None:
        failures = 0
        while True:
            try:
                return await self._services.in_worker(self._services.store.run, run_id)
            except Unavailable:
                await asyncio.sleep(backoff(failures := failures + 1))

    async def _wait_out(self, run: Run, failure: Failure, owed: tuple[int, float | None]) -> str:
        """Go on with an action whose first attempt met an outage, as if that had just happened."""
        at, retry_after = owed
        return await self._perform(run, failure, at, Unavailable("", retry_after=retry_after))

    async def _perform(
        self, run: Run, failure: Failure, at: int, outage: Unavailable | None
    ) -> str:
        """Try one action until it succeeds or is given up. A first outage is raised instead."""
        attempts, room = Attempts(), LONGEST_LOG
        error: Exception | None = outage
        while at < len((rule := self._current.rule).failover):
            spec, now = rule.failover[at], self._services.clock()
            if error:
                patience = (run.finished_at or now) + self._current.outage_timeout - now
                verdict = attempts.failed(
                    error,
                    retries=spec.retries,
                    delay=spec.retry_delay,
                    # After a long stop of the engine, it is still tried once more.
                    patience=max(patience, 1) if error is outage else patience,
                )
                if isinstance(verdict, GiveUp):
                    reason = shorten(mask(f"{spec.type} failed: {describe(error)}"))
                    log.error("failover.failed", rule=rule.name, run=run.id, reason=reason)
                    return reason
                await pause(self._current.edited, verdict.seconds)
                error = None
                continue
            this = Attempt(spec.type, at, attempts.failures + 1, now, failover=True)
            output = AttemptLog(self._services, run, this, room)
            try:
                with closing(output):
                    return f"{spec.type}: {await self._attempt(run, failure, at, spec, output)}"
            except Exception as failed:
                if isinstance(failed, Unavailable) and not outage:
                    raise
                error, room = failed, room - output.kept
        return "an edit removed this action"

    async def _attempt(
        self, run: Run, failure: Failure, at: int, spec: ActionSpec, output: AttemptLog
    ) -> str:
        context = self._actions.context(run, repeated=True, failure=failure, step=f"failover{at}")
        context, prepared = replace(context, open_log=output.open), None
        batch = SpooledBatch(None, replace(run, messages=0, dead=()), context.cancelled)
        async with self._actions.using(spec) as action:
            while True:
                answer = await attempt(
                    self._services, action, context, batch, prepared, spec.timeout
                )
                if not isinstance(answer := checked(answer, batch), Prepared):
                    return answer.text
                prepared = Stage(spec.type, spec.digest, "prepared", data=answer.data)
