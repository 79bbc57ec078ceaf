"""Transforms over the partitions that fire a rule."""

import json
import sqlite3
from contextlib import closing, suppress

import duckdb
import pytest

from ruleweir.rules.files import load_document
from tests.support.rules import count_window, parquet, query

pytestmark = pytest.mark.parametrize("sim", ["steady"], indirect=True)
TOTAL = "SELECT dt, count(*) AS n, sum(v) AS total FROM records GROUP BY dt"


def bodies(*rows):
    return [json.dumps({"at": f"2024-03-{at}:00:00Z", "v": v}).encode() for at, v in rows]


async def land(sim, out, **parameters):
    hourly = {"partitionBy": {"time": "at", "unit": "hour"}, "lateness": "0s"}
    apply_writer(sim, "ParquetAction", count_window(2), out, **hourly | parameters)


async def until_rows(sim, out, select, expected):
    def rows():
        if runs := sim.runs():
            assert all(run.status != "FAILED" for run in runs), runs
            if not any(run.open for run in runs) and any(out.rglob("*.parquet")):
                with suppress(duckdb.IOException):
                    return query(out, select, "ORDER BY ALL")
        return None

    await sim.until(lambda: rows() == expected, lambda: f"{rows()} {sim.runs()}")


async def test_a_late_row_corrects_a_result_that_was_made_from_several_partitions(sim, out):
    await land(sim, out)
    trigger = {"trigger": "partitions", "dataset": "d", "count": 2}
    await sim.apply(trigger, parquet(out / "sums"), transform=TOTAL)
    await sim.deliver(bodies(("01T10", 1), ("01T11", 2)))
    await until_rows(sim, out / "sums", "n, total", [(2, 3)])
    await sim.deliver(bodies(("01T11", 4), ("01T12", 8)))
    await until_rows(sim, out / "sums", "n, total", [(4, 15)])


async def test_a_complete_day_is_read_whole_again_and_a_chain_follows(sim, out):
    await land(sim, out)
    trigger = {"trigger": "partitions", "dataset": "d", "complete": "day"}
    await sim.apply(trigger, parquet(out / "days", dataset="days"), transform=TOTAL)
    doubled = parquet(out / "doubled") | {"transform": "SELECT 2 * total AS total FROM records"}
    await sim.apply({"trigger": "partitions", "dataset": "days"}, doubled, name="next")
    await sim.deliver(bodies(("01T10", 1), ("01T11", 2)))
    await until_rows(sim, out / "doubled", "total", [(6,)])
    await sim.deliver(bodies(("01T03", 4), ("02T03", 8)))
    await until_rows(sim, out / "doubled", "total", [(14,), (16,)])
    assert query(out / "days", "dt, n", "ORDER BY dt") == [("2024-03-01", 3), ("2024-03-02", 1)]


async def test_a_trigger_for_a_time_reads_its_partitions_and_may_leave_no_rows(sim, out):
    await land(sim, out, schema={"v": "long"})
    await sim.deliver(bodies(("01T10", 1), ("01T10", "many"), ("01T11", 2), ("01T11", 3)))
    await sim.until(lambda: len(list(out.rglob("_SUCCESS"))) == 2)
    trigger = {"trigger": "partitions", "dataset": "d"}
    await sim.apply(trigger, parquet(out / "sums"), transform=TOTAL)
    sim.service.trigger("r", logical_time="2024-03-01T10:30:00Z")
    await sim.until(lambda: sim.service.status("r").notices)
    (notice,) = sim.service.status("r").notices
    assert (notice.kind, notice.subject) == ("rescued-in-source", "v")
    sim.service.trigger("r", logical_time="2024-03-01T11:00:00Z")
    await until_rows(sim, out / "sums", "n, total", [(2, 1), (2, 5)])
    await sim.apply(trigger, parquet(out / "sums") | {"when": "body.total > `9`"}, transform=TOTAL)
    sim.service.trigger("r", logical_time="2024-03-01T11:00:00Z")
    await until_rows(sim, out / "sums", "n, total", [(2, 1)])


@pytest.mark.parametrize(
    ("sql", "reason"),
    [("SELECT w FROM records", "columns: at, v"), (TOTAL, "an outside program reported")],
)
async def test_a_run_that_cannot_read_says_why(sim, out, sql, reason):
    await land(sim, out)
    writes = parquet(out / "sums") | {"retries": 0}
    await sim.apply({"trigger": "partitions", "dataset": "d"}, writes, transform=sql)
    await (sim.partition("x") if sql == TOTAL else sim.deliver(bodies(("01T10", 1), ("01T10", 2))))
    await sim.until(lambda: any(run.status == "FAILED" for run in sim.runs()), sim.runs)
    assert reason in sim.runs()[0].reason


async def test_an_hour_that_straddles_two_days_is_read_with_one_of_them(sim, out):
    await land(sim, out)
    trigger = {"trigger": "partitions", "dataset": "d", "complete": "day"}
    total = "SELECT sum(v) AS total FROM records"
    await sim.apply(trigger | {"timezone": "Asia/Kolkata"}, parquet(out / "days"), transform=total)
    await sim.deliver(bodies(("01T10", 1), ("01T18", 2), ("01T20", 4), ("02T03", 8)))
    await until_rows(sim, out / "days", "total", [(3,), (12,)])


async def test_whole_rows_can_be_written_under_the_same_partitions(sim, out):
    await land(sim, out)
    writes = parquet(out / "large", partitionBy={"time": "at", "unit": "hour"}) | {"retries": 0}
    trigger = {"trigger": "partitions", "dataset": "d"}
    await sim.apply(trigger, writes, transform="SELECT * FROM records WHERE v > 1")
    await sim.deliver(bodies(("01T10", 1), ("01T10", 2)))
    await sim.until(lambda: any(run.status == "FAILED" for run in sim.runs()), sim.runs)
    assert "* EXCLUDE (dt, hr)" in sim.runs()[0].reason
    await sim.apply(trigger, writes, transform="SELECT * EXCLUDE (dt, hr) FROM records WHERE v > 1")
    sim.service.retry(sim.runs()[0].id)
    await sim.until(lambda: sim.runs()[0].status == "COMPLETED", sim.runs)
    await until_rows(sim, out / "large", "hr, v, _rescued", [(10, 2, None)])


WRITERS = ["ParquetAction", "DeltaAction", "IcebergAction"]
BY_SHOP = "SELECT shop, sum(v) AS total FROM records GROUP BY shop"


def sales(*rows):
    return [json.dumps({"shop": shop, "v": v}).encode() for shop, v in rows]


def apply_writer(sim, writer, schedule, out, **parameters):
    writes = {"type": writer, "parameter": {"url": str(out / "raw"), "dataset": "d", **parameters}}
    document = {"RuleName": "land", "schedule": schedule, "actions": [writes]}
    if schedule["trigger"] == "periodic":
        document["input"] = {"type": "MQ", "MQName": "q"}
    sim.service.apply(load_document(document, "test"))


@pytest.mark.parametrize("writer", WRITERS[1:])
async def test_a_result_from_a_whole_table_replaces_the_one_before(sim, out, writer):
    apply_writer(sim, writer, count_window(2), out)
    await sim.apply(
        {"trigger": "partitions", "dataset": "d"}, parquet(out / "sums"), transform=BY_SHOP
    )
    await sim.deliver(sales(("a", 1), ("b", 2)))
    await until_rows(sim, out / "sums", "shop, total", [("a", 1), ("b", 2)])
    await sim.deliver(sales(("a", 4), ("c", 8)))
    await until_rows(sim, out / "sums", "shop, total", [("a", 5), ("b", 2), ("c", 8)])
    doubled = "SELECT shop, 2 * sum(v) AS total FROM records GROUP BY shop"
    await sim.apply(
        {"trigger": "partitions", "dataset": "d"}, parquet(out / "sums"), transform=doubled
    )
    sim.service.trigger("r")
    await until_rows(sim, out / "sums", "shop, total", [("a", 10), ("b", 4), ("c", 16)])


@pytest.mark.parametrize("lateness", ["0s", "1s"])
@pytest.mark.parametrize("writer", WRITERS)
async def test_further_rows_correct_the_result_of_a_partition_with_no_time(
    sim, out, writer, lateness
):
    apply_writer(sim, writer, count_window(2), out, partitionBy="shop", lateness=lateness)
    trigger = {"trigger": "partitions", "dataset": "d"}
    await sim.apply(trigger, parquet(out / "sums"), transform=BY_SHOP)
    await sim.apply(trigger, {"type": "LogAction", "parameter": {}}, name="listener")
    await sim.deliver(sales(("a", 1), ("b", 2)))
    await until_rows(sim, out / "sums", "shop, total", [("a", 1), ("b", 2)])
    await sim.deliver(sales(("a", 4), ("c", 8)))
    if lateness != "0s":
        await until_rows(sim, out / "sums", "shop, total", [("a", 1), ("b", 2), ("c", 8)])
        await sim.at(1)
    await until_rows(sim, out / "sums", "shop, total", [("a", 5), ("b", 2), ("c", 8)])
    assert len(sim.runs()) == 4
    assert len(sim.runs("listener")) == 3
    events = [one for one in sim.service.store.events_after(0, 999)[1] if one.kind == "partition"]
    told = [one.partition for one in events if one.is_public and one.dataset == "d"]
    assert sorted(told) == ["shop=a", "shop=b", "shop=c"]


@pytest.mark.parametrize("writer", WRITERS)
async def test_the_partitions_of_a_rule_with_no_input_complete_when_it_is_quiet(sim, out, writer):
    payload = [{"at": "2024-03-01T10:00:00Z", "v": v} for v in (1, 2)]
    schedule = {"trigger": "cron", "cron": "0 0 1 1 *", "payload": payload}
    daily = {"time": "at", "unit": "day"}
    apply_writer(sim, writer, schedule, out, partitionBy=daily, lateness="0s")
    await sim.apply(
        {"trigger": "partitions", "dataset": "d"}, parquet(out / "sums"), transform=TOTAL
    )
    sim.service.trigger("land")
    await until_rows(sim, out / "sums", "n, total", [(2, 3)])


@pytest.mark.parametrize("writer", WRITERS)
async def test_a_late_row_does_not_replace_a_result_whose_rows_have_expired(sim, out, writer):
    daily = {"time": "at", "unit": "day"}
    apply_writer(sim, writer, count_window(2), out, partitionBy=daily, lateness="0s")
    await sim.apply(
        {"trigger": "partitions", "dataset": "d"}, parquet(out / "sums"), transform=TOTAL
    )
    expires = {"type": "RetentionAction", "parameter": {"rule": "land", "keep": "1d"}}
    await sim.apply({"trigger": "cron", "cron": "0 0 1 1 *"}, expires, name="tidy")
    await sim.deliver(bodies(("01T10", 1), ("01T11", 2)))
    await until_rows(sim, out / "sums", "n, total", [(2, 3)])
    await sim.at(1)
    sim.service.trigger("tidy")
    await sim.until(lambda: [run.status for run in sim.runs("tidy")] == ["COMPLETED"])
    await sim.deliver(bodies(("01T12", 4), ("02T12", 8)))

    def ended():
        return sorted(run.status for run in sim.runs() if run.finished_at)

    await sim.until(lambda: len(ended()) == 3, sim.runs)
    assert ended() == ["COMPLETED", "COMPLETED", "FAILED"]
    (failed,) = [run for run in sim.runs() if run.status == "FAILED"]
    assert "dt=2024-03-01" in failed.reason
    assert "ruleweir trigger" in failed.reason
    assert query(out / "sums", "n, total", "ORDER BY dt") == [(2, 3), (1, 8)]
    sim.service.trigger("r", logical_time="2024-03-01T00:00:00Z")
    await sim.until(lambda: len(ended()) == 4, sim.runs)
    assert query(out / "sums", "n, total", "ORDER BY dt") == [(1, 4), (1, 8)]


@pytest.mark.parametrize("writer", WRITERS[:2])
async def test_a_corrected_result_is_not_inserted_beside_the_first(sim, out, tmp_path, writer):
    database = tmp_path / "sums.db"

    def execute(statement):
        with closing(sqlite3.connect(database, isolation_level=None)) as connection:
            return connection.execute(statement).fetchall()

    async def until_ended(*statuses):
        await sim.until(lambda: tuple(run.status for run in sim.runs()) == statuses, sim.runs)

    async def apply(**parameters):
        parameters |= {"url": f"sqlite:///{database}", "table": "sums"}
        inserts = {"type": "SqlAction", "parameter": parameters, "retries": 0}
        await sim.apply({"trigger": "partitions", "dataset": "d"}, inserts, transform=BY_SHOP)

    parts = {"partitionBy": "shop", "lateness": "0s"} if writer == "ParquetAction" else {}
    apply_writer(sim, writer, count_window(2), out, **parts)
    await apply()
    await sim.deliver(sales(("a", 1), ("a", 2)))
    await until_ended("FAILED")  # For want of the table. Its retry is no correction.
    execute("CREATE TABLE sums (shop text, total integer)")
    sim.service.retry("r")
    await until_ended("COMPLETED")
    await sim.deliver(sales(("a", 4), ("a", 8)))
    await until_ended("COMPLETED", "FAILED")
    assert '"key"' in sim.runs()[1].reason
    assert execute("SELECT * FROM sums") == [("a", 3)]
    execute("CREATE UNIQUE INDEX shops ON sums (shop)")
    await apply(key="shop")
    sim.service.retry("r")
    await until_ended("COMPLETED", "COMPLETED")
    assert execute("SELECT * FROM sums") == [("a", 15)]


async def test_a_partition_that_is_named_like_a_variables_value_is_found(sim, out, monkeypatch):
    monkeypatch.setenv("HOME_SHOP", "ljubljana")
    apply_writer(sim, "ParquetAction", count_window(2), out, partitionBy="shop")
    transform = {
        "sql": f"{BY_SHOP} HAVING shop = $home",
        "parameters": {"home": "${env:HOME_SHOP}"},
    }
    trigger = {"trigger": "partitions", "dataset": "d"}
    await sim.apply(trigger, parquet(out / "sums"), transform=transform)
    await sim.deliver(sales(("ljubljana", 1), ("ljubljana", 2)))
    await sim.until(lambda: sim.runs() and sim.runs()[0].finished_at)
    assert query(out / "sums", "shop, total") == [("ljubljana", 3)]
    assert "ljubljana" not in str(sim.runs())


async def test_a_reported_partitions_name_is_never_resolved(sim, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME_SHOP", "ljubljana")
    saves = ["sh", "-c", f"cat > {tmp_path}/summary"]
    action = {"type": "CommandAction", "parameter": {"command": saves}}
    await sim.apply({"trigger": "partitions", "dataset": "d"}, action)
    await sim.partition("shop=${env:HOME_SHOP}")
    await sim.expect("0 COMPLETED")
    (event,) = json.loads((tmp_path / "summary").read_text())["events"]
    assert event["partition"] == "shop=${env:HOME_SHOP}"
