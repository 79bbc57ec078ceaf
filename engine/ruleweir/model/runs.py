"""Runs, and what their actions have recorded."""

from enum import StrEnum
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ruleweir.model.events import NO_INPUT, RunInput, RunTime


class RunStatus(StrEnum):
    WAITING = "WAITING"
    RUNNING = "RUNNING"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    KILLED = "KILLED"
    REPLACED = "REPLACED"
    SKIPPED = "SKIPPED"
    ABORTED = "ABORTED"
    DROPPED = "DROPPED"
    LATE = "LATE"


class Attempt(Struct, frozen=True, gc=False, omit_defaults=True):
    """One call of one action in a run."""

    action: str
    """The action's type. It is empty if the run failed before it reached an action."""
    position: int
    """The action's place in the rule's `actions` or `failover`, from 0."""
    number: int
    """Which attempt of that action this is, from 1."""
    started_at: int
    part: int = 0
    failover: bool = False
    seconds: float = 0
    error: str = ""


class LogChunk(NamedTuple):
    """A piece of what an attempt's command or function printed."""

    run: str
    rule: str
    attempt: Attempt
    text: str


class Stage(Struct, frozen=True, omit_defaults=True):
    """What one action has recorded in a run."""

    type: str
    digest: str
    """A hash of the action's text, which tells it from others after the rule is edited."""
    state: Literal["prepared", "done"]
    text: str = ""
    data: Any = None
    """When prepared, what the commit needs. When done, what the next action gets."""
    spec: dict[str, Any] | None = None
    """The action's text while it is prepared, since an edit must not redirect the commit."""
    seconds: float = 0
    hands_on: bool = False
    """Whether `data` is passed to the next action."""
    likeness: str = ""
    """Finds this action again after an edit has changed its digest. See `core.stages`."""
    attempt: int = 1
    """The number of the attempt that succeeded."""
    started_at: int | None = None


class Run(Struct, frozen=True, gc=False, omit_defaults=True):
    """One execution of a rule's actions, on a batch of messages or for a trigger."""

    id: str
    rule: str
    cause: str
    logical_time: int
    status: RunStatus
    created_at: int
    first: int = 0
    messages: int = 0
    """The batch is this many messages of the spool, from number `first`."""
    dead: tuple[tuple[int, int], ...] = ()
    """Half-open ranges of message numbers that became dead letters, or were `repeats`."""
    stages: tuple[Stage, ...] = ()
    open: bool = True
    """Whether it is unfinished, or is parked and still holds its batch."""
    started_at: int | None = None
    finished_at: int | None = None
    tick: int | None = None
    """The tick that this run stands for. The store allows no second run for it."""
    through: int | None = None
    """The last tick of a stretch that was skipped."""
    input: RunInput = NO_INPUT
    part: int = 0
    """The index of the payload's batch that `stages` describes."""
    earlier: str = ""
    """The actions' results for the payload's earlier batches."""
    reason: str = ""
    failover: tuple[str, ...] = ()
    """The result of each failover action."""
    node: str = ""
    shard: int = 0
    """With `node`, the spool of its messages. With no node, the run follows the rule's lease."""
    repeats: int = 0
    """How many of its messages another node had a copy of, or `dedupe` dropped."""
    trimmed: tuple[tuple[int, tuple[int, ...]], ...] = ()
    """The messages that `dedupe` drops only some records of: each one's number, and those."""
    period: tuple[int, int] | None = None
    """The start and end of the time that it covers. Read it through `time`."""
    timezone: str = ""
    failed_attempts: tuple[Attempt, ...] = ()
    """Oldest first. Of very many, only the first and the latest are kept."""
    outage_since: int | None = None
    """When its present action began to meet an outage."""

    @property
    def time(self) -> RunTime:
        start, end = self.period or (self.logical_time, self.logical_time)
        return RunTime(self.logical_time, start, end, self.timezone)

    def dated(self, time: RunTime) -> "Run":
        """The same run, for another time."""
        period = (time.start, time.end)
        return replace(self, logical_time=time.logical, period=period, timezone=time.zone)

    @property
    def kept(self) -> int:
        """How many of its messages the next action gets."""
        return self.messages - (sum(end - start for start, end in self.dead) if self.dead else 0)

    @property
    def dead_letters(self) -> int:
        return self.messages - self.kept - self.repeats

    @property
    def pending(self) -> int:
        return self.kept if self.open else 0

    @property
    def prepared(self) -> Stage | None:
        return self.stages[-1] if self.stages and self.stages[-1].state == "prepared" else None

    @property
    def parked(self) -> bool:
        return self.open and self.finished_at is not None
