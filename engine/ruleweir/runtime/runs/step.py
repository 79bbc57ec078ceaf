"""One attempt of one action: choosing what it gets, and calling it once or in several lanes."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from ruleweir import log
from ruleweir.action import Action, Batch, Bodies, Context, Prepared, Result
from ruleweir.action.context import RefusedRows
from ruleweir.core.stages import matched, with_numbers
from ruleweir.errors import Expired, NeedsAttention
from ruleweir.language.fields import format_duration
from ruleweir.language.secrets import mask
from ruleweir.model import Run, Stage
from ruleweir.model.ports import Spool
from ruleweir.rules.actions import ActionSpec
from ruleweir.rules.rule import Rule
from ruleweir.rules.windows import Immediate
from ruleweir.runtime.batching.spooled_batch import SpooledBatch
from ruleweir.runtime.keys.shard_keys import ShardKeys
from ruleweir.runtime.runs.attempt import attempt, checked, shorten
from ruleweir.runtime.runs.sources import reads_partitions
from ruleweir.runtime.runs.transforming import Shaped, Source, Transforming
from ruleweir.runtime.runs.views import View, count_untaken, split
from ruleweir.runtime.services import Services

if TYPE_CHECKING:
    from ruleweir.runtime.keys.throttle import Throttler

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


class Replayed(NamedTuple):
    """The numbers of the replayed dead letters in a run that need care."""

    left_out: Sequence[int]
    """The action has already finished with these."""
    rows: Collection[int]
    """These are rows that a transform made."""


async def perform(
    services: Services,
    rule: Rule,
    spool: Spool | None,
    run: Run,
    spec: ActionSpec,
    action: Action[Any],
    context: Context,
    lanes_done: dict[str, Result],
    replayed: Replayed,
    transforming: Transforming,
    keys: ShardKeys,
) -> Result | Prepared:
    """Call the action with the run's messages, or with the rows that transforms make of them.

    `lanes_done` outlives the attempt, so that one lane's outage repeats no other's work.
    """
    if left_out := replayed.left_out:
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
        again = await perform(
            services, rule, spool, earlier, spec, action, fresh, {}, replayed, transforming, keys
        )
        # The first preparation has counted the rescued values, and kept the refused rows.
        return replace(again, rescued=0, refused_rows=())
    is_handed_on = bool(context.results and context.results[-1].hands_on)
    if is_handed_on and context.results[-1].data is None:
        return skipped(spec, "the action that gives it rows was skipped")
    is_transformed = bool(spec.transform or (rule.transform and not is_handed_on))
    partitions = None
    if (is_transformed or is_handed_on) and reads_partitions(rule):
        found = await services.in_worker(transforming.sources, services.store, rule, context)
        if not found.partitions:
            return skipped(spec, "the dataset has no partition for this run's time")
        context = msgspec.structs.replace(
            context,
            sources=tuple(found.partitions),
            sources_read_at=found.read_at,
            corrects=found.are_corrected_by(context),
        )
        partitions = None if is_handed_on else found
    rows: Batch | None = None
    if is_handed_on or (not run.messages and (action.takes_rows or is_transformed)):
        value = context.results[-1].data if is_handed_on else context.payload
        if value is not None:
            rows = Bodies.of(value, await services.in_worker(spooled.arrival_of_rows))
    if rows is None and left_out and not run.kept:
        return skipped(spec, "it had finished with these messages before they were replayed")
    source: Batch = spooled if rows is None else rows
    shaped = None
    if is_transformed:
        replayed_rows = replayed.rows if rows is None else ()
        given = Source(source, is_handed_on, left_out, replayed_rows, partitions)
        shaped = await _transformed(services, transforming, rule, spec, given, context)
        source = shaped.rows
    elif not len(source) and spec.when and not spec.when.holds({"body": context.payload}):
        return skipped(spec, _NO_MATCH)
    if shaped and not len(source) and not spec.takes_format:
        # With an empty batch, an action that sends would take the run for a tick.
        answer: Result | Prepared = skipped(spec, "the transform gave no rows")
    else:
        in_lanes = bool(rule.order_key) and action.splits_by_key and source is spooled
        call = partial(_call, services, rule, spec, action, context, lanes_done, in_lanes)
        if (throttler := keys.throttler(rule, spec)) and (len(source) or not shaped):
            answer = await _throttled(services, throttler, run, spec, source, context, call)
        else:
            answer = await call(source)
    if shaped and spool and run.messages:
        refused = [RefusedRows(source, answer.rejected)] if answer.rejected else []
        rejected = {number: why for number, why in shaped.rejected.items() if spooled.holds(number)}
        answer = replace(answer, rejected=rejected, refused_rows=refused)
    elif source is not spooled and answer.rejected:
        # These rows come from no message, so no dead letter could be replayed.
        raise NeedsAttention(f"a row was refused: {next(iter(answer.rejected.values()))}")
    if not spooled.checked:
        await services.in_worker(spooled.check)
    return checked(answer, spooled)


async def _transformed(
    services: Services,
    transforming: Transforming,
    rule: Rule,
    spec: ActionSpec,
    source: Source,
    context: Context,
) -> Shaped:
    limit, seconds = None, spec.timeout / 1000 if spec.timeout else None
    try:
        async with services.preparing.slot(), asyncio.timeout(seconds) as limit:
            return await services.in_worker(transforming.rows_for, rule, spec, source, context)
    except BaseException as error:
        context.cancelled.set()
        if limit and limit.expired() and isinstance(error, TimeoutError):
            allowed = format_duration(spec.timeout or 0)
            raise NeedsAttention(f"its transform outran the timeout of {allowed}") from None
        raise


async def _throttled(
    services: Services,
    throttler: "Throttler",
    run: Run,
    spec: ActionSpec,
    source: Batch,
    context: Context,
    call: Callable[[Batch], Awaitable[Result | Prepared]],
) -> Result | Prepared:
    """Call the action with what its throttle lets through. A run with no records counts as one."""
    if not len(source):
        is_allowed = await services.in_worker(throttler.allows, run, {"body": context.payload})
        return await call(source) if is_allowed else skipped(spec, "it is throttled")
    allowed = await services.in_worker(throttler.apply, run, source)
    if len(allowed):
        answer = await call(allowed)
    else:
        answer = skipped(spec, "it is throttled" if allowed.held_back else _NO_MATCH)
    if allowed.held_back and isinstance(answer, Result):
        answer = replace(answer, text=f"{answer.text} ({allowed.held_back:,} held back)".strip())
    return replace(answer, rejected={**allowed.rejected, **answer.rejected})


async def _call(
    services: Services,
    rule: Rule,
    spec: ActionSpec,
    action: Action[Any],
    context: Context,
    lanes_done: dict[str, Result],
    may_split: bool,
    source: Batch,
) -> Result | Prepared:
    """Call the action with the part of the batch that it chooses, in lanes if it may."""
    in_lanes = may_split and rule.instances > 1
    if len(source) and (spec.when or spec.select or in_lanes):
        key = rule.order_key if in_lanes else None
        views, unread, keyless = await services.in_worker(split, source, spec, key, rule.instances)
        if key and keyless == len(source):
            services.notices.report(rule.key, "missing-key", _KEYLESS)
        elif key and not keyless:
            services.notices.clear(rule.key, "missing-key")
        if unread and isinstance(source, Bodies):
            raise NeedsAttention(next(iter(unread.values())))
        if in_lanes and views:
            answer: Result | Prepared = await _in_lanes(
                services, rule.instances, spec, action, context, views, lanes_done
            )
        elif views:
            answer = await attempt(services, action, context, views[1], None, spec.timeout)
        elif context.sources and spec.takes_format:
            # An earlier run's rows must be replaced, even by none.
            answer = await attempt(services, action, context, Bodies(), None, spec.timeout)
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
    return answer


async def untaken(
    services: Services, rule: Rule, spool: Spool | None, run: Run, last: Result
) -> int:
    """Count a batch's messages that no action took, once its last action has answered."""
    takers, gets_rows = [], False
    for spec in rule.actions:
        if not gets_rows:
            if not spec.when or spec.transform or rule.transform:
                return 0
            takers.append((rule.reader(spec).decompressed(), spec.when))
        gets_rows = spec.gives_rows
    batch = SpooledBatch(spool, run, threading.Event(), reader=rule.reader())
    return await services.in_worker(count_untaken, batch, takers, last.rejected)


def skipped(spec: ActionSpec, why: str) -> Result:
    """An action that expects this one's rows must not get the messages in their place."""
    return Result(f"skipped: {why}", hands_on=spec.gives_rows)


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
