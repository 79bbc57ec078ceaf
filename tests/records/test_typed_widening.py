"""A transform's rows go into a column that another batch widens meanwhile."""

import pyarrow as pa
import pyarrow.parquet as pq

from ruleweir.records.row_chunk import RowChunk
from ruleweir.testing import Bodies, MemoryState, make_context
from ruleweir_actions.parquet.action import ParquetAction


def test_whole_numbers_follow_a_column_that_became_a_double_after_their_batch_began(tmp_path):
    action = ParquetAction(ParquetAction.Settings.model_validate({"url": str(tmp_path)}))
    state, overtaking = MemoryState(), [1.5]

    class Rows(Bodies):
        def __init__(self, value):
            super().__init__([b"{}"])
            self.value = value

        def chunks(self):
            if overtaking:
                action.run(make_context(state=state), Rows(overtaking.pop()))
            (plain,) = super().chunks()
            yield RowChunk(pa.table({"v": [self.value]}), [0], plain.envelopes, plain.arrived_ms)

    action.run(make_context(state=state), Rows(1))
    action.close()
    assert sorted(pq.read_table(tmp_path)["v"].to_pylist()) == [1.0, 1.5]
