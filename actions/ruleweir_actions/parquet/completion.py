"""When a partition raises its event. Pure."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

_MOST_CLAIMS = 200


class CompletionState(msgspec.Struct):
    """How far one rule's time partitions have got."""

    mark: int = 0
    """Everything before this time is believed to be written."""
    open: dict[str, int] = {}
    """The partitions that have rows and are not complete, with their ends."""
    claims: list[tuple[int, int]] = []
    """Marks that wait for the rule's other nodes and shards, each with when it was reached."""


class Raised(NamedTuple):
    directory: str
    late: bool


def after_commit(
    progress: CompletionState, written: Mapping[str, int], reached: int | None, lateness: int
) -> tuple[CompletionState, list[Raised]]:
    """`reached` is the latest time in the batch, or None while an earlier batch is unwritten."""
    late = {
        name
        for name, end in written.items()
        if end + lateness <= progress.mark and name not in progress.open
    }
    still_open = progress.open | {name: end for name, end in written.items() if name not in late}
    mark = max(progress.mark, reached or 0)
    complete = {name for name, end in still_open.items() if end + lateness <= mark}
    raised = [Raised(name, name in late) for name in sorted(late | complete)]
    still_open = {name: end for name, end in still_open.items() if name not in complete}
    return CompletionState(mark, still_open, progress.claims), raised


def vouched(
    progress: CompletionState, reached: int | None, now: int, settled_until: int | None
) -> tuple[CompletionState, int | None]:
    """A time counts as reached once all that others had taken by then is written too."""
    claims = progress.claims
    if reached is not None and reached > max([progress.mark, *(mark for _, mark in claims)]):
        claims = [*claims[: _MOST_CLAIMS - 1], (now, reached)]
    due = [claim for claim in claims if settled_until is None or claim[0] < settled_until]
    rest = msgspec.structs.replace(progress, claims=[one for one in claims if one not in due])
    return rest, max((mark for _, mark in due), default=None)


def while_idle(
    progress: CompletionState, now: int, lateness: int
) -> tuple[CompletionState, list[Raised]]:
    """The clock moves the mark only as far as it takes to complete what is open."""
    due = [end + lateness for end in progress.open.values() if end + lateness <= now]
    return after_commit(progress, {}, max(due, default=None), lateness)
