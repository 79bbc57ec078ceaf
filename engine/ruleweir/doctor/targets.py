"""Asking each action about its target."""

import asyncio
import inspect
from collections.abc import Hashable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from ruleweir.action import Action, Context, Publisher
from ruleweir.adapters.memory import MemoryState
from ruleweir.doctor.findings import in_thread
from ruleweir.rules.actions import ActionSpec
from ruleweir.rules.catalog import action_class
from ruleweir.rules.rule import Rule

_CLOSE_SECONDS = 3


def targets_of(rules: Iterable[Rule]) -> list[tuple[ActionSpec, list[str]]]:
    """One action for each distinct target, with the names of the rules that use it."""
    targets: dict[Hashable, tuple[ActionSpec, dict[str, None]]] = {}
    for rule in rules:
        for spec in (*rule.actions, *rule.failover):
            if (kind := action_class(spec.type)).check is not Action.check:
                target = kind.target(spec.settings())
                key = (kind.check, spec.digest if target is None else target)
                targets.setdefault(key, (spec, {}))[1][rule.name] = None
    return [(spec, list(names)) for spec, names in targets.values()]


async def check_target(spec: ActionSpec, rule: str, broker: Publisher) -> str:
    context = Context(rule, "doctor", "doctor", datetime.now(UTC), MemoryState(), broker)
    action = await in_thread(lambda: action_class(spec.type)(spec.settings()))
    try:
        answer: Any = await in_thread(action.check, context)
        return str((await answer if inspect.isawaitable(answer) else answer) or "")
    finally:
        context.cancelled.set()
        with suppress(Exception):  # It must not hide what the check found.
            await asyncio.wait_for(in_thread(action.close), _CLOSE_SECONDS)
