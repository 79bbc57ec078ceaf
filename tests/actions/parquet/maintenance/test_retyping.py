"""`repair` gives a dataset the types that its rule declares, and loses no value."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ruleweir.action import NeedsAttention
from tests.support.datasets import Writer, types_of
from tests.support.rules import query


def written(build, out, *values, **parameters):
    writer = Writer(build(out, **parameters))
    for n, value in enumerate(values):
        writer.send({"n": n, "v": value})
    return writer


def declaring(build, out, earlier, kind):
    return Writer(build(out, schema={"v": kind}), earlier.state)


def stored(out):
    rows = [
        row for path in sorted(out.glob("*.parquet")) for row in pq.read_table(path).to_pylist()
    ]
    return [(row.get("v"), json.loads(row["_rescued"] or "null")) for row in rows]


@pytest.mark.parametrize(
    ("sent", "kind", "expected"),
    [
        (["N/A", 1.5, "2"], "double", [(None, {"/v": "N/A"}), (1.5, None), (2.0, None)]),
        ([1.0, 2.5], "long", [(1, None), (None, {"/v": 2.5})]),
        ([2**60, 0.5], "double", [(None, {"/v": 2**60}), (0.5, None)]),
        ([0, "DE"], "string", [("0", None), ("DE", None)]),
        ([0.1, 0.125], "decimal(5,2)", [(Decimal("0.1"), None), (None, {"/v": 0.125})]),
        ([20270103], "timestamp('%Y%m%d')", [(datetime(2027, 1, 3, tzinfo=UTC), None)]),
        ([{"a": 1}, {"a": "x"}, "y"], "string", [(None, {"/v": {"a": a}}) for a in (1, "x")]),
        (
            [{"a": 1}, {"b": 2, "A": 3}],
            "map<string,long>",
            [([("a", 1)], None), ([("b", 2), ("A", 3)], None)],
        ),
        (
            [[{"a": "x", "b": 1}], [{"a": 5, "b": "y"}]],
            [{"a": "long"}],
            [([{"a": None, "b": 1}], {"/v/0/a": "x"}), ([{"a": 5, "b": None}], {"/v/0/b": "y"})],
        ),
    ],
)
def test_values_move_between_the_column_and_rescued(build, out, sent, kind, expected):
    writer = declaring(build, out, written(build, out, *sent), kind)
    writer.repair()
    assert stored(out)[: len(expected)] == expected
    assert len(set(types_of(out, "v"))) == 1
    assert writer.repair() == "nothing to rewrite"


def test_a_declared_type_waits_for_repair_with_a_notice(build, out):
    writer = declaring(build, out, written(build, out, ""), "double")
    writer.send({"v": 1.5})
    writer.maintain()
    assert types_of(out, "v") == ["string"] * 2
    assert "ruleweir repair" in writer.notices.texts["type-waits", "My/rule"]
    assert writer.repair() == "rewrote 2 files"
    writer.send({"v": 2})
    assert (query(out, "sum(v)"), writer.notices.texts) == ([(3.5,)], {})


def test_a_format_that_is_declared_later_reaches_earlier_rows(build, out):
    earlier = written(build, out, "03/01/2027", schema={"v": "date"})
    declaring(build, out, earlier, "date('%d/%m/%Y')").repair()
    assert query(out, "v::text, _rescued") == [("2027-01-03", None)]


class Killed(BaseException):
    pass


@pytest.mark.parametrize("step", range(4))
@pytest.mark.parametrize("call", ["set_attributes", "replace", "delete"])
def test_the_engine_finishes_a_repair_that_died(build, out, monkeypatch, call, step):
    writer = declaring(build, out, written(build, out, "", 1, 2, 3), "long")
    real, calls = getattr(writer.action.files, call), iter(range(99))

    def dying(*arguments):
        if next(calls) == step:
            raise Killed
        return real(*arguments)

    monkeypatch.setattr(writer.action.files, call, dying)
    with pytest.raises(Killed):
        writer.repair()
    restarted = declaring(build, out, writer, "long")
    restarted.send({"n": 4, "v": 4})
    restarted.maintain()
    assert stored(out) == [(None, {"/v": ""}), *((n, None) for n in range(1, 5))]
    assert len(list(out.iterdir())) == 5


@pytest.mark.parametrize(
    ("sent", "kind", "right"),
    [([1.0, 2.75, 3.75], "long", {1, 2.75, 3.75, None}), ([1, 2], "decimal(5,2)", {1, 2})],
)
def test_a_reader_that_takes_the_first_files_type_rounds_nothing(build, out, sent, kind, right):
    writer, seen = declaring(build, out, written(build, out, *sent), kind), set()
    writer.repair(lambda *_: seen.update(duckdb.sql(f"SELECT v FROM '{out}/*.parquet'").fetchall()))
    assert (1,) in seen
    assert {value for (value,) in seen} <= right


def test_another_writers_column_is_not_retyped(build, out):
    earlier = written(build, out, "1")
    pq.write_table(pa.table({"v": ["2"]}), out / "theirs.parquet")
    with pytest.raises(NeedsAttention, match=r"theirs\.parquet"):
        declaring(build, out, earlier, "long").repair()
    assert types_of(out, "v") == ["string"] * 2


def test_a_column_that_was_pinned_for_no_reason_widens(build, out):
    writer = Writer(build(out))
    writer.send({"v": 1, "id": 2**60})
    key = f"schema:{writer.action.location.identity}"
    version, schema = writer.state.load(key)
    schema["root"]["fields"]["v"]["pinned"] = True
    writer.state.save(key, version, schema)
    writer = Writer(build(out), writer.state)
    writer.send({"v": 9.99, "id": 0.5})
    assert stored(out)[1] == (None, {"/v": 9.99, "/id": 0.5})
    writer.repair()
    assert stored(out) == [(1, None), (9.99, {"/id": 0.5})]


def test_duckdb_reads_a_struct_that_gained_a_struct_after_repair(build, out):
    writer = Writer(build(out))
    writer.send({"id": 1, "box": {"w": 1}}, {"id": 2})
    writer.send({"id": 3, "box": {"w": 1, "lid": {"h": 2}}})
    assert writer.repair() == "rewrote 1 file"
    boxes = [{"w": 1, "lid": None}, None, {"w": 1, "lid": {"h": 2}}]
    assert [box for (box,) in query(out, "box")] == boxes


def test_repair_gives_earlier_files_the_rules_kind_of_timestamp(build, out):
    earlier = written(build, out, "2027-01-03", schema={"v": "timestamp"})
    writer = Writer(build(out, timestamps="int96"), earlier.state)
    assert [writer.repair(), writer.repair()] == ["rewrote 1 file", "nothing to rewrite"]
    assert pq.read_metadata(*out.iterdir()).schema.column(0).physical_type == "INT96"
