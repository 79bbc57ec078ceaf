"""The parameters that the actions for all table formats take."""

from typing import Any

from pydantic import Field

from ruleweir.language.fields import PositiveDuration
from ruleweir.language.rule_model import fault
from ruleweir_actions.parquet.settings import ParquetSettings


class TableSettings(ParquetSettings):
    keep_history: PositiveDuration = Field(
        7 * 86_400_000,
        description="How long old snapshots and their files stay, in a table that Ruleweir made.",
    )

    def contradictions(self) -> list[Any]:
        faults = super().contradictions()
        if "file_name" in self.model_fields_set:
            faults.append(fault(("fileName",), "a table names its own files. Remove this."))
        if self.timestamps == "int96":
            faults.append(fault(("timestamps",), "a table holds times as int64. Remove this."))
        return faults
