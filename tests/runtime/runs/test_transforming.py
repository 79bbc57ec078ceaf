"""Transforms in the running engine: refused rows, replays and runaway queries."""

import json
import sqlite3
from contextlib import closing

import pytest

from ruleweir.model import LetterQuery
from ruleweir.rules.files import load_document
from tests.support.rules import count_window, numbered, numbers_in, parquet
from tests.support.simulation import Simulation

INPUT = {"type": "MQ", "MQName": "orders"}


@pytest.fixture
async def sim(tmp_path):
    simulation = Simulation(tmp_path, restarts=False)
    await simulation.start()
    yield simulation
    await simulation.stop()
    simulation.service.store.close()


async def test_a_refused_row_is_replayed_to_its_own_action_and_is_not_transformed_again(
    sim, tmp_path
):
    def execute(statement):
        with closing(sqlite3.connect(tmp_path / "db")) as database, database:
            return database.execute(statement).fetchall()

    def books():
        status = sim.service.status("r")
        return status.received, status.done, status.dead_letters

    execute("CREATE TABLE t (n INTEGER CHECK (n <> 10))")
    insert = {"type": "SqlAction", "parameter": {"url": f"sqlite:///{tmp_path}/db", "table": "t"}}
    actions = parquet(tmp_path / "before"), insert, parquet(tmp_path / "after")
    keys = {"input": INPUT, "when": "body.n < `5`", "transform": "SELECT n * 10 AS n FROM records"}
    document = {"RuleName": "r", "schedule": count_window(3, maxWait="1s"), "actions": [*actions]}
    sim.service.apply(load_document(document | keys, "test"))
    await sim.deliver(numbered(0, 3))
    await sim.until(lambda: books() == (4, 3, 1), books)
    (letter,) = sim.service.store.dead_letters(LetterQuery(), 10).values()
    assert (json.loads(letter.body), letter.refusal.action) == ({"n": 10}, "SqlAction")

    execute("ALTER TABLE t RENAME TO first")
    execute("CREATE TABLE t (n INTEGER)")
    sim.service.replay("r")
    await sim.until(lambda: books() == (4, 3, 0), books)
    await sim.at(5)
    await sim.until(lambda: books() == (4, 4, 0), books)
    assert (execute("SELECT n FROM first"), execute("SELECT n FROM t")) == ([(0,), (20,)], [(10,)])
    assert [numbers_in(tmp_path / one) for one in ("before", "after")] == [[0, 10, 20]] * 2


async def test_a_runaway_query_fails_its_own_run_at_the_first_attempt(sim, tmp_path):
    endless = "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t) SELECT max(n) FROM t"
    tick = {"trigger": "cron", "cron": "1 12 * * *"}
    action = parquet(tmp_path / "out") | {"retries": 1000}
    await sim.apply(tick, action, name="wild", transform={"sql": endless, "timeout": "300ms"})
    await sim.apply(tick, action, name="tame", transform="SELECT 7 AS n")
    await sim.at(60)
    await sim.expect("60 COMPLETED", name="tame")
    (run,) = await sim.expect("60 FAILED", name="wild")
    assert "the query was stopped after 0.3 s" in run.reason
    assert numbers_in(tmp_path / "out") == [7]
