import asyncio
import json
import os
import secrets
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psycopg
import pytest
from msgspec.structs import replace

from ruleweir.adapters.state import StateDirectory
from ruleweir.adapters.store.connection import Connection
from ruleweir.adapters.store.sqlite import Sqlite
from ruleweir.adapters.store.store import SqlStore, open_store
from ruleweir.adapters.store.tables import FORMAT
from ruleweir.errors import Cancelled, Refused, Unavailable
from ruleweir.model import Change, Counters, DeadLetter, LetterQuery, Run, RunStatus
from tests.support.engine import RULEWEIR
from tests.support.waiting import until

RUN = Run("1", "r", "count", 0, RunStatus.RUNNING, 0, messages=5, tick=0)


def test_the_newest_migration_is_the_format_that_the_code_expects(store):
    with store.database.reading() as connection:
        assert connection.column("SELECT version_num FROM ruleweir_format") == [FORMAT]


async def test_changes_that_share_a_transaction_keep_their_order(store):
    done = replace(RUN, status=RunStatus.COMPLETED, open=False)
    await asyncio.gather(
        store.commit(Change(new_runs=[RUN], progress=[Counters("r", batched=5)])),
        store.commit(Change(runs=[replace(RUN, reason="midway")])),
        store.commit(Change(runs=[done], progress=[Counters("r", done=5)])),
    )
    assert store.history("r", 9) == [done]
    (snapshot,) = store.snapshots()
    assert (snapshot.open_runs, snapshot.counters) == ([], Counters("r", batched=5, done=5))


async def test_a_refused_change_leaves_nothing_and_stops_those_that_build_on_it(store):
    await store.commit(Change(new_runs=[RUN]))
    for change in (Change(new_runs=[replace(RUN, id="the same tick")]), Change()):
        change.progress.append(Counters("r", batched=5))
        with pytest.raises((sqlite3.IntegrityError, psycopg.IntegrityError)):
            await store.commit(change)
    assert store.stored_progress(["r"]) == {}


def test_of_two_savers_of_one_version_one_wins(store):
    assert [
        store.save("k", version, value)
        for version, value in [(0, "a"), (0, "b"), (1, "c"), (1, "d")]
    ] == [True, False, True, False]
    assert store.load("k") == (2, "c")


async def test_a_key_may_be_long_or_hold_any_character(store):
    keys = ["a:" + secrets.token_hex(3000) + end for end in "xy"] + ["a:\0", "a:\0\0", "a:é", "a:Z"]
    await store.commit(Change(saves=dict.fromkeys([*keys, "A:b", "a;"], 1)))
    assert store.load_all("a:").keys() == {key[2:] for key in keys}
    assert store.load_all(keys[0][:-1]) == {"x": 1}
    assert all(store.save(key, 1, 2) and store.remove(key) for key in keys)


def test_a_lock_has_one_holder(store):
    cancelled = threading.Event()
    cancelled.set()
    with store.lock("k", cancelled), store.lock("other", cancelled), pytest.raises(Cancelled):
        store.lock("k", cancelled).__enter__()
    with store.lock("k", cancelled):
        pass


def test_a_lock_that_outlasts_its_store_leaves_no_connection(tmp_path, postgres):
    url = postgres.new_database()
    store = open_store(StateDirectory(tmp_path), url)
    with store.lock("k", threading.Event()):
        store.close()
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    until(lambda: not postgres.sql(f"SELECT pid {others} AND backend_type = 'client backend'", url))


def test_a_newer_or_damaged_store_is_refused_in_words(store, tmp_path):
    with store.database.writing() as connection:
        connection.run("UPDATE ruleweir_format SET version_num = '9999'")
    with pytest.raises(Refused, match="format 9999"):
        open_store(StateDirectory(tmp_path))
    (tmp_path / "other").write_text("not a database" * 100)
    with pytest.raises(Refused, match="damaged"):
        SqlStore(Sqlite(tmp_path / "other"), tmp_path)


def test_status_loads_neither_the_migration_tools_nor_the_rule_models(store, tmp_path):
    done = subprocess.run(
        [RULEWEIR, "status", "--json", "--state", tmp_path],
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
        capture_output=True,
        text=True,
    )
    assert [rule["name"] for rule in json.loads(done.stdout)] == ["R"]
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert loaded & {"msgspec", "sqlalchemy", "alembic", "pydantic"} == {"msgspec"}


def test_nodes_that_first_start_at_once_get_one_store(postgres, tmp_path):
    url, homes = postgres.new_database(), [tmp_path / name for name in "abc"]
    script = "import sys, pathlib; from ruleweir.adapters.store.store import *\n"
    script += "print(open_store(StateDirectory(pathlib.Path(sys.argv[1])), sys.argv[2]).identity())"

    def start(home):
        home.mkdir()
        return subprocess.check_output([sys.executable, "-c", script, home, url])

    with ThreadPoolExecutor() as pool:
        assert len(set(pool.map(start, homes))) == 1


def test_a_database_that_is_in_other_use_is_refused_in_words(postgres, tmp_path):
    with psycopg.connect(url := postgres.new_database()) as connection:
        connection.execute("CREATE TABLE runs (id int)")
    with pytest.raises(Refused, match="a database of its own"):
        open_store(StateDirectory(tmp_path), url)


def test_one_failure_replaces_all_the_connections_that_the_server_ended(postgres, tmp_path):
    with closing(open_store(StateDirectory(tmp_path), url := postgres.new_database())) as store:
        with ExitStack() as stack:
            for _ in range(3):
                stack.enter_context(store.database.reading())
        ended = postgres.sql(
            "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity "
            f"WHERE datname = '{url.rpartition('/')[2]}' AND application_name = 'ruleweir'"
        )
        assert len(ended) >= 3
        with pytest.raises(Unavailable):
            store.load("k")
        assert store.save("k", 0, "a")
        assert store.load("k") == (1, "a")


def test_few_connections_are_kept_and_none_once_the_store_is_closed(store):
    def is_open(connection):
        try:
            return connection.value("SELECT 1") == 1
        except (sqlite3.ProgrammingError, psycopg.OperationalError):
            return False

    with ExitStack() as stack:
        used = [stack.enter_context(store.database.reading()) for _ in range(12)]
    assert 1 <= sum(map(is_open, used)) <= 5
    with store.database.reading():
        store.close()
    assert not any(map(is_open, used))


def test_any_number_of_rows_or_keys_makes_few_statements():
    class Recording(Connection):
        def _execute(self, sql, values):
            texts.add(sql)
            return driver.execute(sql, values)

    texts, connection = set(), Recording()
    with closing(sqlite3.connect(":memory:")) as driver:
        driver.execute("CREATE TABLE t (n)")
        for count in range(600):
            rows = [(n,) for n in range(count)]
            assert connection.run_many("INSERT INTO t VALUES {}", rows) == count
            assert connection.run("DELETE FROM t WHERE n IN ?", list(range(count))) == count
    assert len(texts) <= 50


async def test_a_dead_letter_is_stored_whatever_its_reason_quotes(store):
    letter = DeadLetter("r", "", 0, 'abs() cannot be given "\ud800\0"', b"body", b"", 1)
    await store.commit(Change(dead_letters=[[letter]]))
    (stored,) = store.dead_letters(LetterQuery("r"), 10).values()
    assert (stored.reason, stored.body) == (r'abs() cannot be given "\ud800\0"', b"body")
