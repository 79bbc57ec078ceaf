"""Partition events for any action that writes a partitioned dataset."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import msgspec

from ruleweir.action.context import Context, Partition, Result
from ruleweir.core.completion import Completed, CompletionState, after_commit, while_idle


@dataclass(frozen=True)
class PartitionTracker:
    """Finds the partitions that are complete. An action keeps one as its `partition_tracker`.

    The action calls `committed` after each commit, and returns that result's `partitions` and
    `saves`, which the engine records together. The engine calls `when_idle` each second while
    the rule has nothing to do.
    """

    identity: str
    """Identifies the dataset's place in the stored state, so it must hold no secret."""
    dataset: str | None
    """The dataset's name in events. By default it is the rule's name."""
    url_of: Callable[[str], str]
    end_of: Callable[[str], int | None] | None
    """Gives a time partition's end. A partition with none is complete at its first commit."""
    lateness: int
    on_complete: Callable[[str], None] | None = None
    """Called for each time partition before its event is raised, as to write `_SUCCESS`."""

    def committed(self, context: Context, names: Iterable[str], latest: int) -> Result:
        """`names` are the partitions that the batch wrote to, and `latest` is its latest time."""
        ends = {name: self.end_of(name) if self.end_of else None for name in names}
        keys = {name: self._key("partition", context, name) for name in ends if ends[name] is None}
        new = {name: key for name, key in keys.items() if not context.state.load(key)[0]}
        partitions = [self._partition(context, name, late=False) for name in new]
        saves: dict[str, Any] = dict.fromkeys(new.values(), True)
        if self.end_of:
            saves[self._key("progress", context)], completed = after_commit(
                self._load(context),
                {name: end for name, end in ends.items() if end is not None},
                None if context.behind else latest,
                lateness=self.lateness,
                now=context.clock(),
                settled_until=context.settled_until(),
            )
            partitions += self._complete(context, completed)
        return Result(partitions=partitions, saves=saves)

    def when_idle(self, context: Context) -> Result:
        now, settled = context.clock(), context.settled_until()
        state, completed = while_idle(
            self._load(context), lateness=self.lateness, now=now, settled_until=settled
        )
        saves = {self._key("progress", context): state} if completed else {}
        return Result(partitions=self._complete(context, completed), saves=saves)

    def _complete(self, context: Context, completed: list[Completed]) -> list[Partition]:
        if self.on_complete:
            for name, _ in completed:
                self.on_complete(name)
        return [self._partition(context, name, late=late) for name, late in completed]

    def _partition(self, context: Context, name: str, *, late: bool) -> Partition:
        return Partition(self.dataset or context.rule, name, self.url_of(name), late)

    def _load(self, context: Context) -> CompletionState:
        _, stored = context.state.load(self._key("progress", context))
        return msgspec.convert(stored or {}, CompletionState)

    def _key(self, kind: str, context: Context, *more: str) -> str:
        return ":".join((kind, self.identity, context.rule_key, *more))
