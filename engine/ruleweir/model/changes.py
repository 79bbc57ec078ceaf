"""What the engine writes to the store, and what it reads back when it takes up a rule."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from msgspec import Struct, structs

from ruleweir.model.events import Event, TriggerState
from ruleweir.model.letters import DeadLetter
from ruleweir.model.messages import Position
from ruleweir.model.nodes import Gauge, WorkerStatus
from ruleweir.model.runs import LogChunk, Run


class Counters(Struct, frozen=True):
    """A rule's running totals in the store. In a `Change`, what to add to them."""

    rule: str
    shard: int = 0
    batched: int = 0
    """How many messages belong to runs, and so the number of the first one that does not."""
    done: int = 0
    dead_letters: int = 0
    rescued: int = 0
    runs: int = 0
    unspooled: int = 0
    """Messages that were settled without the spool, less those that were spooled twice."""
    dead_bytes: int = 0
    repeats: int = 0
    """Spooled messages of which another node had a copy, or that `dedupe` dropped."""
    failed_runs: int = 0
    failures: int = 0
    """Attempts of an action that failed."""
    actions: int = 0
    action_ms: int = 0
    ticks: int = 0
    late_ms: int = 0
    untaken: int = 0
    """Spooled messages that matched the `when` of no action. They count as filtered."""
    throttled: int = 0
    """Records that a `throttle` kept from its action."""


COUNTERS = Counters.__struct_fields__[2:]


class SpoolTotals(NamedTuple):
    spooled: int = 0
    duplicates: int = 0
    filtered: int = 0
    position: Position = Position(0, 0)

    def at_least(self, known: Gauge) -> "SpoolTotals":
        """Raise the totals to those that the store knows, in case the spool has lost some."""
        return self._replace(
            spooled=max(self.spooled, known.spooled),
            duplicates=max(self.duplicates, known.duplicates),
            filtered=max(self.filtered, known.filtered),
        )


class Command(Struct, frozen=True):
    """A request to the engine. It waits in the store, so it outlives a restart."""

    rule: str
    kind: Literal["flush", "retry", "trigger", "backfill", "cancel", "replay", "failover", "tail"]
    arguments: dict[str, Any] = {}
    node: str = ""
    shard: int = 0
    """With `node`, who must act. With no node, that is whoever holds the rule's lease."""
    id: int = 0


class Change(Struct):
    """Records that reach the store together or not at all."""

    new_runs: list[Run] = []
    runs: list[Run] = []
    logs: list[LogChunk] = []
    progress: list[Counters] = []
    dead_letters: list[Iterable[DeadLetter]] = []
    """There may be millions, so each iterable is read lazily, and must allow several passes."""
    dead_letters_gone: list[int] = []
    saves: dict[str, Any] = {}
    """Values of the shared state. None removes one."""
    problems: dict[tuple[str, int], str] = {}
    """By rule and shard, the present trouble in plain words; empty when it is over."""
    gauges: dict[tuple[str, int], Gauge] = {}
    beats: list[tuple[int, WorkerStatus | None]] = []
    """Heartbeats: when the worker read its gauges, and its status if that has changed."""
    released: list[str] = []
    """Leases that are given up."""
    commands: list[Command] = []
    handled: list[int] = []
    """The ids of commands that are carried out."""
    events: list[Event] = []
    inputs: list[Run] = []
    """Stored runs whose `input` may have changed."""
    trigger_states: dict[str, tuple[str, int | None]] = {}
    """By rule, its encoded `TriggerState` and when its next tick is due."""
    heard: dict[str, int] = {}
    """By rule, the number of the last event that it has had."""
    gathered: dict[tuple[str, str], Event | None] = {}
    """By rule and event key, the events that wait for a rule's next run. None removes one."""
    cursors: dict[str, int] = {}
    """By a cursor's name, such as "published", the number of the last event that it passed."""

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
    """The scheduling state that a worker takes over with a rule's lease."""

    trigger_state: TriggerState
    heard: int | None
    gathered: list[Event]
    open_runs: list[Run]
