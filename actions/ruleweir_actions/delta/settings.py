"""The parameters of `DeltaAction`."""

from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from ruleweir.action import example
from ruleweir.language.fields import OneOrMore, choice
from ruleweir.language.rule_model import fault
from ruleweir_actions.servers import missing_extra
from ruleweir_actions.storage.location import Location
from ruleweir_actions.tables.settings import TableSettings
from ruleweir_actions.upserts import UpsertSettings

Mode = Literal["append", "replace", "upsert"]


class DeltaSettings(UpsertSettings, TableSettings):
    """Write each batch to a Delta Lake table, exactly once."""

    model_config = example(
        {"url": "out/customers", "mode": "upsert", "key": "id", "newerBy": "updated_at"}
    )

    mode: Annotated[Mode, choice("a mode", *get_args(Mode))] | None = Field(  # type: ignore[assignment]
        None,
        description="By default `replace` where a transform reads partitions, and otherwise "
        "`append`.",
    )
    key: Annotated[tuple[str, ...], OneOrMore] = Field(
        (), description="With `upsert`, the columns that identify a row."
    )

    def contradictions(self) -> list[Any]:
        faults = [*missing_extra("deltalake", "delta"), *super().contradictions()]
        if Location.parse(self.url).scheme.endswith("webhdfs"):
            faults.append(fault(("hdfsURL",), "Delta cannot commit over WebHDFS. Use hdfs://."))
        given = {"key": self.key, "newerBy": self.newer_by, "deleteWhen": self.delete_when}
        if self.mode != "upsert":
            text = 'this is for upserts. Add "mode": "upsert", or remove this.'
            faults += [fault((name,), text) for name, value in given.items() if value]
        elif not self.key:
            faults.append(
                fault(("key",), "an upsert needs the columns that identify a row. Add it.")
            )
        return faults
