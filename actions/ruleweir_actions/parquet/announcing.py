"""`_SUCCESS` files and partition events, for a partitioned dataset."""

from collections.abc import Iterable
from typing import Any

import msgspec

from ruleweir.action import Context, Partition, Result
from ruleweir_actions.parquet import completion
from ruleweir_actions.parquet.settings import ParquetSettings
from ruleweir_actions.storage.action import FileWritingAction


class Announcer:
    """What it remembers is returned in `saves`, and so is recorded together with the events."""

    def __init__(self, action: FileWritingAction[ParquetSettings]) -> None:
        self._action = action
        self._timed = next((part for part in action.settings.partition_by if part.unit), None)

    def committed(self, context: Context, directories: Iterable[str], latest: int) -> Result:
        ends = {name: self._timed.end_of(name) if self._timed else None for name in directories}
        plain = {
            name: self._key("partition", context, name) for name, end in ends.items() if end is None
        }
        first = {name: key for name, key in plain.items() if not context.state.load(key)[0]}
        raised = [completion.Raised(name, late=False) for name in first]
        saves: dict[str, Any] = dict.fromkeys(first.values(), True)
        if self._timed:
            # A time in the future is a sender's mistake, and must not complete everything.
            reached = None if context.behind else min(latest, context.clock())
            written = {name: end for name, end in ends.items() if end is not None}
            progress, reached = completion.vouched(
                self._progress(context), reached, context.clock(), context.settled_until()
            )
            progress, complete = completion.after_commit(
                progress, written, reached, self._action.settings.lateness
            )
            self._mark_complete(context, complete)
            raised += complete
            saves[self._key("progress", context)] = progress
        return self._result(context, raised, saves)

    def idle(self, context: Context) -> Result:
        now = context.clock()
        progress, complete = completion.while_idle(
            self._progress(context),
            min(now, context.settled_until() or now),
            self._action.settings.lateness,
        )
        self._mark_complete(context, complete)
        return self._result(
            context, complete, {self._key("progress", context): progress} if complete else {}
        )

    def _mark_complete(self, context: Context, raised: list[completion.Raised]) -> None:
        for directory, _ in raised:
            self._action.files.touch(f"{directory}/_SUCCESS")

    def _result(
        self, context: Context, raised: list[completion.Raised], saves: dict[str, Any]
    ) -> Result:
        action = self._action
        (dataset,) = action.datasets(action.settings, context.rule)
        partitions = [
            Partition(dataset, name, action.location.url(name), late) for name, late in raised
        ]
        return Result(partitions=partitions, saves=saves)

    def _progress(self, context: Context) -> completion.CompletionState:
        return msgspec.convert(
            context.state.load(self._key("progress", context))[1] or {}, completion.CompletionState
        )

    def _key(self, kind: str, context: Context, *more: str) -> str:
        return ":".join((kind, self._action.location.identity, context.rule_key, *more))
