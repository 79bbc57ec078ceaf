"""One call into an action's code: in the right thread, within its time, with a checked answer."""

import asyncio
import inspect
from collections.abc import Awaitable
from contextlib import nullcontext
from dataclasses import fields, replace
from functools import lru_cache
from operator import attrgetter
from typing import Any, TypeGuard, cast

import msgspec

from ruleweir.action import Action, Batch, Context, Prepared, Result, TwoPhaseAction
from ruleweir.action.protocols import WorksInGroups
from ruleweir.core.run_order import GROUP_MESSAGES
from ruleweir.errors import NeedsAttention, describe
from ruleweir.language.fields import format_duration
from ruleweir.language.secrets import mask
from ruleweir.model import Stage
from ruleweir.runtime.batching.spooled_batch import SpooledBatch
from ruleweir.runtime.services import Services

LONGEST_TEXT = 4000
_NO_LIMIT = nullcontext()
_LARGEST_DATA = 16 * 2**20
_is_async = lru_cache(256)(inspect.iscoroutinefunction)
_extras = attrgetter(*(one.name for one in fields(Result) if one.name != "text"))
_NO_EXTRAS = _extras(Result())


async def attempt(
    services: Services,
    action: Action[Any],
    context: Context,
    batch: Batch,
    prepared: Stage | None,
    timeout_ms: int | None,
) -> Result | Prepared:
    limit, seconds = None, timeout_ms / 1000 if timeout_ms else None
    prepares = not prepared and isinstance(action, TwoPhaseAction)
    try:
        if prepares and not (seconds or context.repeated) and is_for_a_group(action, len(batch)):
            answer: object = await services.groups.prepare(action, context, batch)
        elif prepares or seconds:
            async with (
                services.preparing.slot() if prepares else _NO_LIMIT,
                asyncio.timeout(seconds) if seconds else _NO_LIMIT as limit,
            ):
                answer = await _call(services, action, context, batch, prepared)
        else:
            answer = await _call(services, action, context, batch, prepared)
    except BaseException as error:
        context.cancelled.set()
        if limit and limit.expired() and isinstance(error, TimeoutError):
            allowed = format_duration(timeout_ms or 0)
            raise NeedsAttention(f"it ran longer than its timeout of {allowed}") from None
        if isinstance(error, SystemExit):
            raise NeedsAttention(f"it called sys.exit({error.code!r})") from None
        if isinstance(error, asyncio.CancelledError) and not _is_being_cancelled():
            raise NeedsAttention("something that it waited for was cancelled") from None
        if not isinstance(error, Exception | asyncio.CancelledError | GeneratorExit):
            raise NeedsAttention(describe(error)) from None  # Such as a panic in a Rust library.
        raise
    if answer is None or isinstance(answer, str):
        return Result(answer or "")
    if not isinstance(answer, Result | Prepared):
        raise NeedsAttention(f"it returned a {type(answer).__name__}. Return a string or a Result.")
    return answer


def is_for_a_group(action: object, messages: int) -> TypeGuard[WorksInGroups]:
    """A large batch gains nothing from company, and more from a thread of its own."""
    is_able = isinstance(action, TwoPhaseAction) and action.works_in_groups
    return is_able and 0 < messages <= GROUP_MESSAGES // 2


def _is_being_cancelled() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


async def _call(
    services: Services,
    action: Action[Any],
    context: Context,
    batch: Batch,
    prepared: Stage | None,
) -> object:
    if isinstance(action, TwoPhaseAction):
        if prepared:
            return await services.in_worker(action.commit, context, prepared.data)
        return await services.in_worker(action.prepare, context, batch)
    if _is_async(getattr(action.run, "__func__", action.run)):
        return await cast("Awaitable[object]", action.run(context, batch))
    return await services.in_worker(action.run, context, batch)


def checked(answer: Result | Prepared, batch: SpooledBatch | None) -> Result | Prepared:
    """Whatever an action returns, the store gets only what it can hold."""
    damaged = batch.damaged() if batch is not None else {}
    text = shorten(mask(str(answer.text))) if isinstance(answer, Result) else ""
    if not damaged and isinstance(answer, Result) and _extras(answer) == _NO_EXTRAS:
        return answer if text is answer.text else Result(text)
    rejected = {**answer.rejected, **damaged}
    if not all(type(n) is int and batch is not None and batch.holds(n) for n in rejected):
        raise NeedsAttention("it rejected a message that is not in its batch. Use Message.number.")
    data = answer.data
    if data is not None:
        try:
            encoded = msgspec.json.encode(data)
        except (TypeError, ValueError, RecursionError) as error:
            raise NeedsAttention(f"the data that it returned is not JSON: {error}") from None
        if len(encoded) > _LARGEST_DATA:
            raise NeedsAttention(f"the data that it returned is over {_LARGEST_DATA >> 20} MiB")
        data = msgspec.json.decode(encoded)
    answer = replace(answer, rejected=rejected, data=data, rescued=int(answer.rescued))
    if isinstance(answer, Result):
        answer = replace(answer, text=text)
        msgspec.json.encode(dict(answer.saves))
        for partition in answer.partitions:
            names = (partition.dataset, partition.name, partition.path)
            "".join(names).encode()  # Raises unless all are text that the store can hold.
    return answer


def shorten(text: str) -> str:
    return text if len(text) <= LONGEST_TEXT else text[: LONGEST_TEXT - 1] + "…"
