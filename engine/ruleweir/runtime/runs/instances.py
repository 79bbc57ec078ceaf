"""A rule's action objects: built at first use, and closed once no attempt needs them."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any

from ruleweir import log
from ruleweir.action import Action
from ruleweir.errors import describe
from ruleweir.rules.actions import ActionSpec
from ruleweir.rules.catalog import action_class
from ruleweir.runtime.services import Services


class Instances:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._built: dict[str, Action[Any]] = {}
        self._users: Counter[str] = Counter()
        self._wanted: set[str] = set()
        self._building = asyncio.Lock()

    @property
    def any_to_close(self) -> bool:
        return any(map(_needs_closing, self._built.values()))

    def peek(self, spec: ActionSpec) -> Action[Any] | None:
        return self._built.get(spec.digest)

    @asynccontextmanager
    async def using(self, spec: ActionSpec) -> AsyncIterator[Action[Any]]:
        self._users[spec.digest] += 1
        try:
            if spec.digest not in self._built:
                async with self._building:
                    if spec.digest not in self._built:
                        self._built[spec.digest] = await self._services.in_worker(_build, spec)
            yield self._built[spec.digest]
        finally:
            self._users[spec.digest] -= 1
            if spec.digest not in self._wanted:
                self._close_unused()

    def keep(self, specs: Iterable[ActionSpec]) -> list[asyncio.Future[None]]:
        """Close the others. Returns the closings that begin now."""
        self._wanted = {spec.digest for spec in specs}
        return self._close_unused()

    def _close_unused(self) -> list[asyncio.Future[None]]:
        unused = [key for key in self._built if key not in self._wanted and not self._users[key]]
        actions = [self._built.pop(key) for key in unused]
        return [self._services.in_worker(_close, one) for one in actions if _needs_closing(one)]


def _build(spec: ActionSpec) -> Action[Any]:
    return action_class(spec.type)(spec.settings())


def _needs_closing(action: Action[Any]) -> bool:
    return type(action).close is not Action.close


def _close(action: Action[Any]) -> None:
    try:
        action.close()
    except Exception as error:
        log.warning("action.close_failed", action=type(action).__name__, reason=describe(error))
