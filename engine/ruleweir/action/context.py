"""What an action may use during a run, and what it hands back."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import Any, NamedTuple, NoReturn, Protocol

import msgspec

from ruleweir.action.batch import Batch
from ruleweir.action.notices import MemoryNotices, Notices
from ruleweir.errors import Cancelled, NeedsAttention
from ruleweir.model import Event, Outgoing, rule_key
from ruleweir.model.ports import SharedState
from ruleweir.records.partitioning.spec import Period


class Publisher(Protocol):
    """The engine's own connection for publishing."""

    async def publish(
        self, exchange: str, messages: Sequence[Outgoing], *, mandatory: bool
    ) -> None:
        """Publish, and wait for the confirms. A missing exchange is declared as a topic one."""


@dataclass(frozen=True, slots=True)
class Partition:
    """A part of a dataset that is now there to be read. It raises an event."""

    dataset: str
    name: str
    path: str
    late: bool = False
    period: Period | None = None
    """The start, end and zone of a time partition."""
    grown: bool = False
    """It has no time, and has had more rows since its event. Only transforms hear of that."""


class RefusedRows(NamedTuple):
    """Rows of a transform that become dead letters of one action."""

    batch: Batch
    reasons: Mapping[int, str]


@dataclass(frozen=True, slots=True)
class Result:
    """What an action returns from a run, where a plain string is not enough."""

    text: str = ""
    """Kept in the run's history."""
    rejected: Mapping[int, str] = field(default_factory=dict)
    """Why each bad message is bad, by its `number`. Later actions do not get these."""
    data: Any = None
    """A JSON value for later actions."""
    rescued: int = 0
    """How many values went to `_rescued`."""
    partitions: Sequence[Partition] = ()
    saves: Mapping[str, Any] = field(default_factory=dict)
    """Values for `Context.state`, stored together with this result."""
    hands_on: bool = False
    """`data` is a list of rows, which the next action gets in place of the messages."""
    refused_rows: Sequence[RefusedRows] = ()
    """Set by the engine, from `rejected`, if the batch was a transform's result."""
    watermark: tuple[str, int] | None = None
    """A dataset, and the time before which it is complete. A `PartitionTracker` gives it."""


@dataclass(frozen=True, slots=True)
class Prepared:
    """Work that is done but not yet visible. The engine stores it before the commit."""

    data: Any
    """A JSON value that holds all that `commit` needs."""
    rejected: Mapping[int, str] = field(default_factory=dict)
    rescued: int = 0
    refused_rows: Sequence[RefusedRows] = ()


@dataclass(frozen=True, slots=True)
class Failure:
    """Why a run failed, for its `failover` actions."""

    action: str
    reason: str


class _NoBroker:
    async def publish(self, *_: Any, **__: Any) -> None:
        raise NeedsAttention("there is no broker outside the engine")


def _no_datasets(rule: str, dataset: str) -> NoReturn:
    raise NeedsAttention("there are no other rules outside the engine")


def _no_log() -> AbstractContextManager[Callable[[bytes], None]]:
    return nullcontext(lambda _: None)


class Context(msgspec.Struct, frozen=True):
    """What an action knows of the run that calls it."""

    rule: str
    run_id: str
    idempotency_key: str
    """The same for every attempt of this action in this run."""
    logical_time: datetime
    """When the window closed, the tick, or the time of the run or partition that fired this one."""
    state: SharedState
    broker: Publisher = _NoBroker()
    payload: Any = None
    """The schedule's payload or, with `batchSize`, one batch of it."""
    properties: Mapping[str, Any] = {}
    events: tuple[Event, ...] = ()
    """The events that fired the run. A partition's event has its `path`."""
    owner: str = ""
    callback_reference: str = ""
    results: tuple[Result, ...] = ()
    """What the earlier actions returned."""
    failure: Failure | None = None
    """Given to `failover` actions only."""
    open_dataset: Callable[[str, str], AbstractContextManager[tuple["Dataset", "Context"]]] = (
        _no_datasets
    )
    """Another rule's dataset, by the rule's name and, if it writes several, the dataset's."""
    behind: bool = False
    """An earlier batch has not yet passed this action. Known only with a `partition_tracker`."""
    settled_until: Callable[[], int | None] = lambda: None
    """The rule's other nodes and shards have handled all that they took before this time, in
    epoch milliseconds. None if they have nothing left."""
    hops: int = 0
    """How many hops led to this run. Pass it to `with_hops` for each message that you publish."""
    repeated: bool = False
    """An earlier attempt may have done some of the work."""
    cancelled: threading.Event = msgspec.field(default_factory=threading.Event)
    """Set once the engine stops waiting. A thread cannot be killed, so long work should look."""
    notices: Notices = msgspec.field(default_factory=MemoryNotices)
    """For lasting conditions that do not stop the rule, but need a look."""
    stored_as: str = ""
    """The engine's own key for the rule. Actions read `rule_key`."""
    clock: Callable[[], int] = lambda: time.time_ns() // 1_000_000
    """The time in epoch milliseconds, on which all nodes agree. A node's own clock may differ."""
    period: tuple[datetime, datetime] | None = None
    """Actions read `period_start` and `period_end`."""
    timezone: tzinfo = UTC
    """The zone in which the run's dates are meant. The times here are all given in UTC."""
    sources: tuple[str, ...] = ()
    """The partitions from which a transform made this run's rows, sorted. They include all that
    were ever read together with one of them."""
    sources_read_at: int = 0
    """When those were read, in epoch milliseconds. Rows from an earlier reading are out of date."""
    corrects: bool = False
    """The sources have new rows, and this run's rows supersede those of an earlier run."""

    open_log: Callable[[], AbstractContextManager[Callable[[bytes], None]]] = _no_log
    """`with context.open_log() as write` adds one program's output to `ruleweir logs`."""
    also_prepared: tuple[Any, ...] = ()
    """In a commit: the stored data of later batches that this action has prepared, oldest first.
    It may make their work visible too. Each of them still gets its own call to `commit`."""

    @property
    def period_start(self) -> datetime:
        """The start of the time that the run covers, such as the tick before its own."""
        return self.period[0] if self.period else self.logical_time

    @property
    def period_end(self) -> datetime:
        """The first instant after the time that the run covers."""
        return self.period[1] if self.period else self.logical_time

    @property
    def rule_key(self) -> str:
        """Identifies the rule in what an action stores. Unlike `rule`, it outlasts a rename."""
        return self.stored_as or rule_key(self.rule)

    def raise_if_cancelled(self) -> None:
        """Raise `Cancelled` once the engine has stopped waiting for this attempt."""
        if self.cancelled.is_set():
            raise Cancelled("the attempt was cancelled")


class ColumnInfo(NamedTuple):
    name: str
    type: str
    since: int
    partition: bool


class Dataset(ABC):
    """A second base class for an action whose data `schema`, `peek` and `compact` work on."""

    @abstractmethod
    def columns(self, context: Context) -> list[ColumnInfo]: ...

    @abstractmethod
    def ddl(self, context: Context, dialect: str) -> str:
        """The statements that make it a table in "hive", "spark", "trino" or "duckdb"."""

    @abstractmethod
    def peek(self, context: Context, count: int) -> list[dict[str, Any]]: ...

    @abstractmethod
    def compact(
        self,
        context: Context,
        partitions: Sequence[str],
        size: int,
        on_progress: Callable[[int, int], None],
    ) -> str:
        """Merge small files in these partitions, or in all. Progress is files done and in all."""

    def repair(self, context: Context, on_progress: Callable[[int, int], None]) -> str:
        """Give stored files the types that their columns have today. Progress is as above."""
        return "nothing to rewrite"

    @abstractmethod
    def expire(self, context: Context, before: int, *, dry_run: bool) -> str:
        """Remove the time partitions that ended by then."""
