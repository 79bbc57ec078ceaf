"""The types of a transform's rows hold under `select`, and in a database."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow.parquet as pq

from ruleweir.rules.files import load_document
from tests.support.rules import count_window, numbered, parquet
from tests.support.simulation import Simulation


def test_a_select_that_picks_columns_keeps_their_types(shape, tmp_path):
    query = "SELECT n, 12345678901234567.89 AS p, TIMESTAMP '2020-01-02' AS t FROM records"
    chosen = {"when": "body.n > `1`", "select": {"price": "body.p", "t": 'body."t"'}}
    shape(query, [{"n": 1}, {"n": 2}], actions=[parquet(tmp_path / "picked") | chosen])
    assert pq.read_table(tmp_path / "picked", columns=["price", "t"]).to_pylist() == [
        {"price": Decimal("12345678901234567.89"), "t": datetime(2020, 1, 2, tzinfo=UTC)}
    ]


async def test_a_blob_reaches_a_binary_column_as_bytes_also_in_a_replay(tmp_path):
    def execute(statement):
        with closing(sqlite3.connect(tmp_path / "db")) as database, database:
            return database.execute(statement).fetchall()

    execute("CREATE TABLE t (n CHECK (n <> 1), hash BLOB, shown TEXT, word BLOB)")
    insert = {"type": "SqlAction", "parameter": {"url": f"sqlite:///{tmp_path}/db", "table": "t"}}
    rule = {
        "RuleName": "r",
        "input": {"type": "MQ", "MQName": "q"},
        "schedule": count_window(2, maxWait="1s"),
        "transform": "SELECT n, unhex('00ff') AS hash, hash AS shown, 'abcd' AS word FROM records",
        "actions": [insert],
    }
    sim = Simulation(tmp_path, restarts=False)
    await sim.start()
    try:
        sim.service.apply(load_document(rule, "test"))
        await sim.deliver(numbered(0, 2))
        await sim.until(lambda: sim.service.status("r").dead_letters == 1)
        execute("ALTER TABLE t RENAME TO first")
        execute("CREATE TABLE t (n, hash BLOB, shown TEXT, word BLOB)")
        sim.service.replay("r")
        await sim.until(lambda: not sim.service.status("r").dead_letters)
        await sim.at(5)
        await sim.until(lambda: execute("SELECT n FROM t"))
    finally:
        await sim.stop()
        sim.service.store.close()
    rows = execute("SELECT * FROM first UNION ALL SELECT * FROM t")
    assert rows == [(n, b"\x00\xff", "AP8=", b"abcd") for n in (0, 1)]
