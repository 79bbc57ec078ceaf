"""One attempt of one action: choosing what it gets, and calling it once or in several lanes."""

import asyncio
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from ruleweir import log
from ruleweir.action import Action, Batch, Bodies, Context, Prepared, Result
from ruleweir.core.stages import matched, with_numbers
from ruleweir.errors import Expired, NeedsAttention
from ruleweir.language.secrets import mask
from ruleweir.model import Run, Stage
from ruleweir.model.ports import Spool
from ruleweir.rules.actions import ActionSpec
from ruleweir.rules.rule import Rule
from ruleweir.rules.windows import Immediate
from ruleweir.runtime.batching.spooled_batch import SpooledBatch
from ruleweir.runtime.runs.attempt import attempt, checked, shorten
from ruleweir.runtime.runs.views import View, count_untaken, split
from ruleweir.runtime.services import Services

_NO_MATCH = "nothing matched its condition"
_KEYLESS = (
    'No message of a batch had the field that "Key" names, so they were handled one after another. '
    'Check the spelling of "Key".'
)


class Step(NamedTuple):
    """The action that a run performs next, in the rule as it was when the action was chosen."""

    spec: ActionSpec
    actions: tuple[ActionSpec, ...]
    at: int | None
    """Its position. None for prepared work whose action an edit has changed or removed."""
    likeness: str

    def earlier(self, run: Run) -> list[Stage]:
        """The finished stages of the actions before it, in the rule's order."""
        stages = matched(self.actions, run.stages)[: self.at]
        return [stage for stage in stages if stage and stage.state == "done"]


async def perform(
    services: Services,
    rule: Rule,
    spool: Spool | None,
    run: Run,
    spec: ActionSpec,
    action: Action[Any],
    context: Context,
    lanes_done: dict[str, Result],
    left_out: Sequence[int],
) -> Result | Prepared:
    """Call the action with the run's messages, less those whose numbers are in `left_out`.

    `lanes_done` outlives the attempt, so that one lane's outage repeats no other's work.
    """
    if left_out:
        run = msgspec.structs.replace(run, dead=with_numbers(run.dead, left_out))
    one_by_one = isinstance(rule.schedule, Immediate)
    spooled = SpooledBatch(
        spool, run, context.cancelled, one_by_one=one_by_one, reader=rule.reader(spec)
    )
    if prepared := run.prepared:
        try:
            return checked(
                await attempt(services, action, context, spooled, prepared, spec.timeout), spooled
            )
        except Expired as expiry:
            log.warning("run.prepared_again", rule=rule.name, run=run.id, reason=mask(str(expiry)))
        earlier = msgspec.structs.replace(run, stages=run.stages[:-1])
        fresh = msgspec.structs.replace(context, repeated=True, cancelled=threading.Event())
        # The first preparation has counted the rescued values.
        return replace(
            await perform(services, rule, spool, earlier, spec, action, fresh, {}, left_out),
            rescued=0,
        )
    if context.results and context.results[-1].hands_on and context.results[-1].data is None:
        return skipped(spec, "the action that gives it rows was skipped")
    rows = _rows_instead(run, action, context)
    if rows is None and left_out and not run.kept:
        return skipped(spec, "it had finished with these messages before they were replayed")
    source = spooled if rows is None else rows
    in_lanes = rule.order_key and rule.instances > 1 and action.splits_by_key and source is spooled
    if not len(source) and spec.when and not spec.when.holds({"body": context.payload}):
        return skipped(spec, _NO_MATCH)
    if len(source) and (spec.when or spec.select or in_lanes):
        key = rule.order_key if in_lanes else None
        views, unread, keyless = await services.in_worker(split, source, spec, key, rule.instances)
        if key and keyless == len(source):
            services.notices.report(run.rule, "missing-key", _KEYLESS)
        elif key and not keyless:
            services.notices.clear(run.rule, "missing-key")
        if source is not spooled and unread:
            raise NeedsAttention(next(iter(unread.values())))
        if in_lanes and views:
            answer: Result | Prepared = await _in_lanes(
                services, rule.instances, spec, action, context, views, lanes_done
            )
        elif views:
            answer = await attempt(services, action, context, views[1], None, spec.timeout)
        else:
            answer = skipped(spec, _NO_MATCH)
        unread |= {number: why for one in views.values() for number, why in one.rejected.items()}
        answer = replace(answer, rejected={**unread, **answer.rejected})
    elif spec.takes_format and source.reader.conditions:
        view = View(source, spec)
        answer = await attempt(services, action, context, view, None, spec.timeout)
        answer = replace(answer, rejected={**view.rejected, **answer.rejected})
    else:
        answer = await attempt(services, action, context, source, None, spec.timeout)
    if source is not spooled and answer.rejected:
        # These rows are no messages, so they cannot become dead letters.
        raise NeedsAttention(f"a row was refused: {next(iter(answer.rejected.values()))}")
    if not spooled.checked:
        await services.in_worker(spooled.check)
    return checked(answer, spooled)


async def untaken(
    services: Services, rule: Rule, spool: Spool | None, run: Run, last: Result
) -> int:
    """Count the run's messages that no action took, once its last action has answered."""
    takers, gets_rows = [], False
    for spec in rule.actions:
        if not gets_rows:
            if not (spec.when and run.messages):
                return 0
            takers.append((rule.reader(spec).decompressed(), spec.when))
        gets_rows = spec.gives_rows
    batch = SpooledBatch(spool, run, threading.Event(), reader=rule.reader())
    return await services.in_worker(count_untaken, batch, takers, last.rejected)


def skipped(spec: ActionSpec, why: str) -> Result:
    """An action that expects this one's rows must not get the messages in their place."""
    return Result(f"skipped: {why}", hands_on=spec.gives_rows)


def _rows_instead(run: Run, action: Action[Any], context: Context) -> Batch | None:
    if context.results and context.results[-1].hands_on:
        return Bodies.of(context.results[-1].data)
    if action.takes_rows and not run.messages and context.payload is not None:
        return Bodies.of(context.payload)
    return None


async def _in_lanes(
    services: Services,
    lanes: int,
    spec: ActionSpec,
    action: Action[Any],
    context: Context,
    views: dict[int, Any],
    done: dict[str, Result],
) -> Result:
    async def one(key: str, view: Batch) -> None:
        own = msgspec.structs.replace(context, idempotency_key=key, cancelled=threading.Event())
        answer = await attempt(services, action, own, view, None, spec.timeout)
        assert isinstance(answer, Result)
        done[key] = answer

    keys = {f"{context.idempotency_key}-lane{lane}of{lanes}": view for lane, view in views.items()}
    # Every lane ends before any is tried again, or a key's messages could overtake each other.
    for error in await asyncio.gather(
        *(one(k, v) for k, v in keys.items() if k not in done), return_exceptions=True
    ):
        if error:
            raise error
    results = [done[key] for key in keys]
    data = [result.data for result in results]
    return Result(
        shorten("\n".join(str(result.text) for result in results if result.text)),
        {number: why for result in results for number, why in result.rejected.items()},
        data if any(item is not None for item in data) else None,
        sum(result.rescued for result in results),
        [partition for result in results for partition in result.partitions],
    )
