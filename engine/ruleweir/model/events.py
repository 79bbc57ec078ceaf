"""Events, and what a rule remembers of them."""

import hashlib
from typing import Any, Literal, NamedTuple

from msgspec import Struct, json, to_builtins

from ruleweir.model.stamps import rule_key, to_iso

PROGRAM_STATUSES = ("INITIALIZING", "RUNNING", "COMPLETED", "FAILED", "KILLED", "LATE")
REPORTS = ""
"""The key under which refused reports are dead letters. No rule can have it."""
ANY_PROGRAM = ("status", "*")
"""The topic of a trigger that hears the statuses of every rule and program."""


class ProgramScope(NamedTuple):
    namespace: str = ""
    application: str = ""
    version: str = ""


class Subject(NamedTuple):
    """The program or dataset that an event is about, or that a trigger listens to."""

    kind: str
    name: str
    namespace: str = ""
    application: str = ""
    version: str = ""

    @property
    def topic(self) -> tuple[str, str]:
        return self.kind, self.name

    @property
    def is_any_program(self) -> bool:
        return self.topic == ANY_PROGRAM

    def covers(self, other: "Subject") -> bool:
        pairs = zip(self[2:], other[2:], strict=True)
        is_named = self.topic == other.topic or (self.is_any_program and other.kind == "status")
        return is_named and all(
            mine == "*" or mine.casefold() == theirs.casefold() for mine, theirs in pairs
        )


class RunTime(NamedTuple):
    """What a run is for: its logical time, the start and end of its period, and its time zone."""

    logical: int
    start: int
    end: int
    zone: str = ""
    """An IANA name. Empty means UTC."""

    @classmethod
    def at(cls, instant: int, zone: str = "") -> "RunTime":
        """The time of a run whose period has no length."""
        return cls(instant, instant, instant, zone)


class Event(Struct, frozen=True, gc=False, omit_defaults=True, rename="camel"):
    """A program reached a status, a dataset has a new partition, or an input fell silent.

    A watermark says that a dataset is complete up to its logical time. Only triggers hear it.
    """

    kind: Literal["status", "partition", "absence", "watermark"]
    id: str
    at: int
    program: str = ""
    status: str = ""
    program_type: str = ""
    dataset: str = ""
    partition: str = ""
    path: str = ""
    late: bool = False
    namespace: str = ""
    application: str = ""
    version: str = ""
    run: str = ""
    logical_time: int | None = None
    reason: str = ""
    properties: dict[str, Any] = {}
    about: dict[str, Any] = {}
    """The rule's id, description, labels, owner and callback reference."""
    reported: bool = False
    """Whether an outside program reported it."""
    formerly: tuple[str, ...] = ()
    """The former names of the rule that raised it."""
    period_start: int | None = None
    period_end: int | None = None
    timezone: str = ""
    timed: bool = False
    """Whether it is a time partition of one of our datasets, which a watermark follows."""
    grown: bool = False
    """Whether it says that a partition with no time has more rows. Only transforms hear it."""
    local: bool = False
    """Whether its logical time was reported with no zone, and so is read in the listener's."""
    watchers: tuple[str, ...] = ()
    """The keys of the rules in its chain that hear any program. None of them hears this event."""

    @property
    def time(self) -> RunTime:
        """The time that it passes on to the runs that it triggers."""
        logical = self.at if self.logical_time is None else self.logical_time
        if self.period_start is None or self.period_end is None:
            return RunTime.at(logical, self.timezone)
        return RunTime(logical, self.period_start, self.period_end, self.timezone)

    @property
    def subject(self) -> Subject:
        if self.kind in ("partition", "watermark"):
            return Subject("partition", rule_key(self.dataset), self.namespace)
        scope = (self.namespace, self.application, self.version)
        return Subject(self.kind, rule_key(self.program), *scope)

    @property
    def subjects(self) -> tuple[Subject, ...]:
        """Its subject, and the same under each former name of the rule that raised it."""
        subject = self.subject
        if not self.formerly or subject.name != rule_key(self.program):
            return (subject,)
        return (subject, *(subject._replace(name=name) for name in self.formerly))

    @property
    def key(self) -> str:
        """A key that repeats share. A report's id is not enough: a job may use one for all."""
        if not self.reported:
            return self.id
        fields = json.encode([*self.subject, self.status, self.partition, self.id])
        return hashlib.blake2b(fields, digest_size=16).hexdigest()

    @property
    def is_public(self) -> bool:
        return self.kind != "watermark" and not self.grown

    def public(self) -> dict[str, Any]:
        """Return the event as subscribers get it."""
        fields: dict[str, Any] = to_builtins(self)
        fields["at"] = to_iso(self.at)
        for internal in ("timed", "grown", "local", "watchers"):
            fields.pop(internal, None)
        for name in ("logicalTime", "periodStart", "periodEnd"):
            if name in fields:
                fields[name] = to_iso(fields[name])
        about: dict[str, Any] = fields.pop("about", {})
        return fields | about


class RunInput(Struct, frozen=True, omit_defaults=True):
    """What a triggered run hands to its actions."""

    payload: Any = None
    properties: dict[str, Any] = {}
    batch_size: int | None = None
    events: tuple[Event, ...] = ()

    @property
    def parts(self) -> int:
        if self.batch_size and isinstance(self.payload, list):
            return max(-(-len(self.payload) // self.batch_size), 1)
        return 1

    def part(self, number: int) -> Any:
        if self.batch_size and isinstance(self.payload, list):
            return self.payload[number * self.batch_size : (number + 1) * self.batch_size]
        return self.payload


NO_INPUT = RunInput()


class OpenJoin(Struct, omit_defaults=True):
    """A day or an hour for which part of an `all` trigger has fired."""

    since: int
    ticks: dict[int, int] = {}
    """By leaf, the latest tick."""


class TriggerState(Struct, omit_defaults=True):
    """The stored state of a rule's trigger. Each list has an entry for each of its leaves."""

    digest: str = ""
    version: int = 0
    running_since: int = 0
    anchor: int = 0
    hears_from: int = 0
    next_ticks: list[int | None] = []
    runs: list[int] = []
    hits: list[int] = []
    """How often each leaf was hit since the trigger last fired."""
    counting: list[int] = []
    """The leaves that count partitions."""
    partly_met: bool = False
    tick: int | None = None
    """The latest tick among the hits."""
    last_tick: int = 0
    last_launch: int | None = None
    held: dict[int, list[Event]] = {}
    """By leaf, the partitions that wait for the rest of their day or hour."""
    rewinds: int = 0
    """How often the schedule has followed the clock back."""
    rewound_from: int = 0
    """The last tick before it last did so."""
    match: str = ""
    """The "day" or "hour" by which `joins` are kept apart. If empty, `hits` is used instead."""
    joins: dict[str, OpenJoin] = {}
    """By the name of the day or hour, in the order of their opening."""
    met_in_part_at: int | None = None
    """Since when `hits` has held a status or a tick that waits for the rest of an `all`."""

    @property
    def waits_since(self) -> int | None:
        """When the oldest join that is still open began."""
        return next(iter(self.joins.values())).since if self.joins else self.met_in_part_at

    def clear_hits(self) -> None:
        self.hits, self.partly_met = [0] * len(self.hits), False
        self.tick = self.met_in_part_at = None

    def encoded(self) -> str:
        return json.encode(self).decode()
