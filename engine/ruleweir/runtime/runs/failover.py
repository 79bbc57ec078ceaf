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
from ruleweir.rules.rule import Rule
from ruleweir.runtime.batching.spooled_batch import SpooledBatch
from ruleweir.runtime.runs.attempt import attempt, checked, shorten
from ruleweir.runtime.runs.rule_actions import RuleActions
from ruleweir.runtime.services import Services


async def fail_over(
    services: Services, rule: Rule, actions: RuleActions, run: Run, failure: Failure
) -> tuple[str, ...]:
    """What each said. One that fails does not keep the next from running."""
    specs = enumerate(rule.failover)
    return tuple(
        [await _perform(services, rule, actions, run, failure, at, spec) for at, spec in specs]
    )


async def _perform(
    services: Services,
    rule: Rule,
    actions: RuleActions,
    run: Run,
    failure: Failure,
    at: int,
    spec: ActionSpec,
) -> str:
    attempts, prepared = Attempts(), None
    while True:
        try:
            context = actions.context(run, repeated=True, failure=failure, step=f"failover{at}")
            batch = SpooledBatch(None, replace(run, messages=0, dead=()), context.cancelled)
            async with actions.using(spec) as action:
                answer = await attempt(services, action, context, batch, prepared, spec.timeout)
            if not isinstance(answer := checked(answer, batch), Prepared):
                return f"{spec.type}: {answer.text}"
            prepared = Stage(spec.type, spec.digest, "prepared", data=answer.data)
        except Exception as error:
            verdict = attempts.failed(error, retries=spec.retries, has_batch=False)
            if isinstance(verdict, GiveUp):
                reason = shorten(mask(f"{spec.type} failed: {describe(error)}"))
                log.error("failover.failed", rule=rule.name, run=run.id, reason=reason)
                return reason
            await asyncio.sleep(verdict.seconds)
