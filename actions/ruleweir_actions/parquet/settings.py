"""The parameters of `ParquetAction`."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, Field, WithJsonSchema

from ruleweir.action import Duration, OneOrMore, RulePath, Whole, choice, fault
from ruleweir.records.partitioning.spec import Parts
from ruleweir.records.schema.columns import METADATA
from ruleweir.records.schema.declared import read_declaration
from ruleweir_actions.files.settings import FileSettings

if TYPE_CHECKING:
    from google.protobuf.descriptor import Descriptor

_CODECS = ("GZIP", "SNAPPY", "ZSTD", "LZ4", "BROTLI", "UNCOMPRESSED")
_LEVELS = {"GZIP": (1, 9), "ZSTD": (1, 22), "LZ4": (1, 12), "BROTLI": (0, 11)}


class ParquetSettings(FileSettings):
    """Write each batch as one Parquet file."""

    compression_codec: Annotated[
        Literal["GZIP", "SNAPPY", "ZSTD", "LZ4", "BROTLI", "UNCOMPRESSED"],
        choice("a codec", *_CODECS, synonyms={"none": "UNCOMPRESSED"}),
    ] = "GZIP"
    compression_level: Whole | None = Field(
        None, description="Higher is smaller and slower. For GZIP the default is 1."
    )
    message_format: Annotated[
        Literal["JSON", "JSONL", "protobuf", "JSON/protobuf"],
        choice("a message format", "JSON", "JSONL", "protobuf", "JSON/protobuf"),
    ] = "JSON"
    proto_file: RulePath | None = Field(None, description="A .proto file or a descriptor set.")
    proto_message: str = Field("", description="The message's name, if the file has several.")
    proto_path: Annotated[tuple[RulePath, ...], OneOrMore] = Field(
        (), description="More directories in which to look for imports."
    )
    declared: Annotated[
        Any, AfterValidator(read_declaration), WithJsonSchema({"type": "object"})
    ] = Field(None, alias="schema", description="Types for some fields. The rest are inferred.")
    new_fields: Annotated[
        Literal["add", "rescue", "reject"],
        choice("a mode for new fields", "add", "rescue", "reject"),
    ] = Field("add", description="What becomes of a field that has no column.")
    metadata: Annotated[
        tuple[
            Annotated[
                Literal["routingKey", "messageId", "headers", "arrivedAt"],
                choice("a kind of metadata", *METADATA),
            ],
            ...,
        ],
        OneOrMore,
    ] = Field((), description="Columns for these facts about each message.")
    partition_by: Parts = Field((), description='Field names, and {"time": FIELD, "unit": "hour"}.')
    lateness: Duration = Field(
        600_000, description="How long a time partition waits for stragglers."
    )

    def descriptor(self) -> "Descriptor | None":
        if self.proto_file is None:
            return None
        from ruleweir.records.protobuf.descriptors import load_descriptor

        return load_descriptor(self.proto_file, self.proto_message, self.proto_path)

    def contradictions(self) -> list[Any]:
        faults = [*super().contradictions(), *self._level_faults(), *self._protobuf_faults()]
        names = [name.lower() for part in self.partition_by for name in part.names]
        if len(set(names)) < len(names) or sum(bool(part.unit) for part in self.partition_by) > 1:
            faults.append(fault(("partitionBy",), "give each name, and a time, only once."))
        return faults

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

    def _level_faults(self) -> list[Any]:
        codec, level = self.compression_codec, self.compression_level
        if level is None:
            return []
        if codec not in _LEVELS:
            return [fault(("compressionLevel",), f"{codec} has no levels. Remove this.")]
        low, high = _LEVELS[codec]
        text = f"{codec} has no level {level}. Use {low} to {high}."
        return [] if low <= level <= high else [fault(("compressionLevel",), text)]
