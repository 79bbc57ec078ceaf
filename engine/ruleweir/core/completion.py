"""When a time partition of a dataset is complete. Times are in epoch milliseconds."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

_MOST_CLAIMS = 200


class CompletionState(msgspec.Struct, frozen=True):
    """How far one rule's time partitions have got. It is stored with these field names."""

    mark: int = 0
    """The watermark: everything before this time is believed to be written."""
    open: dict[str, int] = {}
    """The partitions that have rows and are not complete, with their ends."""
    claims: list[tuple[int, int]] = []
    """Marks that wait for the rule's other nodes and shards, each after when it was reached."""


class Completed(NamedTuple):
    """A partition that is complete. It is `late` if its rows came after the mark had passed it."""

    name: str
    late: bool


def after_commit(
    state: CompletionState,
    written: Mapping[str, int],
    latest: int | None,
    *,
    lateness: int,
    now: int,
    settled_until: int | None,
) -> tuple[CompletionState, list[Completed]]:
    """Record a batch that wrote to these partitions, each given with its end.

    `latest` is the batch's latest time, or None while an earlier batch is unwritten. It counts
    once the other nodes and shards have written all that they took before now.
    """
    claims = state.claims
    # A time in the future is a sender's mistake, and must not complete everything.
    reached = 0 if latest is None else min(latest, now)
    if reached > max([state.mark, *(mark for _, mark in claims)]):
        claims = [*claims[: _MOST_CLAIMS - 1], (now, reached)]
    due = [claim for claim in claims if settled_until is None or claim[0] < settled_until]
    state = msgspec.structs.replace(state, claims=[one for one in claims if one not in due])
    return _advance(state, written, [mark for _, mark in due], lateness)


def while_idle(
    state: CompletionState, *, lateness: int, now: int, settled_until: int | None
) -> tuple[CompletionState, list[Completed]]:
    """Let the clock move the mark, but only as far as it takes to complete what is open."""
    until = min(now, settled_until or now)
    due = [end + lateness for end in state.open.values() if end + lateness <= until]
    return _advance(state, {}, due, lateness)


def _advance(
    state: CompletionState, written: Mapping[str, int], marks: list[int], lateness: int
) -> tuple[CompletionState, list[Completed]]:
    mark, ends = max([state.mark, *marks]), {**state.open, **written}
    completed = [
        Completed(name, late=end + lateness <= state.mark and name not in state.open)
        for name, end in sorted(ends.items())
        if end + lateness <= mark
    ]
    still_open = {name: end for name, end in ends.items() if end + lateness > mark}
    return CompletionState(mark, still_open, state.claims), completed
