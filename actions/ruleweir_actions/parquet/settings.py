"""The parameters of `ParquetAction`."""

from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import Field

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
        None, description="Higher is smaller and slower. For GZIP the default is 1."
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
    """Write each batch as one Parquet file."""

    verbatim: ClassVar = RowSettings.verbatim | FileSettings.verbatim

    mode: Annotated[Mode, choice("a mode", *get_args(Mode))] | None = Field(
        None, description="Default: replace where a transform reads partitions, and else append."
    )
    lateness: Duration = Field(
        600_000, description="How long a time partition waits for stragglers."
    )
    timestamps: Annotated[Timestamps, choice("a type for timestamps", *get_args(Timestamps))] = (
        Field("int64", description="How files hold times. Hive before version 4 needs int96.")
    )
