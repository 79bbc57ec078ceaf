"""The event triggers, and combinations of any triggers."""

from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field
from pydantic_core import InitErrorDetails

from ruleweir.core.timetables.timetable import Timetable
from ruleweir.core.triggers import Combination, Partitions, Status, joined, written_matches
from ruleweir.language.fields import Count, OneOrMore, Word, Zone, choice
from ruleweir.language.rule_model import RuleModel, fault
from ruleweir.model import PROGRAM_STATUSES, ProgramScope, Subject, rule_key
from ruleweir.rules.clocks import CalendarTrigger, CronTrigger, EveryTrigger, OnceTrigger
from ruleweir.rules.variants import choose, named

ProgramStatus = Annotated[
    Literal["INITIALIZING", "RUNNING", "COMPLETED", "FAILED", "KILLED", "LATE"],
    choice("a status", *PROGRAM_STATUSES),
]
_MOST_PARTS = 100
_OWN = "The default is this rule's own. `*` matches any."


class PartitionsTrigger(RuleModel):
    verbatim: ClassVar = frozenset({"payload", "properties", "dataset", "namespace"})

    trigger: Annotated[Literal["partitions"], choice("a trigger", "partitions")]
    dataset: str
    count: Count = Field(1, description="How many new partitions it takes.")
    namespace: str = Field("", description=_OWN)
    complete: Annotated[Literal["day", "hour"], choice("a span", "day", "hour")] | None = Field(
        None, description="Run once for each whole day or hour, even if parts of it are empty."
    )

    def contradictions(self) -> list[InitErrorDetails]:
        faults = super().contradictions()
        if self.dataset.strip() == "*":
            text = 'this cannot be a pattern. Name each dataset, in an "any" trigger.'
            faults.append(fault(("dataset",), text))
        if self.complete and self.count > 1:
            text = f"a run takes all the partitions of its {self.complete}. Remove this."
            faults.append(fault(("count",), text))
        return faults

    def build(self, scope: ProgramScope, zone_name: str = "") -> Partitions:
        subject = Subject("partition", rule_key(self.dataset), self.namespace or scope.namespace)
        return Partitions(subject, self.count, self.complete, zone_name)


class StatusTrigger(RuleModel):
    verbatim: ClassVar = frozenset({"payload", "properties", "program", *ProgramScope._fields})

    trigger: Annotated[Literal["status"], choice("a trigger", "status")]
    program: str = Field(
        description="A rule's name, or that of a program that reports. `*` is any other."
    )
    statuses: Annotated[tuple[ProgramStatus, ...], Field(min_length=1), OneOrMore]
    namespace: str = Field("", description=_OWN)
    application: str = Field("", description=_OWN)
    version: Word = Field("", description=_OWN)
    program_type: str = Field("", description='Our own rules are of type "rule". Default: any.')

    def build(self, scope: ProgramScope, zone_name: str = "") -> Status:
        subject = Subject(
            "status",
            rule_key(self.program),
            self.namespace or scope.namespace,
            self.application or scope.application,
            self.version or scope.version,
        )
        return Status(subject, self.statuses, self.program_type)


def _some(parts: tuple["Part", ...]) -> tuple["Part", ...]:
    if not 1 <= len(parts) <= _MOST_PARTS:
        raise ValueError(f"this has {len(parts)} triggers. Give 1 to {_MOST_PARTS}.")
    return parts


class CombinedTrigger(RuleModel):
    trigger: Annotated[Literal["all", "any"], choice("a trigger", "all", "any")]
    of: Annotated[tuple["Part", ...], AfterValidator(_some)]
    timezone: Zone = Field("", description="For the triggers and constraints that name none.")
    match: (
        Annotated[Literal["day", "hour", "any"], choice("a span", "day", "hour", "any")] | None
    ) = Field(
        None,
        description='For "all": join only events that are for the same day or hour. The default '
        'is "day" if every member goes back to a schedule that fires at most daily.',
    )

    def contradictions(self) -> list[InitErrorDetails]:
        whole, text = self.build(ProgramScope()), ""
        matches = written_matches(whole)
        outer = {part.match for part in self.of if isinstance(part, CombinedTrigger)}
        if self.match and self.trigger == "any":
            text = 'only an "all" trigger joins events. Remove this.'
        elif self.match and all(isinstance(leaf, Timetable) for leaf in joined(whole)):
            text = "this joins events, and the trigger waits for none. Remove it."
        elif len(matches) > 1 or (self.trigger == "all" and not self.match and any(outer)):
            text = 'one "match" holds for the whole trigger. Write it on the outermost "all" alone.'
        return super().contradictions() + [fault(("match",), text)] * bool(text)

    def build(self, scope: ProgramScope, zone_name: str = "") -> Combination:
        parts = tuple(part.build(scope, self.timezone or zone_name) for part in self.of)
        return Combination(self.trigger == "all", parts, self.match or "")


_Kinds = (
    CronTrigger
    | EveryTrigger
    | OnceTrigger
    | CalendarTrigger
    | PartitionsTrigger
    | StatusTrigger
    | CombinedTrigger
)
_PARTS = named(_Kinds, "trigger")
Part = Annotated[
    _Kinds,
    # Not `ChosenBy`, whose JSON Schema cannot hold itself.
    BeforeValidator(lambda data: choose(data, "trigger", "a trigger that can be combined", _PARTS)),
]
