"""PostgreSQL behind PgBouncer in transaction mode, where no session is one client's own."""

import threading
from contextlib import ExitStack, closing

import psycopg
import pytest

from ruleweir.adapters.state import StateDirectory
from ruleweir.adapters.store.store import open_store
from ruleweir.errors import Cancelled
from ruleweir.testing import Bodies, make_context
from tests.support.actions import built
from tests.support.databases import PgBouncer


@pytest.fixture
def pooled(postgres):
    """A new database's URL. Its pool starts with several sessions."""
    bouncer = PgBouncer(postgres)
    url = bouncer.before(postgres.new_database())
    with ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(psycopg.connect(url)).execute("SELECT 1")
    yield url
    bouncer.remove()


def test_an_engine_runs_with_its_store_behind_a_pooler(engine, rabbit, pooled, name, out):
    engine.options += ["--store", pooled]
    engine.put(
        {
            "RuleName": name,
            "input": {"type": "MQ", "MQName": name},
            "schedule": {"trigger": "periodic", "window": "count", "countsize": 10},
            "actions": [{"type": "ParquetAction", "parameter": {"url": str(out)}}],
        }
    )
    engine.start()
    rabbit.publish("", name, [b'{"id":%d}' % n for n in range(300)])
    engine.until_books(name, done=300)
    assert len(list(out.glob("*.parquet"))) == 30


def test_a_lock_has_one_holder_and_is_freed(pooled, tmp_path):
    going_on, cancelled = threading.Event(), threading.Event()
    cancelled.set()
    with closing(open_store(StateDirectory(tmp_path), pooled)) as store:
        for _ in range(8):
            with store.lock("key", cancelled):
                for _ in range(4):
                    with pytest.raises(Cancelled), store.lock("key", cancelled):
                        pass
        with store.lock("other", going_on):
            assert store.save("key", 0, 1)


def test_each_action_writes_to_its_own_table(postgres, pooled):
    postgres.sql("CREATE TABLE a (v int); CREATE TABLE b (v int)", pooled)
    with (
        built("SqlAction", url=pooled, table="a") as a,
        built("SqlAction", url=pooled, table="b") as b,
    ):
        for _ in range(10):
            a.run(make_context(), Bodies([b'{"v":1}'] * 2))
            b.run(make_context(), Bodies([b'{"v":2}'] * 2))
    assert postgres.sql("TABLE a", pooled) == [(1,)] * 20
    assert postgres.sql("TABLE b", pooled) == [(2,)] * 20
