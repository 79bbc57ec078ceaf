"""`DeltaAction`. deltalake is imported only once one is built, so that checking a rule is quick."""

from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from ruleweir.action import Context, Result
from ruleweir_actions.delta.settings import DeltaSettings
from ruleweir_actions.storage.checking import try_writing
from ruleweir_actions.tables.action import TableAction, counted_rows

if TYPE_CHECKING:
    from ruleweir_actions.delta.table import DeltaFormat
    from ruleweir_actions.tables.writing import BatchWriter


class DeltaAction(TableAction[DeltaSettings]):
    Settings = DeltaSettings
    table: "DeltaFormat"

    def __init__(self, settings: DeltaSettings) -> None:
        from ruleweir_actions.delta.upserting import Upserter

        super().__init__(settings)
        self._upserter = Upserter(settings, self.table, self.committer)

    def open_table(self) -> "DeltaFormat":
        from ruleweir_actions.delta.table import DeltaFormat

        return DeltaFormat(self.settings)

    def open_writer(self) -> "BatchWriter":
        from ruleweir_actions.delta.changes import ChangeWriter

        if self.settings.mode == "upsert":
            return ChangeWriter(self.settings, self.table)
        return super().open_writer()

    def check(self, context: Context) -> str:
        writable = try_writing(self.table.storage, self.table.location, context)
        return f"{writable}, and {super().check(context)}"

    def commit(self, context: Context, data: Any) -> Result:
        plan = self.plan_of(data)
        if self.settings.mode != "upsert" or not plan.files:
            return super().commit(context, plan)
        changed = self._upserter.commit(context, plan)
        self.tickets.settle(plan.ticket)
        text = f"merged {counted_rows(plan.files)} into {self.table.url()}"
        # A change that deletes often has no partition, and no row lands there.
        plan = replace(plan, notes=plan.notes | {"unplaced": {}})
        return self.announced(context, plan, text, changed)
