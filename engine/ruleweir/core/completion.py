"""When a time partition of a dataset is complete. Times are in epoch milliseconds.

A partition is complete when the bulk of a batch has passed its end plus the lateness. It is also
complete when that time is past, the rule is idle, and it has had no new row for the lateness.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ruleweir.core.clock_steps import is_ahead

_MOST_CLAIMS = 200
# In every zone, hours and days begin on a quarter of an hour.
_QUARTER = 900_000
_LONGEST_DAY = 26 * 3_600_000


class CompletionState(msgspec.Struct, frozen=True):
    """How far one rule's time partitions have got. It is stored with these field names."""

    mark: int = 0
    """The furthest that the rule has got. A partition that opens behind it is late."""
    open: dict[str, int] = {}
    """The partitions that have rows and are not complete, with their ends."""
    claims: list[tuple[int, int]] = []
    """Marks that wait for the rule's other nodes and shards, each after when it was reached."""
    written_at: dict[str, int] = {}
    """When each open partition last got a row."""
    late: list[str] = []
    """The open partitions that are late."""
    bulk: int = 0
    """The bulk of the batch before."""
    last_end: int = 0
    """The end of the latest partition in the last group that completed."""
    watermark: int = 0
    """Everything before this time was complete when listeners were last told."""


class Completed(NamedTuple):
    """A partition that is complete. It is `late` if its rows came after the mark had passed it."""

    name: str
    late: bool


class Advance(NamedTuple):
    """The next state, the partitions that completed, and a watermark if listeners need one."""

    state: CompletionState
    completed: list[Completed]
    watermark: int | None


class Bulk(NamedTuple):
    """The time that over half of a batch's rows have reached, and how many rows have a time."""

    time: int
    rows: int


def after_commit(
    state: CompletionState,
    written: Mapping[str, int],
    bulk: Bulk | None,
    *,
    lateness: int,
    now: int,
    settled_until: int | None,
) -> Advance:
    """Record a batch that wrote to these partitions, each given with its end.

    `bulk` is None while an earlier batch is unwritten. It counts once the other nodes and shards
    have written all that they took before now.
    """
    state = _without_future(state, now)
    opened = {name: end for name, end in written.items() if name not in state.open}
    claims, last_bulk = state.claims, state.bulk
    # A time in the future is a sender's mistake, and says nothing of how far the rows have got.
    if bulk and bulk.rows and not is_ahead(bulk.time, now):
        last_bulk = min(bulk.time, now)
        # A row that is a batch by itself needs the batch before it to agree.
        reached = last_bulk if bulk.rows > 1 else min(last_bulk, state.bulk)
        if all(reached > mark for _, mark in claims):
            claims = [*claims[: _MOST_CLAIMS - 1], (now, reached)]
    due = [claim for claim in claims if settled_until is None or claim[0] < settled_until]
    state = replace(
        state,
        open=state.open | opened,
        claims=[one for one in claims if one not in due],
        written_at=state.written_at | dict.fromkeys(written, now),
        late=[*state.late, *(name for name, end in opened.items() if end + lateness <= state.mark)],
        bulk=last_bulk,
    )
    if not due:
        return Advance(state, [], None)
    reached = max(mark for _, mark in due)
    passed = [name for name, end in state.open.items() if end + lateness <= reached]
    return _complete(replace(state, mark=max(state.mark, reached)), passed, reached - lateness)


def while_idle(
    state: CompletionState, *, lateness: int, now: int, settled_until: int | None
) -> Advance:
    """Complete the partitions that are past and quiet, and move the mark no further than that."""
    state, until = _without_future(state, now), min(now, settled_until or now)
    quiet = {
        name: end
        for name, end in state.open.items()
        if max(end, state.written_at.get(name, 0)) + lateness <= until
    }
    mark = max([state.mark, *(end + lateness for end in quiet.values())])
    return _complete(replace(state, mark=mark), quiet, until - lateness)


def after_growth(
    grown_at: Mapping[str, int], written: Collection[str], *, lateness: int, now: int
) -> tuple[dict[str, int], list[str]]:
    """Take more rows for partitions with no time. Returns those that wait, and those that are due.

    Such a partition never ends, so it is due `lateness` after the first row that nobody has been
    told of. A steady feed then has it read again at that pace, and not after every batch.
    """
    since = {
        name: min(at, now) for name, at in (dict.fromkeys(written, now) | {**grown_at}).items()
    }
    due = sorted(name for name, at in since.items() if at + lateness <= now)
    return {name: at for name, at in since.items() if at + lateness > now}, due


def _complete(state: CompletionState, names: Collection[str], reached: int) -> Advance:
    done, late = set(names), set(state.late)
    if done:
        state = replace(
            state,
            open={name: end for name, end in state.open.items() if name not in done},
            written_at={name: at for name, at in state.written_at.items() if name not in done},
            late=sorted(late - done),
            last_end=max(state.open[name] for name in done),
        )
    completed = [Completed(name, name in late) for name in sorted(done)]
    watermark = min([reached, *(end - 1 for end in state.open.values())])
    # A day whose last hours are empty becomes whole with no partition to say so.
    may_end_a_day = state.last_end and state.watermark < state.last_end + _LONGEST_DAY
    if done or (may_end_a_day and watermark // _QUARTER > state.watermark // _QUARTER):
        return Advance(replace(state, watermark=watermark), completed, watermark)
    return Advance(state, completed, None)


def _without_future(state: CompletionState, now: int) -> CompletionState:
    """Take back what a clock that was ahead has left in the state."""
    times = (state.mark, state.bulk, state.watermark, *state.written_at.values())
    if not is_ahead(max([*times, *(at for at, _ in state.claims)]), now):
        return state
    return replace(
        state,
        mark=min(state.mark, now),
        claims=[claim for claim in state.claims if claim[0] <= now],
        written_at={name: min(at, now) for name, at in state.written_at.items()},
        bulk=0,
        watermark=min(state.watermark, now),
    )
