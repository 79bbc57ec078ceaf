"""Which of a rule's actions a run still owes, even if the rule was edited meanwhile.

A record of finished work stands for the action with the same text. If an edit has changed that
text, it stands for the action only where no other can be meant. When in doubt, an action is owed.
"""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar


class Named(Protocol):
    """One of a rule's actions."""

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


class Record(Protocol):
    """What is kept of an action that has done its work."""

    @property
    def digest(self) -> str: ...

    @property
    def likeness(self) -> str: ...


R = TypeVar("R", bound=Record)


def likeness(actions: Sequence[Named], at: int) -> str:
    """What an action is known by once its text has changed. Empty if another looks the same."""
    action = actions[at]
    kin = [one for one in actions if one.type == action.type]
    if not action.destination or sum(one.destination == action.destination for one in kin) > 1:
        return ""
    return _likeness(action, len(kin))


def _likeness(action: Named, kin: int) -> str:
    """`kin` is how many actions of its type the rule had. An only one may change its selection."""
    return f"{action.destination}:{kin}:{action.selection}" if kin > 1 else action.destination


def matched(actions: Sequence[Named], records: Sequence[R]) -> list[R | None]:
    """For each action the record that stands for it, or None if the action is owed."""
    if [one.digest for one in actions[: len(records)]] == [one.digest for one in records]:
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


def _likenesses(actions: Sequence[Named], at: int) -> set[str]:
    """A rule may gain actions of a type. If it has lost one, that may be the one that was done."""
    action = actions[at]
    kin = sum(one.type == action.type for one in actions)
    return {_likeness(action, n) for n in range(1, kin + 1)} if action.destination else set()


def owed(actions: Sequence[Named], records: Sequence[Record]) -> list[int]:
    """The positions of the actions that no record stands for."""
    return [at for at, record in enumerate(matched(actions, records)) if record is None]


def with_numbers(
    ranges: Iterable[tuple[int, int]], numbers: Iterable[int]
) -> tuple[tuple[int, int], ...]:
    """Half-open ranges with more numbers added, merged where they touch."""
    merged: list[tuple[int, int]] = []
    for start, end in sorted([*ranges, *((number, number + 1) for number in numbers)]):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return tuple(merged)
