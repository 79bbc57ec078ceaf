"""The classes that actions derive from."""

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Hashable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from ruleweir.action.batch import Batch
from ruleweir.action.context import Context, Prepared, Result
from ruleweir.action.partitions import PartitionTracker
from ruleweir.action.progress import Resumable
from ruleweir.language.json_text import write_json
from ruleweir.language.rule_model import RuleModel


class ActionSettings(RuleModel):
    """An action's parameters. The field `file_name` is written `fileName` in a rule."""


S = TypeVar("S", bound=ActionSettings)
_ADDRESS_FIELDS = (
    *("url", "path", "s3_endpoint", "table", "table_schema"),
    *("exchange", "topic", "to", "command", "function"),
)


class Action(ABC, Generic[S]):
    """One step of a rule. One instance serves all of the rule's runs, possibly several at once.

    Raise `Unavailable` for an outage. Any other error uses up `retries` and fails the run.
    The optional abilities are in `ruleweir.action.protocols`.
    """

    Settings: ClassVar[type[ActionSettings]] = ActionSettings

    partition_tracker: PartitionTracker | None = None
    """With one, the engine records each result's `saves` before it makes the next call."""
    takes_rows: ClassVar[bool] = False
    """In a run with no messages, give it the payload as its batch."""
    gives_rows: ClassVar[bool] = False
    """Its results have `hands_on`. If it is skipped, so is the action that would get its rows."""
    splits_by_key: ClassVar[bool] = True
    """Under order by key, it may be called for several parts of one batch at once."""
    default_retries: ClassVar[int] = 3

    def __init__(self, settings: S) -> None:
        self.settings = settings

    @abstractmethod
    def run(self, context: Context, batch: Batch) -> str | Result | Awaitable[str | Result]:
        """Handle one batch: in a worker thread or, if this is `async`, on the engine's loop."""

    def check(self, context: Context) -> str | Awaitable[str | None] | None:
        """For `ruleweir doctor`: try the target in a way that leaves nothing behind.

        Return what was found to work, or raise an error that names the fix. It may be `async`.
        Here `context.state` keeps nothing, and `context.broker` only asks whether it may publish.
        """
        return None

    @classmethod
    def target(cls, settings: S) -> Hashable:
        """What `check` depends on. Equal targets are checked once. With None, all parameters."""
        return None

    @classmethod
    def destination(cls, settings: S) -> str:
        """Where its output goes, so that finished work is not repeated after an edit.

        By default this is made of the parameters with the usual names, such as `url` and `table`,
        less any login. If it is empty, any edit makes this a new action for the unfinished runs.
        """
        found = map(vars(settings).get, _ADDRESS_FIELDS)
        address = " ".join(str(value).rstrip("/") for value in found if value)
        return re.sub(r"://[^/\s]*@", "://", address)

    def close(self) -> None:
        """Release connections. Called when the rule changes or the engine stops."""

    @classmethod
    def runs_code(cls, settings: S) -> bool:
        """Whether the rule's author can run code through it. The API refuses such a rule."""
        return False

    @classmethod
    def redirected(cls, parameters: dict[str, Any], directory: Path) -> dict[str, Any] | None:
        """Parameters under which `ruleweir try` may perform this action, writing to `directory`.

        With None, `try` prints the action instead.
        """
        return None


def whole_input(context: Context, batch: Batch) -> bytes | list[bytes]:
    """All of the bodies or, in a run with none, the payload as JSON, item by item for a list."""
    if len(batch) or context.payload is None:
        return [body for chunk in batch.chunks() for body in chunk.bodies]
    payload = context.payload
    return list(map(write_json, payload)) if isinstance(payload, list) else write_json(payload)


class SimpleAction(Action[S]):
    """An action that takes bodies and returns a string."""

    @abstractmethod
    def handle(self, data: Any) -> str:
        """Handle one body as `bytes` under `immediate`, and otherwise what `whole_input` gives.

        Under `immediate`, raise `BadMessage` to make that message a dead letter.
        """

    @cached_property
    def _resumable(self) -> Resumable:
        return Resumable()

    def run(self, context: Context, batch: Batch) -> Result:
        if batch.one_by_one and len(batch):
            return self._resumable.each(context, batch, lambda message: self.handle(message.body))
        return Result(self.handle(whole_input(context, batch)) or "")


class TwoPhaseAction(Action[S]):
    """An action whose effect appears exactly once. Both phases run in worker threads."""

    splits_by_key = False
    ahead: int = 0
    """How many batches may be prepared before their turn to commit."""
    works_in_groups: bool = False
    """It has the methods of `WorksInGroups`, and gains by them."""

    @abstractmethod
    def prepare(self, context: Context, batch: Batch) -> Prepared:
        """Do the work where no reader sees it. It may be called again until it is recorded."""

    @abstractmethod
    def commit(self, context: Context, data: Any) -> Result | Prepared:
        """Make it visible. A repeat must do no harm.

        Return `Prepared` to change the plan: the engine stores the new one and calls again.
        """

    def run(self, context: Context, batch: Batch) -> Result:
        """Both phases with nothing recorded between them, for use outside the engine."""
        first = self.prepare(context, batch)
        step: Result | Prepared = first
        while isinstance(step, Prepared):
            step = self.commit(context, step.data)
        return replace(step, rejected=first.rejected, rescued=first.rescued)
