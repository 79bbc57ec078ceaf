"""Partition events for any action that writes a partitioned dataset."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import msgspec

from ruleweir.action.context import Context, Partition, Result
from ruleweir.action.shared_partitions import share
from ruleweir.core.completion import (
    Advance,
    Bulk,
    Completed,
    CompletionState,
    after_commit,
    after_growth,
    while_idle,
)
from ruleweir.model import to_millis
from ruleweir.records.partitioning.spec import Period


@dataclass(frozen=True)
class PartitionTracker:
    """Finds the partitions that are complete. An action keeps one as its `partition_tracker`.

    The action calls `committed` after each commit, and returns that result's `partitions`,
    `saves` and `watermark`, which the engine records together. The engine calls `when_idle` while
    the rule has nothing to do.
    """

    identity: str
    """Identifies the dataset's place in the stored state, so it must hold no secret."""
    dataset: str | None
    """The dataset's name in events. By default it is the rule's name."""
    url_of: Callable[[str], str]
    period_of: Callable[[str], Period | None] | None
    """Gives a time partition's period. A partition with none is complete at its first commit."""
    lateness: int
    on_complete: Callable[[Context, str], None] | None = None
    """Called before a time partition's event, as to write `_SUCCESS`, unless another rule is
    still writing that partition."""
    spelling: Callable[[Context], Callable[[str], str]] = lambda _: str
    """Gives a function from a partition's stored name to the name that it has at present."""

    def committed(
        self,
        context: Context,
        names: Iterable[str],
        bulk: Bulk,
        known: dict[str, Any] | None = None,
    ) -> Result:
        """`names` are the partitions that the batch wrote to, and `bulk` is how far it got.

        The batches of a group share one `known`, in which each leaves the state for the next.
        """
        known = {} if known is None else known
        periods = {name: self._period(name) for name in names}
        keys = {
            name: self._key("partition", context, name) for name in periods if not periods[name]
        }
        new = {
            n: key for n, key in keys.items() if not (key in known or context.state.load(key)[0])
        }
        known |= dict.fromkeys(keys.values(), True)
        untimed = Result(
            partitions=self._partitions(context, [Completed(name, late=False) for name in new]),
            saves=dict.fromkeys(new.values(), True),
        )
        untimed = _beside(self._grown(context, keys.keys() - new.keys(), known), untimed)
        if not self.period_of:
            return untimed
        before = known.get(progress := self._key("progress", context)) or self._load(context)
        advance = after_commit(
            before,
            {name: period.end for name, period in periods.items() if period},
            None if context.behind else bulk,
            lateness=self.lateness,
            now=context.clock(),
            settled_until=context.settled_until(),
        )
        known[progress] = advance.state
        timed = self._complete(context, advance, advance.state.open.keys() - before.open.keys())
        return _beside(timed, untimed)

    def replaced(self, context: Context, names: Iterable[str]) -> Result:
        """Complete at once the partitions that a replacement wrote to or emptied.

        Use it in place of `committed`. A partition that was complete before is late.
        """
        keys = {name: self._key("partition", context, name) for name in sorted(names)}
        completed = [
            Completed(name, bool(context.state.load(key)[0])) for name, key in keys.items()
        ]
        state = self._load(context)
        # The dataset is complete as far as its sources are.
        reached = max(state.watermark, to_millis(context.period_end))
        advance = Advance(msgspec.structs.replace(state, watermark=reached), completed, reached)
        result = self._complete(context, advance)
        return replace(result, saves={**dict.fromkeys(keys.values(), True), **result.saves})

    def when_idle(self, context: Context) -> Result:
        grown = self._grown(context, (), {})
        if not self.period_of:
            return grown
        now, settled = context.clock(), context.settled_until()
        state = self._load(context)
        advance = while_idle(state, lateness=self.lateness, now=now, settled_until=settled)
        if advance.state == state:
            return grown
        return _beside(self._complete(context, advance), grown)

    def note_expiry(self, context: Context, before: int) -> None:
        """Call this before removing the partitions that ended by then."""
        while True:
            version, stored = context.state.load(key := f"expired:{self.identity}")
            furthest = max(before, stored[0]) if stored else before
            if context.state.save(key, version, [furthest, context.clock()]):
                return

    def has_expired(self, context: Context, name: str, since: int) -> bool:
        """Whether the rows that a partition held at that time have been removed."""
        before, at = context.state.load(f"expired:{self.identity}")[1] or (0, -1)
        return bool(at >= since and (period := self._period(name)) and period.end <= before)

    def open_partitions(self, context: Context) -> set[str]:
        """The time partitions that have rows and have yet to raise their event."""
        return set(map(self.spelling(context), self._load(context).open))

    def _grown(self, context: Context, written: Collection[str], known: dict[str, Any]) -> Result:
        """Note more rows in partitions with no time, and tell of those noted `lateness` ago."""
        key, now = self._key("grown", context), context.clock()
        before = known[key] if key in known else context.state.load(key)[1] or {}
        known[key], due = after_growth(before, written, lateness=self.lateness, now=now)
        partitions = self._partitions(context, [Completed(name, late=True) for name in due])
        return Result(
            partitions=[replace(partition, grown=True) for partition in partitions],
            saves={} if known[key] == before else {key: known[key]},
        )

    def _complete(self, context: Context, advance: Advance, opened: Collection[str] = ()) -> Result:
        partitions = self._partitions(context, advance.completed)
        if self.on_complete:
            names = [name for name, _ in advance.completed]
            key, is_writing = f"writers:{self.identity}", partial(self._is_writing, context)
            unfinished = share(context.state, key, context.rule_key, opened, names, is_writing)
            for name, partition in zip(names, partitions, strict=True):
                if name not in unfinished:
                    self.on_complete(context, partition.name)
        dataset, through = self.dataset or context.rule, advance.watermark
        return Result(
            partitions=partitions,
            saves={self._key("progress", context): advance.state},
            watermark=None if through is None else (dataset, through),
        )

    def _is_writing(self, context: Context, rule: str, name: str) -> bool:
        """A rule that has been quiet for the lateness may be gone, and is not waited for."""
        theirs = self._load(msgspec.structs.replace(context, stored_as=rule))
        return context.clock() < theirs.written_at.get(name, 0) + self.lateness

    def _partitions(self, context: Context, completed: list[Completed]) -> list[Partition]:
        if not completed:
            return []
        spelt, dataset = self.spelling(context), self.dataset or context.rule
        return [
            Partition(dataset, spelt(name), self.url_of(spelt(name)), late, self._period(name))
            for name, late in completed
        ]

    def _period(self, name: str) -> Period | None:
        return self.period_of(name) if self.period_of else None

    def _load(self, context: Context) -> CompletionState:
        _, stored = context.state.load(self._key("progress", context))
        return msgspec.convert(stored or {}, CompletionState)

    def _key(self, kind: str, context: Context, *more: str) -> str:
        return ":".join((kind, self.identity, context.rule_key, *more))


def _beside(result: Result, earlier: Result) -> Result:
    return replace(
        result,
        partitions=[*earlier.partitions, *result.partitions],
        saves={**earlier.saves, **result.saves},
    )
