"""The keys of a rule that say how bodies are read, and which rows they become."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, get_args

from pydantic import AfterValidator, Field, WithJsonSchema

from ruleweir.language.fields import OneOrMore, RulePath, choice
from ruleweir.language.rule_model import RuleModel, fault
from ruleweir.records.framing import Framing
from ruleweir.records.partitioning.spec import Parts
from ruleweir.records.schema.columns import METADATA
from ruleweir.records.schema.declared import read_declaration

if TYPE_CHECKING:
    from google.protobuf.descriptor import Descriptor

MessageFormat = Literal["JSON", "JSONL", "protobuf", "JSON/protobuf"]
NewFields = Literal["add", "rescue", "reject"]
Metadata = Literal["routingKey", "messageId", "headers", "arrivedAt"]

FORMAT_FIELDS = ("message_format", "proto_file", "proto_message", "proto_path")
"""These describe the bodies together, so one place gives all of them."""


class FormatSettings(RuleModel):
    """The format of the bodies, and the declared types of their fields."""

    verbatim: ClassVar = frozenset({"schema", "partitionBy"})

    message_format: Annotated[
        MessageFormat, choice("a message format", *get_args(MessageFormat))
    ] = "JSON"
    proto_file: RulePath | None = Field(None, description="A .proto file or a descriptor set.")
    proto_message: str = Field(
        "", description="The name of the protobuf message, if the file defines several."
    )
    proto_path: Annotated[tuple[RulePath, ...], OneOrMore] = Field(
        (), description="More directories in which to look for imports."
    )
    framing: Annotated[Framing, choice("a framing", *get_args(Framing))] = Field(
        "none",
        description="What comes before each protobuf message: nothing, its length, or a Confluent"
        " header.",
    )
    declared: Annotated[
        Any, AfterValidator(read_declaration), WithJsonSchema({"type": "object"})
    ] = Field(
        None,
        alias="schema",
        description="An object of fields and their types. Other fields' types are inferred.",
    )

    @property
    def names_format(self) -> bool:
        return not self.model_fields_set.isdisjoint(FORMAT_FIELDS)

    def descriptor(self) -> "Descriptor | None":
        if self.proto_file is None:
            return None
        from ruleweir.records.protobuf.descriptors import load_descriptor

        return load_descriptor(self.proto_file, self.proto_message, self.proto_path)

    def contradictions(self) -> list[Any]:
        return [*super().contradictions(), *self._protobuf_faults()]

    def _protobuf_faults(self) -> list[Any]:
        if self.message_format == "protobuf" and not self.proto_file:
            return [fault(("protoFile",), "protobuf cannot be read without this. Add it.")]
        if self.proto_file and "protobuf" not in self.message_format:
            return [fault(("protoFile",), 'set "messageFormat" to "protobuf", or remove this.')]
        try:
            self.descriptor()
        except ValueError as error:
            return [fault(("protoFile",), str(error))]
        return []


class RowSettings(FormatSettings):
    """The format, and the columns and partitions of the rows that are made from it."""

    new_fields: Annotated[NewFields, choice("a mode for new fields", *get_args(NewFields))] = Field(
        "add", description="What becomes of a field that has no column."
    )
    metadata: Annotated[
        tuple[Annotated[Metadata, choice("a kind of metadata", *METADATA)], ...], OneOrMore
    ] = Field((), description="Facts about each message to add as columns.")
    partition_by: Parts = Field(
        (),
        description='What divides the rows into directories: field names, and {"time": FIELD, '
        '"unit": "hour"}.',
    )

    def contradictions(self) -> list[Any]:
        faults = super().contradictions()
        names = [name.lower() for part in self.partition_by for name in part.names]
        if len(set(names)) < len(names) or sum(bool(part.unit) for part in self.partition_by) > 1:
            faults.append(fault(("partitionBy",), "give each name, and a time, only once."))
        return faults
