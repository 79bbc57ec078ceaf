"""Which of a rule's actions a run has yet to do, even if the rule was edited meanwhile.

A record of finished work is matched to the action with the same text. If an edit has changed that
text, it is matched only where no other action can be meant. When in doubt, the action runs again.
"""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Protocol, TypeVar


class ActionIdentity(Protocol):
    """The hashes by which one of a rule's actions is recognised."""

    @property
    def type(self) -> str: ...

    @property
    def digest(self) -> str:
        """A hash of its whole text."""

    @property
    def destination(self) -> str:
        """A hash of its type and of where its output goes. Empty if that is not known."""

    @property
    def selection(self) -> str:
        """A hash of the keys that choose and shape what it gets."""


class FinishedWork(Protocol):
    """What is kept of an action that has done its work."""

    @property
    def digest(self) -> str: ...

    @property
    def likeness(self) -> str: ...


R = TypeVar("R", bound=FinishedWork)
_digest = attrgetter("digest")


def likeness(actions: Sequence[ActionIdentity], at: int) -> str:
    """Return a key that finds an action after an edit. It is empty if another looks the same."""
    action = actions[at]
    if len(actions) == 1:
        return action.destination
    peers = [one for one in actions if one.type == action.type]
    if not action.destination or sum(one.destination == action.destination for one in peers) > 1:
        return ""
    return _likeness(action, len(peers))


def _likeness(action: ActionIdentity, peers: int) -> str:
    """Build that key. The selection counts only if the rule had several actions of this type."""
    return f"{action.destination}:{peers}:{action.selection}" if peers > 1 else action.destination


def _begins_with(actions: Sequence[ActionIdentity], records: Sequence[FinishedWork]) -> bool:
    """Whether these are the records of the first actions, as they are unless an edit has come."""
    return list(map(_digest, actions[: len(records)])) == list(map(_digest, records))


def matched(actions: Sequence[ActionIdentity], records: Sequence[R]) -> list[R | None]:
    """Return the record of each action, or None for one that has yet to run."""
    if _begins_with(actions, records):
        return [*records, *[None] * (len(actions) - len(records))]
    found: list[R | None] = [None] * len(actions)
    changed = []
    for record in records:
        same = (at for at, one in enumerate(actions) if one.digest == record.digest)
        if (at := next((at for at in same if found[at] is None), None)) is None:
            changed.append(record)
        else:
            found[at] = record
    for record in changed:
        alike = [
            at
            for at in range(len(actions))
            if found[at] is None and record.likeness in _likenesses(actions, at)
        ]
        if len(alike) == 1:
            found[alike[0]] = record
    return found


def _likenesses(actions: Sequence[ActionIdentity], at: int) -> set[str]:
    """Return the keys that an action may have had before the rule gained others of its type.

    Keys from when there were more are left out, since the finished one may be the one removed.
    """
    action = actions[at]
    peers = sum(one.type == action.type for one in actions)
    return {_likeness(action, n) for n in range(1, peers + 1)} if action.destination else set()


def owed(actions: Sequence[ActionIdentity], records: Sequence[FinishedWork]) -> list[int]:
    """Return the positions of the actions that have yet to run."""
    if _begins_with(actions, records):
        return list(range(len(records), len(actions)))
    return [at for at, record in enumerate(matched(actions, records)) if record is None]


def with_numbers(
    ranges: Iterable[tuple[int, int]], numbers: Iterable[int]
) -> tuple[tuple[int, int], ...]:
    """Add numbers to half-open ranges, and merge the ranges that touch."""
    merged: list[tuple[int, int]] = []
    for start, end in sorted([*ranges, *((number, number + 1) for number in numbers)]):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return tuple(merged)
