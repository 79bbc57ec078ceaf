"""What the store and the spool keep."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from msgspec import Struct, structs

from ruleweir.model.events import NO_INPUT, Event, RunInput, Subject, TriggerState
from ruleweir.model.messages import Position
from ruleweir.model.nodes import Gauge, WorkerStatus
from ruleweir.model.refusals import Refusal, note_of
from ruleweir.model.stamps import rule_key


class Lifecycle(StrEnum):
    ACTIVE = "active"
    REMOVED = "removed"
    ARCHIVED = "archived"
    DELETED = "deleted"


class StoredRule(Struct, frozen=True):
    """A rule's last good text, with its `${env:…}` references unresolved."""

    key: str
    """Its identity, which a rename does not change."""
    name: str
    definition: dict[str, Any]
    source: str
    """The file that defines it. Empty if it came by `apply`."""
    version: int
    changed_at: int
    lifecycle: Lifecycle = Lifecycle.ACTIVE
    wanted: str = "Running"
    """The status that the definition asks for."""
    base: str = ""
    """The directory that its relative paths start from."""
    paused: bool = False
    running_since: int = 0
    has_spool: bool = False
    """Some version of it had an input."""
    kind: Literal["window", "trigger"] = "window"
    """What makes its runs."""
    timing: str = ""
    """Its schedule in plain words."""
    hears: tuple[Subject, ...] = ()
    says: tuple[Subject, ...] = ()
    shards: int = 1
    """The most that any version of it had."""
    files: dict[str, tuple[str, str]] = {}
    """By node, the file in which that node last saw it, and a digest of its text there."""
    former_names: tuple[str, ...] = ()
    """In the form of keys. It answers to each until another rule takes it."""

    @property
    def name_key(self) -> str:
        return rule_key(self.name)

    @property
    def is_defined(self) -> bool:
        """It runs, or a file still holds it. No other rule may take its name."""
        return self.lifecycle is Lifecycle.ACTIVE or self.belongs_to_a_file

    @property
    def said_formerly(self) -> tuple[Subject, ...]:
        """What it says under its name is also heard under its former names."""
        return tuple(
            subject._replace(name=former)
            for former in self.former_names
            for subject in self.says
            if subject.name == self.name_key
        )

    @property
    def status(self) -> str:
        if self.lifecycle is not Lifecycle.ACTIVE:
            return self.lifecycle.title()
        return "Paused" if self.paused and self.wanted == "Running" else self.wanted

    @property
    def belongs_to_a_file(self) -> bool:
        return bool(self.source) and self.lifecycle in (Lifecycle.ACTIVE, Lifecycle.ARCHIVED)

    def revised(self, now: int, **changes: Any) -> "StoredRule":
        new = structs.replace(self, **changes)
        started = new.status == "Running" != self.status
        return structs.replace(new, running_since=now) if started else new


class Counters(Struct, frozen=True):
    """A rule's running totals in the store. In a `Change`, what to add to them."""

    rule: str
    shard: int = 0
    batched: int = 0
    """Messages that belong to a run. It is also the number of the first one that does not."""
    done: int = 0
    dead_letters: int = 0
    rescued: int = 0
    runs: int = 0
    unspooled: int = 0
    """Messages that were settled without the spool, less those that it was given twice."""
    dead_bytes: int = 0
    repeats: int = 0
    """Spooled messages of which another node had a copy."""
    failed_runs: int = 0
    failures: int = 0
    """Attempts of an action that failed."""
    actions: int = 0
    action_ms: int = 0
    ticks: int = 0
    late_ms: int = 0


COUNTERS = Counters.__struct_fields__[2:]


class SpoolTotals(NamedTuple):
    spooled: int = 0
    duplicates: int = 0
    filtered: int = 0
    position: Position = Position(0, 0)

    def at_least(self, known: Gauge) -> "SpoolTotals":
        """Totals never go down, so what the store knows counts if the spool has lost some."""
        return self._replace(
            spooled=max(self.spooled, known.spooled),
            duplicates=max(self.duplicates, known.duplicates),
            filtered=max(self.filtered, known.filtered),
        )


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


class Stage(Struct, frozen=True, omit_defaults=True):
    """What one action has recorded in a run."""

    type: str
    digest: str
    """Tells this action from others of its type after the rule is edited."""
    state: Literal["prepared", "done"]
    text: str = ""
    data: Any = None
    """When prepared, what the commit needs. When done, what the next action gets."""
    spec: dict[str, Any] | None = None
    """The action's text while it is prepared, since an edit must not redirect the commit."""
    seconds: float = 0
    hands_on: bool = False
    likeness: str = ""
    """Finds this action again after an edit has changed its digest. See `core.stages`."""


class Run(Struct, frozen=True, gc=False, omit_defaults=True):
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
    """It is still going, or it is parked and holds its batch."""
    started_at: int | None = None
    finished_at: int | None = None
    tick: int | None = None
    """The tick that this run stands for. The store allows no second run for it."""
    through: int | None = None
    """The last tick of a stretch that was skipped."""
    given: RunInput = NO_INPUT
    part: int = 0
    """Which batch of the payload the stages are about."""
    earlier: str = ""
    """What the actions said of the batches before it."""
    reason: str = ""
    failover: tuple[str, ...] = ()
    """What each failover action said."""
    node: str = ""
    shard: int = 0
    """Whose spool holds its messages. A run with none goes with the rule's lease."""
    repeats: int = 0
    """How many of its messages another node had a copy of."""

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


class DeadLetter(NamedTuple):
    rule: str
    run: str
    number: int
    reason: str
    body: bytes
    envelope: bytes
    arrived_at: int

    @property
    def has_its_bytes(self) -> bool:
        """False for a message whose spool record was damaged."""
        return bool(self.arrived_at)

    @property
    def refusal(self) -> Refusal | None:
        """None if it was refused before it reached an action, or was stored with no note."""
        return Refusal.decoded(note_of(self.envelope))


class LetterQuery(Struct, frozen=True):
    """Some dead letters. What is not given does not narrow them."""

    rule: str | None = None
    run: str = ""
    ids: tuple[int, ...] = ()
    after: int = 0
    last: int = 0


class Command(Struct, frozen=True):
    """A request to the engine. It waits in the store, so it outlives a restart."""

    rule: str
    kind: Literal["flush", "retry", "trigger", "backfill", "cancel", "replay"]
    arguments: dict[str, Any] = {}
    node: str = ""
    shard: int = 0
    """With no node, it is for whoever holds the rule's lease."""
    id: int = 0


class Change(Struct):
    """Records that reach the store together or not at all."""

    new_runs: list[Run] = []
    runs: list[Run] = []
    progress: list[Counters] = []
    dead_letters: list[Iterable[DeadLetter]] = []
    """Each can be read more than once, and is read as it is stored: there may be millions."""
    dead_letters_gone: list[int] = []
    saves: dict[str, Any] = {}
    """Values of the shared state. None removes one."""
    problems: dict[tuple[str, int], str] = {}
    """By rule and shard, the present trouble in plain words; empty when it is over."""
    gauges: dict[tuple[str, int], Gauge] = {}
    beats: list[tuple[int, WorkerStatus | None]] = []
    """When the worker read its gauges, and its offer if that has changed."""
    released: list[str] = []
    """Leases that are given up."""
    commands: list[Command] = []
    handled: list[int] = []
    """The ids of commands that are carried out."""
    events: list[Event] = []
    inputs: list[Run] = []
    """Stored runs whose `given` may have changed."""
    memories: dict[str, tuple[str, int | None]] = {}
    """With when each rule's next tick is due."""
    heard: dict[str, int] = {}
    """By rule, the number of the last event that it has had."""
    gathered: dict[tuple[str, str], Event | None] = {}
    """By rule and event key, the events that wait for a rule's next run. None removes one."""
    cursors: dict[str, int] = {}
    """The number of the last event that was "published"."""

    def __bool__(self) -> bool:
        return any(structs.astuple(self))

    @classmethod
    def merged(cls, changes: Sequence["Change"]) -> "Change":
        whole = cls()
        columns = zip(*map(structs.astuple, changes), strict=True)
        for into, parts in zip(structs.astuple(whole), columns, strict=True):
            add = into.update if isinstance(into, dict) else into.extend
            for part in filter(None, parts):
                add(part)
        return whole


class StoredProgress(NamedTuple):
    """What a node needs from the store to take up one spool of a rule."""

    batched: int
    open_runs: list[Run]


class LeasedState(NamedTuple):
    """What comes with a rule's lease."""

    memory: TriggerState
    heard: int | None
    gathered: list[Event]
    open_runs: list[Run]
