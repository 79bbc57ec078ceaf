"""Decoding a batch under the stored schema of its directory."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from ruleweir.action import Batch, SharedState
from ruleweir.records.decoder import Decoder, Decoding, SchemaGrew
from ruleweir.records.json.layout import Layout
from ruleweir.records.schema.columns import Column
from ruleweir_actions.parquet.dataset import StoredSchema

__all__ = ["Pass", "SchemaGrew"]


@dataclass
class DirectorySchema:
    """A directory's schema as the decoder's `SchemaStore`."""

    schema: StoredSchema
    state: SharedState

    def holding(self, declarations: list[Column]) -> Layout:
        return self.schema.holding(self.state, declarations)

    def adopt(self, grown: Layout) -> Layout:
        return grown if self.schema.save(self.state, grown) else self.schema.load(self.state)


class Pass(Decoding):
    def __init__(self, decoder: Decoder, schema: StoredSchema, state: SharedState) -> None:
        super().__init__(decoder, DirectorySchema(schema, state))

    def tables(self, batch: Batch, *, timed: bool = False) -> Iterator[tuple[pa.Table, list[int]]]:
        for rows in self.rows(batch.chunks()):
            yield rows.table, rows.arrived_ms() if timed else []
