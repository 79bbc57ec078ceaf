"""A rule's schedule, in the form that its agenda follows."""

from dataclasses import dataclass
from functools import cached_property

from ruleweir.core.policies import Policy
from ruleweir.core.timetables.timetable import Timetable
from ruleweir.core.triggers import Status, Trigger, joined, leaves
from ruleweir.model import RunInput


@dataclass(frozen=True)
class SchedulePlan:
    """A validated schedule: its trigger, its policy, and what each run is given."""

    digest: str
    """A hash of the trigger. An edit that leaves it the same keeps the next tick and the hits."""
    trigger: Trigger
    policy: Policy
    input: RunInput
    zone: str = ""
    """The schedule's own time zone, if it names one."""
    reads_partitions: bool = False
    """Whether a transform takes the partitions that fire a run for its `records`."""

    @cached_property
    def joins_events(self) -> bool:
        return not all(isinstance(leaf, Timetable) for leaf in joined(self.trigger))

    @cached_property
    def hears_any_program(self) -> bool:
        parts = leaves(self.trigger)
        return any(isinstance(leaf, Status) and leaf.subject.is_any_program for leaf in parts)
