"""A whole rule."""

import re
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field, WithJsonSchema
from pydantic_core import InitErrorDetails

from ruleweir.core.schedule_plan import SchedulePlan
from ruleweir.core.timetables.timetable import Timetable
from ruleweir.core.triggers import Partitions, leaves
from ruleweir.language.expressions import Expression, path_expression
from ruleweir.language.fields import Count, Jmespath, OneOrMore, Word, choice
from ruleweir.language.rule_model import fault
from ruleweir.language.secrets import seal
from ruleweir.model import ProgramScope, StoredRule, Subject, rule_key, to_millis
from ruleweir.records.messages import RecordReader
from ruleweir.records.settings import FormatSettings
from ruleweir.records.transform.spec import TransformKey, TransformSpec
from ruleweir.rules.actions import ActionSpec
from ruleweir.rules.formats import format_faults, rule_format, share_format
from ruleweir.rules.input import Input, Routing
from ruleweir.rules.keys import Dedupe
from ruleweir.rules.schedules import AbsenceSchedule, Schedule, Triggered
from ruleweir.rules.transforms import mode_faults, transform_faults
from ruleweir.rules.windows import Immediate, Periodic

_LONGEST_NAME = 200
_STATUSES = ("Running", "Stopped", "Paused", "Created")


def _usable_name(name: str) -> str:
    name = re.sub(r"[ \xa0\u2000-\u200a\u202f\u3000]+", " ", name).strip()
    if len(rule_key(name).encode()) > _LONGEST_NAME:
        raise ValueError(f"this is longer than {_LONGEST_NAME} bytes. Shorten it.")
    if any(ord(letter) < 32 or 127 <= ord(letter) < 160 for letter in name):
        raise ValueError("this holds a line break or another control character. Remove it.")
    return name


def _not_empty(actions: tuple[ActionSpec, ...]) -> tuple[ActionSpec, ...]:
    if not actions:
        raise ValueError("a rule needs at least one action. Add one.")
    return actions


class Rule(Routing):
    """When to run, and what."""

    verbatim: ClassVar = frozenset({"RuleName", "RuleDescription", "labels", *ProgramScope._fields})

    json_schema: str = Field("", alias="$schema", description="For editors. It has no effect.")
    name: Annotated[str, AfterValidator(_usable_name)] = Field(
        alias="RuleName", description="The rule's name: unique, ignoring case."
    )
    id: Word = Field("", alias="RuleId")
    description: str = Field("", alias="RuleDescription")
    labels: Annotated[object, WithJsonSchema({"type": ["object", "array"]})] = None
    owner: str = ""
    callback_reference: Word = ""
    namespace: str = ""
    application: str = ""
    version: Word = ""
    status: Annotated[
        Literal["Running", "Stopped", "Paused", "Created"],
        choice("a status", *_STATUSES, synonyms={"started": "Running"}),
        WithJsonSchema({"enum": [*_STATUSES, "Started"]}),
    ] = Field("Running", alias="Status")
    instances: Annotated[Count, Field(le=256)] = Field(
        1, alias="noOfInstance", description="How many batches may be in their actions at once."
    )
    input: Input | None = None
    when: Jmespath | None = Field(None, description="Only the messages that match are taken.")
    dedupe: Dedupe | None = Field(None, description="Drops records whose key was seen lately.")
    transform: TransformKey | None = Field(
        None,
        description="A query or a function whose rows the actions get in place of the records.",
    )
    schedule: Schedule = Field(default_factory=Immediate)
    actions: Annotated[tuple[ActionSpec, ...], OneOrMore, AfterValidator(_not_empty)] = Field(
        description="What each run does, in order."
    )
    failover: Annotated[tuple[ActionSpec, ...], OneOrMore] = Field(
        (), description="Actions to run when a run fails."
    )

    def model_post_init(self, context: Any) -> None:
        share_format(self.input, self.actions, is_transformed=self.transform is not None)

    @cached_property
    def message_format(self) -> FormatSettings | None:
        """How its own `when` and its keys read messages. None stands for JSON."""
        return rule_format(self.input, self.actions)

    def transforms(self) -> dict[str, TransformSpec]:
        """Return its own transform and those of its actions, by their places in its text."""
        found = {f"actions[{at}].transform": one.transform for at, one in enumerate(self.actions)}
        return {place: one for place, one in ({"transform": self.transform} | found).items() if one}

    def reader(self, spec: ActionSpec | None = None) -> RecordReader:
        """Return the reader of its messages, as they arrive or as one action gets them."""
        encoding = self.input.content_encoding if self.input else ""
        if spec is None:
            return RecordReader(self.message_format, encoding)
        return RecordReader(spec.message_format, encoding).passing(self.when)

    def contradictions(self) -> list[InitErrorDetails]:
        about_messages = {
            "when": self.when,
            "dedupe": self.dedupe,
            "Key": self.routing_key,
            "schedule": isinstance(self.schedule, AbsenceSchedule),
        }
        text = "this is about messages, and the rule has no input. Add one, or remove this."
        faults = [
            fault((key,), text) for key, given in about_messages.items() if given and not self.input
        ]
        text = "a failover action gets no messages. Remove this."
        faults += [
            fault(("failover", at, key), text)
            for at, spec in enumerate(self.failover)
            for key in ("when", "select", "transform", "throttle")
            if getattr(spec, key)
        ]
        ordered = self.routing_key or (self.input and self.input.routing_key)
        if self.input and self.input.shards > 1 and (ordered or about_messages["schedule"]):
            text = "order by key and absence need all messages in one place. Remove this."
            faults.append(fault(("input", "shards"), text))
        if self.dedupe and about_messages["schedule"]:
            text = "an absence gives its actions no messages, so none is a duplicate. Remove this."
            faults.append(fault(("dedupe",), text))
        faults += format_faults(self.input, self.actions)
        faults += transform_faults(self.transform, self.actions, self.input, self.message_format)
        if self.input or not self.transforms():
            faults += mode_faults(self.actions)
        return [*super().contradictions(), *faults, *self._schedule_faults()]

    @cached_property
    def order_key(self) -> Expression | None:
        path = self.routing_key or (self.input.routing_key if self.input else "")
        if not path:
            return None
        # A dot may be part of a field's name. If no field has that name, it separates names.
        dotted = path.replace(".", ":")
        readings = dict.fromkeys((path, dotted, dotted.removeprefix("body:")))
        return Expression(" || ".join(path_expression(one, ":").text for one in readings))

    def _schedule_faults(self) -> list[InitErrorDetails]:
        if not isinstance(self.schedule, Triggered):
            text = "this rule has nothing to make it run. Add an input, or a time or event trigger."
            return [] if self.input else [fault(("input",), text)]
        if self.input:
            odd = ["batchSize"] * bool(self.schedule.batch_size)
            text = "this would hand the same messages to the actions for each batch. Remove it."
        else:
            odd = ["maxWait"] * bool(self.schedule.max_wait) + ["maxBytes"] * bool(
                self.schedule.max_bytes
            )
            text = "this closes a window, and the rule has no input. Remove it."
        return [fault(("schedule", key), text) for key in odd]

    @cached_property
    def scope(self) -> ProgramScope:
        return ProgramScope(self.namespace, self.application, self.version)

    @cached_property
    def plan(self) -> SchedulePlan | None:
        if not isinstance(self.schedule, Triggered):
            return None
        plan = self.schedule.plan(self.name_key, self.scope, has_input=self.input is not None)
        if self.input or not self.transforms():
            return plan
        reads = any(isinstance(leaf, Partitions) for leaf in leaves(plan.trigger))
        return replace(plan, reads_partitions=reads)

    @cached_property
    def about(self) -> dict[str, Any]:
        """What is passed on with its events."""
        fields = {"ruleId": self.id, "description": self.description, "labels": self.labels}
        fields |= {"owner": self.owner, "callbackReference": self.callback_reference}
        return {key: seal(value) for key, value in fields.items() if value}

    def hears(self) -> tuple[Subject, ...]:
        parts = leaves(self.plan.trigger) if self.plan else []
        return tuple(leaf.subject for leaf in parts if not isinstance(leaf, Timetable))

    def says(self) -> tuple[Subject, ...]:
        datasets = (
            Subject("partition", rule_key(dataset), self.namespace)
            for spec in self.actions
            for dataset in spec.datasets(self.name)
        )
        return (Subject("status", self.name_key, *self.scope), *datasets)

    @property
    def name_key(self) -> str:
        return rule_key(self.name)

    @cached_property
    def key(self) -> str:
        """Its identity in the store. For a rule that was never renamed, that is its name."""
        return self.name_key

    @cached_property
    def former_names(self) -> tuple[str, ...]:
        return ()

    def as_stored(self, stored: StoredRule) -> "Rule":
        """Return this rule with the key and names that the store has for it."""
        if (stored.key, stored.name, stored.former_names) == (self.key, self.name, ()):
            return self
        # A copy, since one object serves every reader of the same text.
        rule = self.model_copy(update={"name": stored.name})
        vars(rule).pop("plan", None)
        vars(rule).update(key=stored.key, former_names=stored.former_names)
        return rule

    @property
    def has_one_reader(self) -> bool:
        """Whether its messages must all come to one place, which is the holder of its lease."""
        streamed = self.input is not None and self.input.type == "Stream"
        return streamed or bool(self.order_key) or isinstance(self.schedule, AbsenceSchedule)

    @property
    def starts_at(self) -> int:
        """The time until which messages wait in the queue."""
        starttime = self.schedule.starttime if isinstance(self.schedule, Periodic) else None
        return to_millis(starttime) if starttime else 0
