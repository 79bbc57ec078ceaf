"""The parameters of `IcebergAction`."""

import re
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field

from ruleweir.action import example
from ruleweir.language.rule_model import fault, shown, suggest
from ruleweir_actions.servers import missing_extra
from ruleweir_actions.storage.settings import checked_url
from ruleweir_actions.tables.settings import TableSettings

_CATALOGS = ("rest", "hive", "glue", "sql")


def _as_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, int | float) else value


class IcebergSettings(TableSettings):
    """Write each batch to an Iceberg table, exactly once."""

    model_config = example(
        {"table": "shop.orders", "catalog": {"type": "rest", "uri": "http://localhost:8181"}}
    )

    verbatim: ClassVar = TableSettings.verbatim | {"table"}

    url: Annotated[str, AfterValidator(checked_url)] = Field(
        "",
        alias="hdfsURL",
        description="The table's directory. With a catalog, it is where a new table goes.",
    )
    table: str = Field("", description="The table's name in the catalog, as namespace.name.")
    catalog: dict[str, Annotated[str, BeforeValidator(_as_text)]] = Field(
        {},
        description="The catalog, as an object of pyiceberg's properties. Its `type` is rest, "
        "hive, glue or sql.",
    )

    def contradictions(self) -> list[Any]:
        faults = [*missing_extra("pyiceberg", "iceberg"), *super().contradictions()]
        if self.catalog:
            return faults + self._catalog_faults()
        if self.table:
            faults.append(fault(("table",), 'a name needs a "catalog". Add one, or remove this.'))
        elif not self.url:
            faults.append(fault((), 'give the table\'s "url", or a "catalog" and a "table".'))
        return faults

    def _catalog_faults(self) -> list[Any]:
        faults, kind = [], self.catalog.get("type", "").lower()
        if kind not in _CATALOGS:
            text = f"{shown(kind)} is not a type of catalog. {suggest(kind, _CATALOGS)}"
            faults.append(fault(("catalog", "type"), text))
        elif kind != "glue" and not self.catalog.get("uri"):
            faults.append(fault(("catalog", "uri"), f"a {kind} catalog needs this. Add it."))
        if not re.fullmatch(r"[^./]+(\.[^./]+)+", self.table):
            faults.append(fault(("table",), "write it as namespace.name, such as shop.orders."))
        faults += (
            fault(
                ("catalog", key),
                "Ruleweir reaches the files itself. Remove this, and use its own parameters, such "
                'as "s3Endpoint" or "hadoop_user_name".',
            )
            for key in self.catalog
            if key.startswith(("s3.", "hdfs.", "py-io-impl"))
        )
        return faults
