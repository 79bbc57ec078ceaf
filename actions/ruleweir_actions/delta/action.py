"""`DeltaAction`. deltalake is imported only once one is built, so that checking a rule is quick."""

from ruleweir_actions.delta.settings import DeltaSettings
from ruleweir_actions.tables.action import TableAction
from ruleweir_actions.tables.format import TableFormat


class DeltaAction(TableAction[DeltaSettings]):
    Settings = DeltaSettings

    def open_table(self) -> TableFormat:
        from ruleweir_actions.delta.table import DeltaFormat

        return DeltaFormat(self.settings)
