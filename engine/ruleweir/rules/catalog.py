"""The installed actions."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from ruleweir.action import Action
from ruleweir.errors import describe
from ruleweir.language.rule_model import fold, shown, suggest


@cache
def _entries() -> dict[str, EntryPoint]:
    return {fold(entry.name): entry for entry in entry_points(group="ruleweir.actions")}


def action_names() -> list[str]:
    return sorted(entry.name for entry in _entries().values())


def action_name(written: str) -> str:
    """An action's name in its own letter case."""
    if entry := _entries().get(fold(written)):
        return entry.name
    fix = suggest(written, action_names())
    raise ValueError(f"{shown(written)} is not an installed action. {fix}")


@cache
def action_class(name: str) -> type[Action[Any]]:
    entry = _entries()[fold(action_name(name))]
    try:
        loaded = entry.load()
    except Exception as error:
        raise ValueError(f"{name} cannot be loaded: {describe(error)}. Reinstall it.") from error
    if not (isinstance(loaded, type) and issubclass(loaded, Action)):
        raise ValueError(f"{entry.value} is not a subclass of ruleweir.action.Action. Make it one.")
    return loaded
