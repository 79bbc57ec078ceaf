"""The parameters of `DeltaAction`."""

from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from ruleweir.language.fields import Jmespath, OneOrMore, PositiveDuration, choice
from ruleweir.language.rule_model import fault
from ruleweir_actions.servers import missing_extra
from ruleweir_actions.storage.location import Location
from ruleweir_actions.tables.settings import TableSettings

Mode = Literal["append", "replace", "upsert"]


class DeltaSettings(TableSettings):
    """Write each batch to a Delta Lake table, exactly once."""

    mode: Annotated[Mode, choice("a mode", *get_args(Mode))] | None = Field(  # type: ignore[assignment]
        None, description="Default: replace where a transform reads partitions, and else append."
    )
    key: Annotated[tuple[str, ...], OneOrMore] = Field(
        (), description="For upsert: the columns that identify a row."
    )
    newer_by: str = Field(
        "", description="For upsert: a column. A row never replaces one with a greater value there."
    )
    delete_when: Jmespath | None = Field(
        None, description="For upsert: a row that matches this condition deletes its key."
    )
    keep_deletes: PositiveDuration = Field(
        7 * 86_400_000, description="How long a row that is older than a delete is kept out."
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
