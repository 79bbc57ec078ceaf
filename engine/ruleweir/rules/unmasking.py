"""Putting the stored secrets back into a rule that was read with `***` and is sent again.

A secret must never reach another action or address. So an item of a list is matched to a stored
one by what it holds and not by its position, and any doubt refuses the rule.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ruleweir.errors import Fault, InvalidRule
from ruleweir.language.rule_model import fold, look_up
from ruleweir.language.secrets import mask_definition

_ADDRESS_KEY = re.compile(r"(^type|ur[il]|host(name)?|^port|endpoint|server|address|user(name)?)$")
_PAST_THE_HOST = re.compile(r"(?<=[^:/])[/?#].*", re.DOTALL)
_NOT_SHOWN = "*** stands for a secret only where it was shown, with the same address."
_IN_DOUBT = "*** could stand for more than one stored secret here."

_Leaves = frozenset[tuple[tuple[str, ...], str]]
"""Each plain value inside an item, with its path."""


def unmask_definition(sent: Any, stored: Any) -> Any:
    """Raises `InvalidRule` if a `***` does not stand for exactly one stored secret."""
    return _merged(sent, mask_definition(stored), stored, "")


def _merged(new: Any, shown: Any, old: Any, place: str) -> Any:
    if isinstance(new, str) and new == shown:
        return old
    if isinstance(new, dict):
        shown, old = (shown, old) if isinstance(shown, dict) else ({}, {})
        return {
            key: _merged(one, shown.get(key), old.get(key), f"{place}.{key}")
            for key, one in new.items()
        }
    if isinstance(new, list):
        shown, old = (shown, old) if isinstance(shown, list) else ([], [])
        return list(_merged_items(new, shown, old, place))
    if isinstance(new, str) and _is_masked(new):
        raise _refusal(place, _NOT_SHOWN)
    return new


def _merged_items(new: list[Any], shown: list[Any], old: list[Any], place: str) -> Iterator[Any]:
    sent, stored = list(map(_leaves, new)), list(map(_leaves, shown))
    sent_at, stored_at = _positions(sent), _positions(stored)
    twins = {leaves: iter(found) for leaves, found in stored_at.items()}
    for at, (item, leaves) in enumerate(zip(new, sent, strict=True)):
        here = f"{place}[{at}]"
        if len(sent_at[leaves]) == len(stored_at.get(leaves, ())):
            sources = [next(twins[leaves])]  # Unchanged items that look alike keep their order.
        elif any(_is_masked(value) for _, value in leaves):
            sources = _sources(leaves, stored, sent_at)
        else:
            yield item
            continue
        readings = [_merged(item, shown[source], old[source], here) for source in sources]
        if len(set(map(json.dumps, readings))) != 1:
            raise _refusal(here, _IN_DOUBT if readings else _NOT_SHOWN)
        yield readings[0]


def _sources(item: _Leaves, stored: list[_Leaves], sent: dict[_Leaves, list[int]]) -> list[int]:
    """The positions of the stored items that a changed or copied one may have come from."""
    masked = {leaf for leaf in item if _is_masked(leaf[1])}
    fitting = [at for at, one in enumerate(stored) if masked <= one]
    found = [at for at in fitting if _address(stored[at]) == _address(item)]
    found = found or [at for at in fitting if _server(stored[at]) == _server(item)]
    # One that was sent back unchanged is ruled out if this is more like those that were not.
    edited = [at for at in found if stored[at] not in sent]
    farthest = max((len(item ^ stored[at]) for at in edited), default=None)
    return [at for at in found if farthest is None or len(item ^ stored[at]) <= farthest]


def _positions(items: list[_Leaves]) -> dict[_Leaves, list[int]]:
    found = defaultdict(list)
    for at, leaves in enumerate(items):
        found[leaves].append(at)
    return found


def _leaves(item: Any) -> _Leaves:
    def walk(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
        if name := _parameter_name(value):
            yield from walk(look_up(value, "value"), (*path, fold(name)))
        elif isinstance(value, dict):
            for key, one in value.items():
                yield from walk(one, (*path, fold(key)))
        elif isinstance(value, list):
            for at, one in enumerate(value):
                yield from walk(one, path if _parameter_name(one) else (*path, str(at)))
        else:
            yield path, str(value)

    return frozenset(walk(item, ()))


def _parameter_name(value: Any) -> str:
    """The name of a parameter in the list form, `{"name": …, "value": …}`. Otherwise empty."""
    if isinstance(value, dict) and {"name", "value"} <= set(map(fold, value)):
        return str(look_up(value, "name"))
    return ""


def _address(item: _Leaves) -> _Leaves:
    """What decides who gets the item's secrets: its type, and its URLs, hosts and users."""
    return frozenset(leaf for leaf in item if leaf[0] and _ADDRESS_KEY.search(leaf[0][-1]))


def _server(item: _Leaves) -> _Leaves:
    """The same, less the path and query of each URL."""
    return frozenset(
        (path, _PAST_THE_HOST.sub("", value) if "://" in value else value)
        for path, value in _address(item)
    )


def _is_masked(text: str) -> bool:
    return text == "***" or ":***@" in text


def _refusal(place: str, reason: str) -> InvalidRule:
    text = f"{reason} Write the secret, or ${{env:NAME}}."
    return InvalidRule([Fault("", place.removeprefix("."), text)])
