"""The statements for each query engine. DuckDB runs its own here, and Spark in `tests/spark`."""

import json
from datetime import datetime

import duckdb
import pyarrow.parquet as pq
import pytest

from tests.support.actions import Bodies, MemoryState, context

AWKWARD = {
    "http.status": 200,
    "full name": "x",
    "a,b; DROP\nTABLE": 1,
    "headers": {"content-type": "json", "length": 3},
    "only": [{"x-y": 1}],
    "byId": {"1": {"x-y": 1, "z": 2}},
    "at": "0001-01-01T00:00:00",
}
SCHEMA = {"at": "timestamp"}


@pytest.fixture
def ddl(build, tmp_path):
    """Gives the statements for a dataset with one batch for each of these lists of objects."""

    def ddl(dialect, *batches, **parameters):
        state, action = MemoryState(), build(tmp_path / "it's [1]", **parameters)
        for objects in batches:
            action.run(context(state), Bodies([json.dumps(one).encode() for one in objects]))
        return action.ddl(context(state, rule="t"), dialect)

    return ddl


def left_out(text):
    return {line.partition("left out: ")[2] for line in text.split("\n") if "left out" in line}


def test_hive_is_given_only_names_that_it_can_take(ddl):
    text = ddl("hive", [AWKWARD | {"K": "a/b"}], partitionBy="K", schema=SCHEMA)
    assert left_out(text) == {
        "http.status",
        "full name",
        "a,b? DROP?TABLE",
        "headers.content-type",
        "only.x-y",
        "byId",  # It is a map, whose values Hive can only read whole.
    }
    assert "`headers` struct<`length`:bigint>" in text
    assert "`only`" not in text
    assert "PARTITIONED BY (\n  `k` string\n)" in text
    assert text.endswith("SET hive.msck.path.validation=ignore;\nMSCK REPAIR TABLE `t`;")


@pytest.mark.parametrize("timestamps", ["int64", "int96"])
def test_the_hive_ddl_says_when_int96_is_needed(ddl, tmp_path, timestamps):
    text = ddl("hive", [AWKWARD], schema=SCHEMA, timestamps=timestamps)
    assert ("int96" in text.partition("CREATE")[0]) == (timestamps == "int64")
    (file,) = tmp_path.rglob("*.parquet")
    assert pq.read_metadata(file).schema.column(0).physical_type == timestamps.upper()


def test_trino_is_given_its_own_types_and_the_partitions_last(ddl):
    text = ddl("trino", [AWKWARD | {"K": 1, "l": [0.5]}], partitionBy="K", schema=SCHEMA)
    for expected in (
        '"http.status" bigint',
        '"headers" row("length" bigint)',
        '"l" array(double)',
        '"_rescued" varchar,\n  "k" bigint\n)',
        "it''s [1]',",
        "partitioned_by = ARRAY['k']",
        "sync_partition_metadata(current_schema, 't', 'FULL');",
    ):
        assert expected in text


@pytest.mark.parametrize("timestamps", ["int64", "int96"])
def test_duckdbs_view_gives_every_value(ddl, timestamps):
    batches = [AWKWARD | {"K": "007", "n": 1}], [{"K": "NULL", "n": 2, "new": True}]
    text = ddl("duckdb", *batches, partitionBy="K", schema=SCHEMA, timestamps=timestamps)
    with duckdb.connect() as connection:
        connection.execute(f"SET TimeZone = 'UTC'; {text}")
        columns = 'k, "http.status", headers."content-type", "at"::timestamp, new'
        assert connection.sql(f"SELECT {columns} FROM t ORDER BY n").fetchall() == [
            ("007", 200, "json", datetime.min, None),  # noqa: DTZ901
            ("NULL", None, None, None, True),
        ]


def test_files_with_int96_are_compacted_like_any_other(build, out):
    schema = {"at": "timestamp", "box": {"times": ["timestamp"]}, "by": "map<string,timestamp>"}
    state, action = MemoryState(), build(out, schema=schema, timestamps="int96")
    times = ["0001-01-01T03:00:00", "9999-01-01T00:00:00.000001"]
    for at in times:
        sent = {"at": at, "box": {"times": [at]}, "by": {"a": at}}
        action.run(context(state), Bodies([json.dumps(sent).encode()]))
    assert action.compact(context(state), (), 2**27, lambda *_: None) == "rewrote 2 files as 1"
    rows = duckdb.sql(f"SELECT \"at\", box.times[1], \"by\"['a'] FROM '{out}/*.parquet'").fetchall()
    assert rows == [(datetime.fromisoformat(at),) * 3 for at in times]
