"""The sandbox of a query, and its limits on time and memory."""

import os
import tempfile
import threading

import duckdb
import pyarrow as pa
import pytest

from ruleweir.errors import Cancelled, Unavailable
from ruleweir.records.transform import sandbox
from ruleweir.records.transform.base import Job, Runaway
from ruleweir.records.transform.sql import SqlTransform
from ruleweir.records.transform.tables import HeldRecords, Shelf

BATCH = pa.record_batch({"id": range(1000)})
RECORDS = HeldRecords(BATCH.schema, [BATCH])
ENDLESS = "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t) SELECT max(n) FROM t"
CROSS = "SELECT sum(a.id * b.id * c.id * d.id) FROM records a, records b, records c, records d"


@pytest.fixture
def job():
    return Job({}, threading.Event(), tempfile.TemporaryFile)


def rows(shelf):
    return pa.Table.from_batches(shelf.batches(), shelf.schema).to_pylist()


@pytest.mark.parametrize("query", [ENDLESS, CROSS])
def test_a_runaway_query_is_stopped(query, job, tmp_path):
    with pytest.raises(Runaway, match=r"stopped after 0\.1 s"):
        SqlTransform(query, tmp_path, seconds=0.1).run(RECORDS, job)


def test_a_cancelled_query_stops(job, tmp_path):
    job.cancelled.set()
    with pytest.raises(Cancelled):
        SqlTransform(ENDLESS, tmp_path).run(RECORDS, job)


def test_a_grouping_that_outgrows_its_memory_spills_and_leaves_nothing(job, tmp_path):
    query = "SELECT count(*) AS n FROM (SELECT DISTINCT md5(range::TEXT) FROM range(800000))"
    with pytest.raises(Runaway, match="more than 40 MiB"):
        SqlTransform(query, None, memory=40 * 2**20).run(RECORDS, job)
    transform = SqlTransform(query, tmp_path, memory=40 * 2**20, seconds=60)
    assert rows(transform.run(RECORDS, job)) == [{"n": 800_000}]
    transform.close()
    assert list(tmp_path.iterdir()) == []


def test_what_a_crash_left_is_removed_and_what_is_in_use_stays(tmp_path):
    (left := tmp_path / "spill-old").mkdir()
    used = sandbox.SpillDirectory(tmp_path)
    for path in (left, used.path):
        os.utime(path, (0, 0))
    sandbox.SpillDirectory(tmp_path).remove()
    assert list(tmp_path.iterdir()) == [used.path]
    used.remove()


def test_the_database_itself_refuses_files_extensions_and_settings(tmp_path):
    (path := tmp_path / "own.csv").write_text("a\n1\n")
    with sandbox.connect() as database:
        for statement in (
            f"FROM read_csv('{path}')",
            f"COPY (SELECT 1) TO '{path}'",
            f"LOAD '{tmp_path}/none.duckdb_extension'",
            "SET enable_external_access = true",
        ):
            with pytest.raises(duckdb.Error, match=r"disabled|locked"):
                database.execute(statement)


def test_a_changed_lookup_is_read_again(job, tmp_path):
    (path := tmp_path / "limits.json").write_text('[{"most": 1}]')
    transform = SqlTransform("FROM limits", tmp_path, lookups={"limits": path})
    assert rows(transform.run(RECORDS, job)) == [{"most": 1}]
    path.write_text('[{"most": 22}]')
    assert rows(transform.run(RECORDS, job)) == [{"most": 22}]


def test_an_outage_of_the_records_stays_an_outage(job, tmp_path):
    class Unreachable:
        schema = BATCH.schema

        def batches(self):
            yield BATCH
            raise Unavailable("the files are away")

    transform = SqlTransform("SELECT count(id) AS n FROM records", tmp_path)
    with pytest.raises(Unavailable, match="the files are away"):
        transform.run(Unreachable(), job)
    assert rows(transform.run(RECORDS, job)) == [{"n": 1000}]


def test_records_past_the_memory_of_a_shelf_can_be_read_twice_at_once(job, tmp_path):
    batch = pa.record_batch({"id": range(1000), "text": ["x" * 4000] * 1000})
    shelf = Shelf(batch.schema, job.scratch)
    for _ in range(10):
        shelf.add(batch)
    query = "SELECT count(*) AS n FROM records a JOIN records b USING (id)"
    assert rows(SqlTransform(query, tmp_path).run(shelf, job)) == [{"n": 100_000}]
