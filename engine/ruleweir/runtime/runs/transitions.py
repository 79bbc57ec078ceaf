"""What each thing that happens to a run changes in the store."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from ruleweir import log
from ruleweir.action import Prepared, Result
from ruleweir.core.stages import owed, with_numbers
from ruleweir.language.secrets import seal
from ruleweir.model import Attempt, Change, Counters, Run, RunStatus, Stage
from ruleweir.runtime.batching.shard_spool import ShardSpool
from ruleweir.runtime.batching.spooled_batch import DeadLetters
from ruleweir.runtime.current_rule import CurrentRule
from ruleweir.runtime.runs.announcer import Announcer
from ruleweir.runtime.runs.attempt import shorten
from ruleweir.runtime.runs.replayed import RowLetters, refusal_note
from ruleweir.runtime.runs.step import Step
from ruleweir.runtime.services import Services

_ENDINGS = {
    RunStatus.KILLED: "it was cancelled",
    RunStatus.REPLACED: "a newer run took its place",
}


class Transition(NamedTuple):
    """A run's next state, and what else is stored with it."""

    run: Run
    change: Change


@dataclass
class Transitions:
    services: Services
    current: CurrentRule
    shard: ShardSpool
    announcer: Announcer

    def answered(
        self,
        run: Run,
        step: Step,
        answer: Result | Prepared,
        attempt: Attempt,
        seconds: float,
        untaken: int = 0,
    ) -> Transition:
        spec, change, rule, spool = step.spec, Change(), self.current.rule, self.shard.spool
        prepared = run.prepared
        stage = Stage(
            spec.type,
            spec.digest,
            "done",
            seconds=seconds,
            likeness=step.likeness,
            attempt=attempt.number,
            started_at=(prepared and prepared.started_at) or attempt.started_at,
        )
        if isinstance(answer, Prepared):
            stage = replace(stage, state="prepared", data=answer.data, spec=spec.stored)
        else:
            data = answer.data and seal(answer.data)
            stage = replace(stage, text=answer.text, data=data, hands_on=answer.hands_on)
            change.saves.update(answer.saves)
            change.progress.append(Counters(run.rule, actions=1, action_ms=round(seconds * 1000)))
            if answer.partitions or answer.watermark:
                change.events += self.announcer.partitions(run, answer)
        if answer.rejected and spool:
            renote = partial(refusal_note, step, run)
            change.dead_letters.append(DeadLetters(spool, run, answer.rejected, renote))
            first, count = next(iter(answer.rejected.values())), len(answer.rejected)
            log.warning("run.dead_letters", rule=rule.name, run=run.id, count=count, first=first)
        for refused in answer.refused_rows:
            change.dead_letters.append(RowLetters(step, run, refused))
            first, count = next(iter(refused.reasons.values())), len(refused.reasons)
            log.warning("run.dead_letters", rule=rule.name, run=run.id, count=count, first=first)
            # Each counts as one more message received, so that the totals still add up.
            change.progress.append(Counters(run.rule, dead_letters=count, unspooled=count))
        if answer.rejected or answer.rescued:
            more = Counters(run.rule, dead_letters=len(answer.rejected), rescued=answer.rescued)
            change.progress.append(more)
        earlier = run.stages[:-1] if prepared else run.stages
        dead = with_numbers(run.dead, answer.rejected) if answer.rejected else run.dead
        run = replace(run, stages=(*earlier, stage), dead=dead, outage_since=None)
        if stage.state == "done" and not owed(rule.actions, run.stages):
            return self.finished(run, change, untaken)
        return Transition(run, change)

    def finished(self, run: Run, change: Change, untaken: int = 0) -> Transition:
        """Every action is done: with the run, or with one batch of its payload."""
        if run.part + 1 < run.input.parts:
            said = "\n".join(filter(None, (run.earlier, *(stage.text for stage in run.stages))))
            run = replace(run, part=run.part + 1, stages=(), earlier=shorten(said))
            return Transition(run, change)
        if run.messages:
            change.progress.append(Counters(run.rule, done=run.pending - untaken, untaken=untaken))
        return self.closed(replace(run, status=RunStatus.COMPLETED, trimmed=()), change)

    def ended(self, run: Run, status: RunStatus) -> Transition:
        """The run is killed or replaced."""
        run, change = replace(run, status=status, reason=_ENDINGS[status]), Change()
        if status is RunStatus.REPLACED and run.messages and self.shard.give_back(run):
            change.progress.append(Counters(run.rule, run.shard, batched=-run.messages))
            run = replace(run, messages=0, node="")
        return self.closed(run, change)

    def closed(self, run: Run, change: Change) -> Transition:
        """A run that ends without completing is parked if it has messages or prepared work."""
        is_parked = run.status is not RunStatus.COMPLETED and bool(run.messages or run.prepared)
        run = replace(run, open=is_parked, outage_since=None, finished_at=self.services.clock())
        status = RunStatus.KILLED if run.status is RunStatus.REPLACED else run.status
        change.events += self.announcer.statuses(run, status.value)
        if status is RunStatus.FAILED:
            change.progress.append(Counters(run.rule, failed_runs=1))
        return Transition(run, change)

    def log_end(self, run: Run, finished_at: int) -> None:
        (log.error if run.status is RunStatus.FAILED else log.info)(
            f"run.{run.status.lower()}",
            rule=self.current.rule.name,
            run=run.id,
            messages=run.messages or None,
            seconds=(finished_at - (run.started_at or run.created_at)) / 1000,
            result=run.stages[-1].text[:200] if run.stages and not run.reason else None,
            reason=run.reason or None,
        )
