"""The stored schema of a directory, in the form that the decoder asks for."""

from dataclasses import dataclass

from ruleweir.action import SharedState
from ruleweir.records.json.layout import Layout
from ruleweir.records.schema.columns import Column
from ruleweir_actions.parquet.dataset import StoredSchema


@dataclass
class DirectorySchema:
    schema: StoredSchema
    state: SharedState

    def holding(self, declarations: list[Column]) -> Layout:
        return self.schema.holding(self.state, declarations)

    def adopt(self, grown: Layout) -> Layout:
        return grown if self.schema.save(self.state, grown) else self.schema.load(self.state)
