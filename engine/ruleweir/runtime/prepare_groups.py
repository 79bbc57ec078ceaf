"""Lets the small batches that wait for one action be prepared in one call."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ruleweir.action import Batch, Context, Prepared
from ruleweir.action.protocols import WorksInGroups
from ruleweir.core.run_order import GROUP_BATCHES, GROUP_MESSAGES, GROUPS_AT_ONCE
from ruleweir.errors import NeedsAttention, Unavailable
from ruleweir.runtime.thread_limit import ThreadLimit


class GroupFailed(Exception):
    """The fault may be another batch's. Prepare this one alone, as a repeat."""


class _Call(NamedTuple):
    context: Context
    batch: Batch
    answer: asyncio.Future[Prepared]


@dataclass
class _Line:
    """The calls that wait for one action, and how many tasks serve them."""

    calls: deque[_Call] = field(default_factory=deque)
    servers: int = 0

    def next_group(self) -> list[_Call]:
        group: list[_Call] = []
        messages = 0
        while self.calls and len(group) < GROUP_BATCHES and messages < GROUP_MESSAGES:
            if not (call := self.calls.popleft()).answer.done():
                group.append(call)
                messages += len(call.batch)
        return group


class PrepareGroups:
    """No batch waits for company. A group is what has gathered while the action was busy."""

    def __init__(
        self,
        in_worker: Callable[..., Awaitable[Any]],
        spawn: Callable[[Coroutine[Any, Any, None]], object],
        limit: ThreadLimit,
    ) -> None:
        self._in_worker, self._spawn, self._limit = in_worker, spawn, limit
        self._lines: dict[WorksInGroups, _Line] = {}

    def prepare(self, action: WorksInGroups, context: Context, batch: Batch) -> Awaitable[Prepared]:
        """Raises the action's error, or `GroupFailed`."""
        line = self._lines.get(action) or self._lines.setdefault(action, _Line())
        line.calls.append(call := _Call(context, batch, asyncio.get_running_loop().create_future()))
        if line.servers < GROUPS_AT_ONCE:
            line.servers += 1
            self._spawn(self._serve(action, line))
        return call.answer

    async def _serve(self, action: WorksInGroups, line: _Line) -> None:
        while line.calls:
            async with self._limit.slot():
                if group := line.next_group():
                    _settle(group, await self._in_worker(_prepared, action, group))
        line.servers -= 1
        if not line.servers:
            del self._lines[action]


def _prepared(action: WorksInGroups, group: list[_Call]) -> list[Prepared] | BaseException:
    try:
        answers = action.prepare_group([(call.context, call.batch) for call in group])
        if len(answers) != len(group):
            raise NeedsAttention("its prepare_group must return one answer for each batch.")
        return answers
    except BaseException as error:
        return error if len(group) == 1 or isinstance(error, Unavailable) else GroupFailed()


def _settle(group: list[_Call], outcome: list[Prepared] | BaseException) -> None:
    for at, call in enumerate(group):
        with suppress(asyncio.InvalidStateError):  # Its run was cancelled meanwhile.
            if isinstance(outcome, BaseException):
                call.answer.set_exception(outcome)
            else:
                call.answer.set_result(outcome[at])
