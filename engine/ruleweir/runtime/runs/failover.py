"""The actions that run when a run fails."""

import asyncio

from msgspec.structs import replace

from ruleweir import log
from ruleweir.action import Failure, Prepared
from ruleweir.core.retries import Attempts, GiveUp
from ruleweir.errors import describe
from ruleweir.language.secrets import mask
from ruleweir.model import Run, Stage
from ruleweir.rules.actions import ActionSpec
from ruleweir.runtime.batching.spooled_batch import SpooledBatch
from ruleweir.runtime.runs.attempt import attempt, checked, shorten
from ruleweir.runtime.runs.contexts import context_for
from ruleweir.runtime.workplace import Workplace


async def fail_over(place: Workplace, run: Run, failure: Failure) -> tuple[str, ...]:
    """What each said. One that fails does not keep the next from running."""
    specs = enumerate(place.rule.failover)
    return tuple([await _perform(place, run, failure, at, spec) for at, spec in specs])


async def _perform(place: Workplace, run: Run, failure: Failure, at: int, spec: ActionSpec) -> str:
    attempts, prepared = Attempts(), None
    while True:
        try:
            context = context_for(place, run, repeated=True, failure=failure, step=f"failover{at}")
            batch = SpooledBatch(None, replace(run, messages=0, dead=()), context.cancelled)
            async with place.instances.using(spec) as action:
                answer = await attempt(
                    place.services, action, context, batch, prepared, spec.timeout
                )
            if not isinstance(answer := checked(answer, batch), Prepared):
                return f"{spec.type}: {answer.text}"
            prepared = Stage(spec.type, spec.digest, "prepared", data=answer.data)
        except Exception as error:
            verdict = attempts.failed(error, retries=spec.retries, has_batch=False)
            if isinstance(verdict, GiveUp):
                reason = shorten(mask(f"{spec.type} failed: {describe(error)}"))
                log.error("failover.failed", rule=place.rule.name, run=run.id, reason=reason)
                return reason
            await asyncio.sleep(verdict.seconds)
