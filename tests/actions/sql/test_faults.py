"""Which of a database's errors cost one row, which are waited out, and which need a person."""

import pytest

from ruleweir.action import NeedsAttention, Unavailable
from ruleweir.testing import Bodies, make_context, run_action
from tests.support.actions import built
from tests.support.databases import MariaDb
from tests.support.ports import free_port


@pytest.fixture(scope="module")
def mariadb():
    server = MariaDb()
    yield server
    server.remove()


def test_a_read_only_postgres_is_waited_out_on_a_new_connection(postgres):
    url = postgres.new_database()
    database = url.rpartition("/")[2]
    postgres.sql("CREATE TABLE t (v int)", url)
    postgres.sql(f"ALTER DATABASE {database} SET default_transaction_read_only = on")
    with built("SqlAction", url=url, table="t") as action:
        with pytest.raises(Unavailable, match="read-only"):
            action.run(make_context(), Bodies([b'{"v":1}']))
        postgres.sql(f"ALTER DATABASE {database} RESET default_transaction_read_only")
        action.run(make_context(), Bodies([b'{"v":1}']))
    assert postgres.sql("TABLE t", url) == [(1,)]


def test_a_row_that_a_trigger_or_a_generated_column_refuses_is_set_aside(postgres):
    url = postgres.new_database()
    postgres.sql(
        "CREATE TABLE t (v int, twice int GENERATED ALWAYS AS (2 * v) STORED);"
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'no'; END$$;"
        "CREATE TRIGGER r BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.v < 0) "
        "EXECUTE FUNCTION refuse()",
        url,
    )
    sent = [{"v": 1}, {"v": -1}, {"v": 2, "twice": 5}, {"v": 3}]
    assert sorted(run_action("SqlAction", {"url": url, "table": "t"}, sent).rejected) == [1, 2]
    assert postgres.sql("TABLE t", url) == [(1, 2), (3, 6)]


def test_a_row_that_mariadb_refuses_is_set_aside(mariadb):
    mariadb.sql(
        "CREATE TABLE tests.t (id int PRIMARY KEY, n int NOT NULL CHECK (n > 0), "
        "size enum('s', 'l'), note varchar(2) CHARACTER SET latin1, twice int AS (2 * n))"
    )
    bad = [{}, {"n": -1}, {"n": 1, "note": "long"}, {"n": 1, "note": "日"}, {"n": 1, "twice": 1}]
    bad += [{"n": 1, "size": "m"}, {"n": 2**40}]
    sent = [{"id": at} | row for at, row in enumerate([{"n": 1}, *bad, {"n": 2}])]
    result = run_action("SqlAction", {"url": mariadb.url, "table": "t"}, sent)
    assert sorted(result.rejected) == [*range(1, 1 + len(bad))]
    assert "doesn't have a default value" in result.rejected[1]
    assert mariadb.sql("SELECT n FROM tests.t ORDER BY id") == [(1,), (2,)]


def test_only_what_passes_is_an_outage_on_mariadb(mariadb):
    mariadb.sql("CREATE TABLE tests.u (v int)")

    def write(url):
        run_action("SqlAction", {"url": url, "table": "u"}, [{"v": 1}])

    with pytest.raises(NeedsAttention, match="Unknown database"):
        write(mariadb.url + "_absent")
    with pytest.raises(Unavailable, match="connect"):
        write(mariadb.url.replace(str(mariadb.port), str(free_port())))
    mariadb.sql("SET GLOBAL tx_read_only = 1")
    with pytest.raises(Unavailable, match="READ ONLY"):
        write(mariadb.url)
    mariadb.sql("SET GLOBAL tx_read_only = 0")
    write(mariadb.url)
    assert mariadb.sql("SELECT v FROM tests.u") == [(1,)]
