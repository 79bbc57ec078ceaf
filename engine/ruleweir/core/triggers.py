"""What a rule waits for: clocks, partitions and statuses, alone or combined."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from ruleweir.core.spans import SpanUnit
from ruleweir.core.timetables.timetable import Timetable
from ruleweir.core.timetables.words import listed
from ruleweir.model import Event, Subject


@dataclass(frozen=True)
class Partitions:
    subject: Subject
    count: int
    complete: SpanUnit | None = None
    zone: str = ""
    """The zone of the days that `complete` waits for. By default it is the partitions' own."""

    def hears(self, event: Event) -> bool:
        is_wanted = event.kind == "partition" or self.complete is not None
        return is_wanted and any(map(self.subject.covers, event.subjects))

    def describe(self) -> str:
        if self.complete:
            return f'when "{self.subject.name}" has a complete {self.complete}'
        many = "a new partition" if self.count == 1 else f"{self.count} new partitions"
        return f'when "{self.subject.name}" has {many}'


@dataclass(frozen=True)
class Status:
    subject: Subject
    statuses: tuple[str, ...]
    program_type: str = ""
    count: int = 1

    def hears(self, event: Event) -> bool:
        return (
            event.status in self.statuses
            and any(map(self.subject.covers, event.subjects))
            and self.program_type.casefold() in ("", "*", event.program_type.casefold())
        )

    def describe(self) -> str:
        who = "any other program" if self.subject.is_any_program else f'"{self.subject.name}"'
        return f"when {who} is {listed(self.statuses, 'or')}"


@dataclass(frozen=True)
class Absence:
    """A trigger on the events that a rule raises when its own input falls silent."""

    subject: Subject
    words: str
    count: int = 1

    def hears(self, event: Event) -> bool:
        return any(map(self.subject.covers, event.subjects))

    def describe(self) -> str:
        return self.words


@dataclass(frozen=True)
class Combination:
    """A trigger that fires when all, or any, of its parts have."""

    needs_all: bool
    parts: tuple["Trigger", ...]
    match: str = ""
    """As the rule writes it: "day", "hour" or "any". Empty leaves it to the members' schedules."""

    def describe(self) -> str:
        parts = (
            f"({part.describe()})" if isinstance(part, Combination) else part.describe()
            for part in self.parts
        )
        same = f", for the same {self.match}" if self.match in ("day", "hour") else ""
        return ("; and " if self.needs_all else "; or ").join(parts) + same


Leaf = Timetable | Partitions | Status | Absence
Trigger = Leaf | Combination


def leaves(trigger: Trigger) -> list[Leaf]:
    """Return the single triggers inside a trigger, in the order that they were written."""
    if isinstance(trigger, Combination):
        return [leaf for part in trigger.parts for leaf in leaves(part)]
    return [trigger]


def joined(trigger: Trigger) -> list[Leaf]:
    """Return the single triggers that lie inside an `all`, and so wait for others."""
    if not isinstance(trigger, Combination):
        return []
    if trigger.needs_all and len(trigger.parts) > 1:
        return leaves(trigger)
    return [leaf for part in trigger.parts for leaf in joined(part)]


def written_matches(trigger: Trigger) -> set[str]:
    """Return each `match` that is written in a trigger or in its parts."""
    if not isinstance(trigger, Combination):
        return set()
    return {trigger.match}.union(*map(written_matches, trigger.parts)) - {""}


def match_of(trigger: Trigger) -> str:
    """Return a valid trigger's one `match`, which holds for all of it. Empty if it has none."""
    return min(written_matches(trigger), default="")


def is_met(trigger: Trigger, counts: Iterator[int]) -> bool:
    """Whether a trigger fires, given how often each of its `leaves` has been hit."""
    if isinstance(trigger, Combination):
        met = [is_met(part, counts) for part in trigger.parts]
        return all(met) if trigger.needs_all else any(met)
    return next(counts) >= (1 if isinstance(trigger, Timetable) else trigger.count)


def find_ring(
    hears: Mapping[str, Sequence[Subject]], says: Mapping[str, Sequence[Subject]]
) -> list[str]:
    """Return a cycle of rules that would trigger each other, with the first repeated last."""
    speakers: dict[tuple[str, str], list[tuple[str, Subject]]] = {}
    for rule, subjects in says.items():
        for subject in subjects:
            speakers.setdefault(subject.topic, []).append((rule, subject))
    graph = {
        rule: {
            speaker
            for wanted in subjects
            for speaker, said in speakers.get(wanted.topic, ())
            if wanted.covers(said)
        }
        for rule, subjects in hears.items()
        if subjects
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as ring:
        return list(ring.args[1])
    return []
