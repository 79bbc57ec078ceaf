"""`IcebergAction`. pyiceberg is imported only once one is built, so checking a rule is quick."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ruleweir.action import Context
from ruleweir_actions.iceberg.settings import IcebergSettings
from ruleweir_actions.storage.checking import try_writing
from ruleweir_actions.tables.action import TableAction

if TYPE_CHECKING:
    from ruleweir_actions.iceberg.table import IcebergFormat


class IcebergAction(TableAction[IcebergSettings]):
    Settings = IcebergSettings
    table: "IcebergFormat"

    def open_table(self) -> "IcebergFormat":
        from ruleweir_actions.iceberg.table import IcebergFormat

        return IcebergFormat(self.settings)

    @classmethod
    def redirected(cls, parameters: dict[str, Any], directory: Path) -> dict[str, Any]:
        kept = (key for key in parameters if cls.Settings.field_of(key) not in ("catalog", "table"))
        return super().redirected({key: parameters[key] for key in kept}, directory)

    def check(self, context: Context) -> str:
        form, snapshot = super().check(context), self.table.load()
        if not (location := snapshot.location if snapshot else self.table.location):
            return f"the catalog answers, and {form}"
        return f"{try_writing(self.table.io.files_below(location), location, context)}, and {form}"
