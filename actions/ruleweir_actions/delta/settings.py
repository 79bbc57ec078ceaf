"""The parameters of `DeltaAction`."""

from typing import Any

from ruleweir.language.rule_model import fault
from ruleweir_actions.servers import missing_extra
from ruleweir_actions.storage.location import Location
from ruleweir_actions.tables.settings import TableSettings


class DeltaSettings(TableSettings):
    """Write each batch to a Delta Lake table, exactly once."""

    def contradictions(self) -> list[Any]:
        faults = [*missing_extra("deltalake", "delta"), *super().contradictions()]
        if Location.parse(self.url).scheme.endswith("webhdfs"):
            faults.append(fault(("hdfsURL",), "Delta cannot commit over WebHDFS. Use hdfs://."))
        return faults
