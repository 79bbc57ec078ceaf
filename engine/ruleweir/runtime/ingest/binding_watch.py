"""Looks every few seconds for bindings that are gone, since the broker tells nobody."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import suppress
from itertools import count
from typing import Any, Protocol

from ruleweir.errors import RuleweirError
from ruleweir.model.ports import Broker, Session

_ROUND_SECONDS = 2
# How many rules are bound again in each round, in case a binding is gone. It is a write for the
# broker. Without a marker it is also the only remedy for an exchange that was made anew.
_MARKED_PER_ROUND, _UNMARKED_PER_ROUND = 20, 100
_AT_ONCE = 20  # The broker can sync several new bindings together.


class Watched(Protocol):
    """One rule's bindings to one exchange."""

    exchange: str
    is_marked: bool
    intact_at: int | None

    async def look(self, session: Session) -> int | None:
        """The present time if the exchange seems untouched, or else None."""

    async def restore(self, session: Session) -> None: ...


class BindingWatch:
    """One connection serves all the rules of a process, with one question for each exchange."""

    def __init__(
        self, broker: Broker, spawn: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]
    ) -> None:
        self._broker = broker
        self._spawn = spawn
        self._watched: dict[Watched, None] = {}
        """Those that were restored longest ago come first."""
        self._task: asyncio.Task[None] | None = None
        self._rounds = count()

    def add(self, bindings: Watched) -> None:
        self._watched[bindings] = None
        if self._task is None or self._task.done():
            self._task = self._spawn(self._run())

    def remove(self, bindings: Watched) -> None:
        self._watched.pop(bindings, None)

    async def _run(self) -> None:
        while await self._wait_for_round():
            with suppress(RuleweirError):  # Each rule's own connection reports an outage.
                async with self._broker.connect("bindings") as session:
                    await self._go_round(session)
                    while await self._wait_for_round():
                        await self._go_round(session)

    async def _wait_for_round(self) -> bool:
        await asyncio.sleep(_ROUND_SECONDS)
        return bool(self._watched)

    async def _go_round(self, session: Session) -> None:
        turn, by_exchange = next(self._rounds), defaultdict[str, list[Watched]](list)
        for one in self._watched:
            by_exchange[one.exchange].append(one)
        due = [one for one in self._watched if one.is_marked][:_MARKED_PER_ROUND]
        due += [one for one in self._watched if not one.is_marked][:_UNMARKED_PER_ROUND]
        for rules in by_exchange.values():
            if now := await _unless_refused(session, rules[turn % len(rules)].look(session)):
                for one in rules:
                    one.intact_at = now
            else:
                due = rules + due
        waiting = iter(dict.fromkeys(due))
        await asyncio.gather(*(self._restore_each(session, waiting) for _ in range(_AT_ONCE)))
        session.check()

    async def _restore_each(self, session: Session, waiting: Iterator[Watched]) -> None:
        with suppress(RuleweirError):  # The connection is lost, which the caller will see.
            for one in waiting:
                if one in self._watched:
                    self._watched[one] = self._watched.pop(one)
                    await _unless_refused(session, one.restore(session))


async def _unless_refused(session: Session, call: Awaitable[int | None]) -> int | None:
    """One rule's trouble must not keep the others waiting."""
    try:
        return await call
    except RuleweirError:
        session.check()
        return None
