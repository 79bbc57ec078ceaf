"""Where a rule's messages come from."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, WithJsonSchema
from pydantic_core import InitErrorDetails

from ruleweir.language.fields import AmqpName, Count, Instant, OneOrMore, choice
from ruleweir.language.rule_model import RuleModel, fault, fold, shown
from ruleweir.model import Binding, Topology
from ruleweir.records.encodings import checked_encoding
from ruleweir.records.settings import FormatSettings

_KEYS = WithJsonSchema({"type": ["string", "array"], "items": {"type": "string"}})
_LONGEST_HEADER = 128


def _start(written: object) -> object:
    if (word := fold(str(written))) in ("first", "last"):
        return word
    instant: datetime = TypeAdapter(Instant).validate_python(written)
    return instant if instant.timestamp() > 0 else "first"  # AMQP has no earlier time.


def _cannot_match(name: str, value: object) -> str | None:
    if name == "x-match":
        return 'this is not a header. Write "match" beside "headers".'
    if len(name.encode()) > _LONGEST_HEADER:
        return f"this name is over {_LONGEST_HEADER} bytes. Shorten it."
    # A fraction is bound as a single-precision float, which a sender's double would not equal.
    if isinstance(value, dict | list | float) or (isinstance(value, int) and abs(value) >= 2**63):
        return f"{shown(value)} cannot be matched. Use text, a whole number, true or false."
    return None


class Routing(RuleModel):
    """These may stand in a rule or in its input."""

    routing_logic: Annotated[
        Literal["RoundRobin", "ConsistentHashing"],
        choice("a routing logic", "RoundRobin", "ConsistentHashing"),
    ] = Field(
        "RoundRobin", alias="RoutingLogic", description="ConsistentHashing keeps each key in order."
    )
    routing_key: str = Field("", alias="Key", description="A path into the message, with colons.")

    def contradictions(self) -> list[InitErrorDetails]:
        if (self.routing_logic == "ConsistentHashing") == bool(self.routing_key):
            return super().contradictions()
        return [
            *super().contradictions(),
            fault(("Key",), 'give this together with "RoutingLogic": "ConsistentHashing".'),
        ]


class Input(Routing, FormatSettings):
    """A queue, the bindings that fill it, and the format of its messages."""

    type: Annotated[
        Literal["Direct", "Topic", "Fanout", "Headers", "MQ", "Stream"],
        choice("an input type", "Direct", "Topic", "Fanout", "Headers", "MQ", "Stream"),
    ] = Field(description="The kind of exchange to bind to, or MQ or Stream to read one as it is.")
    exchange: AmqpName = Field("", description="The exchange to bind to.")
    topic: Annotated[tuple[AmqpName, ...], OneOrMore, _KEYS] = Field(
        (), description="The routing key to bind with, or a list of them."
    )
    headers: dict[str, object] = Field({}, description="For Headers: the values to match.")
    match: Annotated[Literal["all", "any"], choice("a way to match", "all", "any")] = Field(
        "all", description="For Headers: whether all of them must match, or any one."
    )
    queue: AmqpName = Field(
        "", alias="MQName", description="The queue. If blank, the rule gets one of its own."
    )
    queue_type: Annotated[
        Literal["quorum", "classic"], choice("a queue type", "quorum", "classic")
    ] = Field("quorum", description="The kind of queue to declare, if it does not exist.")
    content_encoding: Annotated[str, AfterValidator(checked_encoding)] = Field(
        "", description="The compression or character set of bodies that do not declare theirs."
    )

    start: Annotated[
        str | datetime, BeforeValidator(_start), WithJsonSchema({"type": "string"})
    ] = Field("first", description="For Stream, until it has an offset: first, last or a time.")

    shards: Annotated[Count, Field(le=64)] = Field(
        1, description="Share the messages over this many queues, each with its own window."
    )
    shard_by: Annotated[
        Literal["messageId", "routingKey"], choice("a thing to shard by", "messageId", "routingKey")
    ] = Field("messageId", description="What picks a message's shard.")

    def contradictions(self) -> list[InitErrorDetails]:
        needs = {
            "MQName": self.type in ("MQ", "Stream") and not self.queue,
            "exchange": self.type not in ("MQ", "Stream") and not self.exchange,
            "topic": self.type in ("Direct", "Topic") and not self.topic,
            "headers": self.type == "Headers" and not self.headers,
        }
        faults = super().contradictions() + [
            fault((key,), f"an input of type {self.type} needs this. Add it.")
            for key, missing in needs.items()
            if missing
        ]
        if self.headers and self.type != "Headers":
            faults.append(
                fault(("headers",), 'this needs "type": "Headers". Set it, or remove this.')
            )
        if "start" in self.model_fields_set and self.type != "Stream":
            faults.append(fault(("start",), 'this needs "type": "Stream". Set it, or remove this.'))
        if self.shards > 1 and (self.type in ("MQ", "Stream") or len(self.queue.encode()) > 240):
            text = "this needs an exchange to bind to, and an MQName under 240 bytes. Remove it."
            faults.append(fault(("shards",), text))
        for name, value in self.headers.items():
            if reason := _cannot_match(name, value):
                faults.append(fault(("headers", name), reason))
        return faults

    def topology(self, rule_key: str, shard: int = 0, *, in_order: bool = False) -> Topology:
        """The first shard makes the bindings of all. One that is no longer wanted has none."""
        queue = self.queue or f"ruleweir.{rule_key}"
        if shard:
            return Topology(f"{queue}.{shard}", self.queue_type)
        match self.type:
            case "MQ":
                return Topology(queue, self.queue_type, in_order=in_order)
            case "Stream":
                keys = (self.topic or ("#",)) if self.exchange else ()
                return Topology(
                    queue,
                    "stream",
                    "topic",
                    tuple(Binding(queue, self.exchange, key) for key in keys),
                )
            case "Fanout":
                bindings = [Binding(queue, self.exchange)]
            case "Headers":
                # Unless it is told otherwise, the broker passes over such names.
                with_x = any(name.startswith("x-") for name in self.headers)
                arguments = {**self.headers, "x-match": self.match + "-with-x" * with_x}
                bindings = [Binding(queue, self.exchange, arguments=arguments)]
            case "Direct" | "Topic":
                bindings = [Binding(queue, self.exchange, key) for key in self.topic]
        if self.shards == 1:
            return Topology(queue, self.queue_type, self.type.lower(), tuple(bindings), in_order)
        ring, weight = f"{queue}.by-{self.shard_by}", "1"
        bindings = [
            Binding(queue, ring, weight, kind="hashed"),
            *(Binding(ring, one.exchange, one.key, one.arguments, "onward") for one in bindings),
            *(Binding(f"{queue}.{n}", ring, weight, kind="shard") for n in range(1, self.shards)),
        ]
        hashing = {"hash-property": "message_id"} if self.shard_by == "messageId" else {}
        return Topology(queue, self.queue_type, self.type.lower(), tuple(bindings), False, hashing)
