"""A rule's `schedule`: a window, or a trigger with its policies."""

import hashlib
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import Field
from pydantic_core import InitErrorDetails

from ruleweir.core.agenda import MOST_WAITING
from ruleweir.core.deadlines import Deadline
from ruleweir.core.policies import CatchUp, Overlap, Policy
from ruleweir.core.schedule_plan import SchedulePlan
from ruleweir.core.timetables.timetable import Timetable
from ruleweir.core.triggers import Absence, Trigger, leaves
from ruleweir.core.windows import WindowPolicy
from ruleweir.language.fields import (
    Count,
    Jmespath,
    OneOrMore,
    PositiveDuration,
    Size,
    Zone,
    choice,
    format_duration,
)
from ruleweir.language.rule_model import RuleModel, fault
from ruleweir.model import ProgramScope, RunInput, Subject
from ruleweir.rules.clocks import CalendarTrigger, CronTrigger, EveryTrigger, OnceTrigger
from ruleweir.rules.constraints import Concurrency, Constraint, Delay
from ruleweir.rules.deadlines import WrittenDeadline, deadline_of
from ruleweir.rules.events import (
    CombinedTrigger,
    Part,  # noqa: F401 (pydantic looks here for the parts of a CombinedSchedule)
    PartitionsTrigger,
    StatusTrigger,
)
from ruleweir.rules.variants import ChosenBy
from ruleweir.rules.windows import Immediate, Periodic


class Triggered(RuleModel):
    """The policies that any time or event trigger takes."""

    verbatim: ClassVar = frozenset({"payload", "properties"})

    payload: Any = Field(None, description="Handed to the actions.")
    properties: dict[str, Any] = Field({}, description="Handed to the actions.")
    batch_size: Count | None = Field(None, description="Splits a list payload into batches.")
    overlap: Annotated[Overlap, choice("an overlap policy", *get_args(Overlap))] | None = Field(
        None, description="What to do when the last run is still going."
    )
    catch_up: Annotated[CatchUp, choice("a catch-up policy", *get_args(CatchUp))] = Field(
        "one", description="Which ticks to make up, of those missed while down."
    )
    max_catch_up: Annotated[Count, Field(le=MOST_WAITING // 2)] = 1000
    constraints: Annotated[tuple[Constraint, ...], OneOrMore] = ()
    timeout: PositiveDuration = Field(
        86_400_000,
        description="A run that still waits on its constraints after this is dropped, and so is an "
        '"all" trigger that is still only partly met.',
    )
    deadline: WrittenDeadline | None = Field(
        None,
        description="A duration after the tick, or a time of day for a rule that others trigger. "
        "If the run has not completed by then, the rule reports LATE and runs failover.",
    )
    timezone: Zone = Field("", description="An IANA zone. The default is UTC.")
    max_wait: PositiveDuration | None = Field(
        None, description="With an input: do not let a message wait longer for the trigger."
    )
    max_bytes: Size | None = Field(
        None, description="With an input: do not let more than this gather for the trigger."
    )

    def build(self, scope: ProgramScope, zone_name: str = "") -> Trigger:
        raise NotImplementedError

    def contradictions(self) -> list[InitErrorDetails]:
        faults = super().contradictions()
        if self.batch_size and self.payload is not None and not isinstance(self.payload, list):
            faults.append(
                fault(
                    ("batchSize",),
                    "this splits a list, and the payload is not one. Make it a list.",
                )
            )
        if any(isinstance(one, Delay) and one.length > self.timeout for one in self.constraints):
            text = "the delay is longer than this, so every run would be dropped. Raise it."
            faults.append(fault(("timeout",), text))
        try:
            self.deadlines()
        except ValueError as error:
            faults.append(fault(("deadline",), str(error)))
        return faults

    def deadlines(self) -> Deadline | None:
        if self.deadline is None:
            return None
        return deadline_of(self.deadline, self.build(ProgramScope()), self.timezone)

    def describe(self) -> str:
        return self.build(ProgramScope()).describe()

    def window_policy(self) -> WindowPolicy:
        return WindowPolicy(max_wait=self.max_wait, max_bytes=self.max_bytes)

    def plan(self, rule_key: str, scope: ProgramScope, *, has_input: bool) -> SchedulePlan:
        trigger = self.build(scope, self.timezone)
        if isinstance(trigger, Absence):
            trigger = replace(trigger, subject=Subject("absence", rule_key))
        timed = all(isinstance(leaf, Timetable) for leaf in leaves(trigger))
        usual: Overlap = "skip" if timed and not has_input else "queue"
        if any(isinstance(one, Concurrency) for one in self.constraints):
            usual = "allow"
        constraints = (one.build(timed=timed, zone_name=self.timezone) for one in self.constraints)
        policy = Policy(
            self.overlap or usual,
            self.catch_up,
            self.max_catch_up,
            tuple(constraints),
            self.timeout,
        )
        written = self.model_dump_json(
            exclude=Triggered.model_fields.keys() - {"timezone"}, exclude_defaults=True
        )
        digest = hashlib.blake2b(f"{written}{tuple(scope)}".encode(), digest_size=8).hexdigest()
        given = RunInput(self.payload, self.properties, self.batch_size)
        return SchedulePlan(digest, trigger, policy, given, self.timezone)


class CronSchedule(CronTrigger, Triggered):
    """Runs on a cron expression."""


class EverySchedule(EveryTrigger, Triggered):
    """Runs at a fixed period."""


class OnceSchedule(OnceTrigger, Triggered):
    """Runs once, and is then archived."""


class CalendarSchedule(CalendarTrigger, Triggered):
    """Runs at an offset into each period of the calendar."""


class PartitionsSchedule(PartitionsTrigger, Triggered):
    """Runs when a dataset has new partitions."""


class StatusSchedule(StatusTrigger, Triggered):
    """Runs when a program reaches a status."""


class CombinedSchedule(CombinedTrigger, Triggered):
    """Runs when all, or any, of several triggers have fired."""


class AbsenceSchedule(Triggered):
    """Runs when the rule's input has been silent, once for each silence."""

    trigger: Annotated[Literal["absence"], choice("a trigger", "absence")]
    length: PositiveDuration = Field(alias="for", description="How long a silence it takes.")
    key: Jmespath | None = Field(None, description="Watch each value of this, such as body.device.")

    def build(self, scope: ProgramScope, zone_name: str = "") -> Trigger:
        what = f"a {self.key.text}" if self.key else "its input"
        return Absence(
            Subject("absence", ""),
            f"when {what} has been silent for {format_duration(self.length)}",
        )


_Kinds = (
    Immediate
    | Periodic
    | CronSchedule
    | EverySchedule
    | OnceSchedule
    | CalendarSchedule
    | PartitionsSchedule
    | StatusSchedule
    | CombinedSchedule
    | AbsenceSchedule
)
Schedule = Annotated[_Kinds, ChosenBy(_Kinds, "trigger", "a trigger", "immediate")]
