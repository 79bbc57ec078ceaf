"""Keeps dead letters from filling the disk beneath the store, which would stop every rule."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import Generic, TypeVar

from ruleweir import log
from ruleweir.adapters.store.changes import weight_of
from ruleweir.model import Change

WAITING_LETTERS = "waiting-letters"
"""In the shared state: by rule, the room that its waiting dead letters need."""
T = TypeVar("T")
# A transaction is in SQLite's log and in its main file at once, and pages are not filled exactly.
_COPIES = 2.5
_SPARE = 2 * 2**20


class WaitingRoom(Generic[T]):
    """Holds back each change whose dead letters do not fit, and lets the others pass.

    Passing is safe: whoever stores dead letters waits for that before its next change, and until
    then the messages are still in the spool or at the broker.
    """

    def __init__(self, room: Callable[[], int | None]) -> None:
        self._room = room
        self._held: list[tuple[Change, T, int]] = []
        self._recorded: dict[str, int] = {}

    @property
    def is_empty(self) -> bool:
        return not self._held

    def admit(
        self, arrivals: list[tuple[Change, T]], is_wanted: Callable[[T], bool]
    ) -> list[tuple[Change, T]]:
        """The changes to write now, which include those held earlier that have come to fit."""
        if not self._held and not any(change.dead_letters for change, _ in arrivals):
            return arrivals
        if (room := self._room()) is None:
            return arrivals
        queue = [one for one in self._held if is_wanted(one[1])]
        queue += [(change, ticket, _need(change)) for change, ticket in arrivals]
        admitted, self._held = [], []
        for change, ticket, need in queue:
            if need and need + _SPARE > room:
                self._held.append((change, ticket, need))
            else:
                room -= need
                admitted.append((change, ticket))
        return admitted

    def news(self) -> Change:
        """The record, for `status`, of who waits. It is empty if that has not changed."""
        if not self._held and not self._recorded:
            return Change()
        waiting = {_rule(change): need + _SPARE for change, _, need in self._held}
        if waiting == self._recorded:
            return Change()
        for rule in waiting.keys() - self._recorded.keys():
            log.warning("store.no_room", rule=rule, needed_bytes=waiting[rule])
        self._recorded = waiting
        return Change(saves={WAITING_LETTERS: waiting or None})


def _need(change: Change) -> int:
    return int(_COPIES * sum(map(weight_of, chain.from_iterable(change.dead_letters))))


def _rule(change: Change) -> str:
    rules: Iterable[str] = chain(
        (one.rule for one in change.progress),
        (one.rule for one in chain.from_iterable(change.dead_letters)),
    )
    return next(iter(rules))
