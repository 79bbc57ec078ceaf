"""Real Spark reads what the engine wrote. It is slow to install, so `make test-spark` runs it."""

import json
from datetime import UTC, datetime

import pytest
from pyspark.sql import SparkSession

from ruleweir.service import open_service
from tests.support.actions import Bodies, MemoryState, context
from tests.support.readers import comparable, drifting_windows, read_by_duckdb, read_by_pyarrow
from tests.support.rules import count_window, parquet, rule

pytestmark = [pytest.mark.timeout(900), pytest.mark.filterwarnings("ignore")]


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    monkeypatch = pytest.MonkeyPatch()
    monkeypatch.chdir(tmp_path_factory.mktemp("spark"))
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    builder = SparkSession.builder.master("local[2]").enableHiveSupport()
    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.sql.session.timeZone": "UTC",
    }
    session = builder.config(map=settings).getOrCreate()
    yield session
    session.stop()
    monkeypatch.undo()


def test_twenty_drifting_windows_give_the_same_rows_in_three_readers(
    engine, rabbit, name, out, spark
):
    parameters, windows = drifting_windows()
    engine.put(rule(name, parquet(out, **parameters), schedule=count_window(50)))
    engine.start()
    for turn, window in enumerate(windows, 1):
        rabbit.publish("tests", name, window)
        engine.until_books(name, done=50 * turn)

    def is_rewritten():
        with open_service(engine.state) as service, service.dataset(name) as (dataset, context):
            return context.state.load(f"rewritten:{dataset.location.identity}")[1] == [2, 0]

    engine.until(is_rewritten)
    expected = read_by_duckdb(out)
    assert len(expected) == 1000
    assert (
        comparable(spark.read.option("mergeSchema", True).parquet(str(out)).toArrow()) == expected
    )

    assert engine.cli("compact", name).stdout.startswith("Rewrote")
    assert comparable(spark.read.parquet(str(out)).toArrow()) == expected
    assert read_by_duckdb(out) == read_by_pyarrow(out) == expected

    table = name.replace("-", "_")
    for dialect in ("spark", "hive"):
        for statement in engine.cli("schema", name, "--ddl", dialect).stdout.split(";")[:-1]:
            spark.sql(statement)
        assert comparable(spark.table(table).toArrow()) == expected
        spark.sql(f"DROP TABLE {table}")


@pytest.mark.parametrize("timestamps", ["int64", "int96"])
def test_awkward_names_values_and_ancient_times_pass_through_the_ddl(build, out, spark, timestamps):
    # With these, Spark 4 is as wary of ancient times as Spark 3 is by default.
    for kind in ("datetime", "int96"):
        spark.conf.set(f"spark.sql.parquet.{kind}RebaseModeInRead", "EXCEPTION")
    values = ["a+b|c", "x/y", "NULL", "<1}", None]
    awkward = {"at": "0001-01-01T00:00:00", "http.status": 200, "h": {"content-type": "x", "n": 2}}
    sent = [json.dumps(awkward | {"n": n, "shopCode": v}).encode() for n, v in enumerate(values)]
    action = build(out, partitionBy="shopCode", schema={"at": "timestamp"}, timestamps=timestamps)
    action.run(run := context(MemoryState(), rule="shops"), Bodies(sent))
    year_one = int(datetime(1, 1, 1, tzinfo=UTC).timestamp())
    for dialect in ("spark", "hive"):
        for statement in action.ddl(run, dialect).split(";")[:-1]:
            spark.sql(statement)
        rows = spark.sql("SELECT shopCode, h.n, unix_seconds(`at`) FROM shops ORDER BY shops.n")
        assert list(map(tuple, rows.collect())) == [(value, 2, year_one) for value in values]
        spark.sql("DROP TABLE shops")
