"""A transform's rows go into a column that must widen, or that another batch has widened."""

from contextlib import closing
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ruleweir.action import NeedsAttention
from ruleweir.records.row_chunk import RowChunk
from ruleweir.testing import Bodies, MemoryState, make_context
from ruleweir_actions.delta.action import DeltaAction
from ruleweir_actions.iceberg.action import IcebergAction
from ruleweir_actions.parquet.action import ParquetAction

SHAPES = {
    "list": (pa.list_, lambda value: [value]),
    "struct": (lambda kind: pa.struct({"a": kind}), lambda value: {"a": value}),
    "map": (lambda kind: pa.map_(pa.string(), kind), lambda value: [("a", value)]),
}


class TypedRows(Bodies):
    def __init__(self, values):
        super().__init__([b"{}"] * len(values))
        self.table = pa.table({"v": values})

    def chunks(self):
        (plain,) = super().chunks()
        yield RowChunk(self.table, plain.numbers, plain.envelopes, plain.arrived_ms)


@pytest.mark.parametrize("writer", [ParquetAction, DeltaAction, IcebergAction])
@pytest.mark.parametrize(("outer", "inner"), [("map", "list"), ("list", "map"), ("struct", "map")])
def test_whole_numbers_widen_at_any_depth(tmp_path, writer, outer, inner):
    (outer_type, in_outer), (inner_type, in_inner) = SHAPES[outer], SHAPES[inner]
    state, expected = MemoryState(), []
    with closing(writer(writer.Settings.model_validate({"url": str(tmp_path)}))) as action:
        for at, number in enumerate([1, 1.5, 2]):
            values = [in_outer(in_inner(number)), None]
            typed = pa.array(values, outer_type(inner_type(pa.scalar(number).type)))
            context = make_context(state=state, idempotency_key=str(at))
            assert not action.run(context, TypedRows(typed)).rescued
            expected += values
        action.repair(context, lambda *_: None)
        columns = {one.name: one.type for one in action.columns(context)}
        if writer is ParquetAction:
            found = pq.read_table(tmp_path)["v"].to_pylist()
        else:
            found = [row["v"] for row in action.peek(context, 9)]
    assert "double" in str(columns)
    assert [one for one in found if one not in expected] == []
    assert len(found) == len(expected)


def test_a_column_that_cannot_widen_says_how_to_settle_its_type(tmp_path):
    state = MemoryState()
    settings = ParquetAction.Settings.model_validate({"url": str(tmp_path)})
    with closing(ParquetAction(settings)) as action:
        action.run(make_context(state=state), TypedRows(pa.array([Decimal("12.0")])))
        with pytest.raises(NeedsAttention, match=r"cannot become double.*cast the column"):
            action.run(make_context(state=state), TypedRows(pa.array([11.988])))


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
