"""The parameters of `ParquetAction`."""

from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import Field

from ruleweir.action import example
from ruleweir.language.fields import Duration, Whole, choice
from ruleweir.language.rule_model import fault
from ruleweir.records.settings import RowSettings
from ruleweir_actions.storage.settings import FileSettings

Codec = Literal["GZIP", "SNAPPY", "ZSTD", "LZ4", "BROTLI", "UNCOMPRESSED"]
Timestamps = Literal["int64", "int96"]
Mode = Literal["append", "replace"]
_LEVELS = {"GZIP": (1, 9), "ZSTD": (1, 22), "LZ4": (1, 12), "BROTLI": (0, 11)}


class CodecSettings(FileSettings):
    """Where Parquet files go, and how they are compressed."""

    compression_codec: Annotated[
        Codec, choice("a codec", *get_args(Codec), synonyms={"none": "UNCOMPRESSED"})
    ] = "GZIP"
    compression_level: Whole | None = Field(
        None,
        description="A higher level makes smaller files, more slowly. For GZIP the default is 1.",
    )

    def contradictions(self) -> list[Any]:
        faults = super().contradictions()
        codec, level = self.compression_codec, self.compression_level
        low, high = _LEVELS.get(codec, (0, 0))
        if level is not None and codec not in _LEVELS:
            faults.append(fault(("compressionLevel",), f"{codec} has no levels. Remove this."))
        elif level is not None and not low <= level <= high:
            text = f"{codec} has no level {level}. Use {low} to {high}."
            faults.append(fault(("compressionLevel",), text))
        return faults


class ParquetSettings(RowSettings, CodecSettings):
    """Write each batch as one Parquet file, or one for each partition."""

    model_config = example(
        {
            "url": "hdfs://localhost:8020/data/orders",
            "hadoop_user_name": "ingest",
            "schema": {"at": "timestamp", "total": "decimal(12,2)"},
            "partitionBy": [{"time": "at", "unit": "day"}],
        }
    )

    verbatim: ClassVar = RowSettings.verbatim | FileSettings.verbatim

    mode: Annotated[Mode, choice("a mode", *get_args(Mode))] | None = Field(
        None,
        description="By default `replace` where a transform reads partitions, and otherwise "
        "`append`.",
    )
    lateness: Duration = Field(
        600_000, description="How long a time partition waits for late rows before it is complete."
    )
    timestamps: Annotated[Timestamps, choice("a type for timestamps", *get_args(Timestamps))] = (
        Field(
            "int64",
            description="The type of times in the files. Hive before version 4 needs int96, which "
            "a table refuses.",
        )
    )
