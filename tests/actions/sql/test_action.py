"""`SqlAction` on PostgreSQL and SQLite."""

import json
import random
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest
import sqlalchemy

from ruleweir.action import NeedsAttention, Unavailable
from ruleweir.testing import Bodies, make_context, run_action
from tests.support.actions import built

HALF_A_PAIR = r'"\ud800"'
UNCOMPRESSIBLE = f'"{random.Random(1).randbytes(5000).hex()}"'


def rejected(url, table, values):
    bodies = [b'{"v":%s}' % value.encode() for value in values]
    return sorted(run_action("SqlAction", {"url": url, "table": table}, bodies).rejected)


@pytest.mark.parametrize("database", ["postgres", "sqlite"])
def test_sql_upserts_and_sets_refused_rows_aside(database, request, name, tmp_path):
    url = (
        request.getfixturevalue("postgres").url
        if database == "postgres"
        else f"sqlite:///{tmp_path}/db"
    )
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)

    def sql(text):
        with engine.begin() as connection:
            found = connection.exec_driver_sql(text.replace("@", f'"{name}"'))
            return found.all() if found.returns_rows else None

    sql(
        "CREATE TABLE @ (id int PRIMARY KEY, n int CHECK (n > 0), note text DEFAULT 'none', "
        "at timestamp, doc json)"
    )
    sent = [
        {"ID": 1, "n": 1},
        {"id": 2, "n": -1},
        [{"id": 3, "n": 3, "at": "2024-03-01T12:00:00+02:00", "doc": {"a": [1]}}],
    ]
    sent += [{"id": 1, "note": "again"}, {"id": 4, "n": 1.5}, {"id": 5, "later": 1}, b"oops"]
    with built("SqlAction", url=url, table=name, key="id") as action:
        assert sorted(
            action.run(
                make_context(),
                Bodies(
                    [one if isinstance(one, bytes) else json.dumps(one).encode() for one in sent]
                ),
            ).rejected
        ) == [1, 4, 5, 6]
        sql("ALTER TABLE @ ADD later int")
        assert not action.run(make_context(), Bodies([b'{"id":5,"later":1}'])).rejected
    assert sql(
        "SELECT id, n, note, substr(CAST(at AS text), 1, 13), CAST(doc AS text) FROM @ ORDER BY id"
    ) == [
        (1, 1, "again", None, None),
        (3, 3, "none", "2024-03-01 10", '{"a":[1]}'),
        (5, None, "none", None, None),
    ]
    with pytest.raises(NeedsAttention, match="no table"):
        run_action("SqlAction", {"url": url, "table": "absent"}, [{}])


def test_sql_takes_a_key_in_any_case_and_the_short_scheme(postgres, name):
    postgres.sql(f'CREATE TABLE "{name}" ("Id" int PRIMARY KEY, n int)')
    url = postgres.url.replace("postgresql:", "postgres:")
    with built("SqlAction", url=url, table=name, key="ID") as action:
        action.check(make_context())
        action.run(make_context(), Bodies([b'{"id": 1, "n": 1}', b'{"id": 1, "n": 2}']))
    assert postgres.sql(f'SELECT * FROM "{name}"') == [(1, 2)]


def test_sql_keeps_every_digit(postgres, name):
    postgres.sql(f'CREATE TABLE "{name}" (v numeric)')
    run_action("SqlAction", {"url": postgres.url, "table": name}, [b'{"v":0.12345678901234567891}'])
    assert postgres.sql(f'TABLE "{name}"') == [(Decimal("0.12345678901234567891"),)]


@pytest.mark.parametrize(
    ("column", "good", "stored", "unfit"),
    [
        ("text UNIQUE", '"a"', "a", [UNCOMPRESSIBLE, HALF_A_PAIR, r'"\u0000"']),
        ("text[]", '["ab",1,null]', "{ab,1,NULL}", ['"ab"', '{"a":1}', "5", f"[{HALF_A_PAIR}]"]),
        ("int[]", "[[1],[2]]", "{{1},{2}}", ["[1.5]", "[[1],2]", "[2,[1]]", "[[1],[2,3]]"]),
        ("varchar(2)[]", '["ab"]', "{ab}", ['["abc"]']),
        ("bit(2)", '"10"', "10", ['"101"', "5"]),
        ("positive", "5", "5", ["1.5", "-1", "true", "{}"]),
        ("float8", "1.5", "1.5", ["1e999", '"NaN"']),
        ("inet", '"127.0.0.1"', "127.0.0.1/32", ["true", "[1]", "{}", HALF_A_PAIR]),
        ("interval", '"1 day"', "1 day", ["true", "{}"]),
        ("hstore", '{"a":1}', '"a"=>"1"', ["5", "[]"]),
        ("jsonb", '{"a":1}', '{"a": 1}', [HALF_A_PAIR]),
    ],
)
def test_a_value_is_stored_as_it_is_or_is_a_dead_letter(
    postgres, name, column, good, stored, unfit
):
    postgres.sql("CREATE EXTENSION IF NOT EXISTS hstore")
    if column == "positive":
        postgres.sql("CREATE DOMAIN positive AS int CHECK (value > 0)")
    postgres.sql(f'CREATE TABLE "{name}" (v {column})')
    assert rejected(postgres.url, name, [*unfit, good]) == [*range(len(unfit))]
    assert postgres.sql(f'SELECT v::text FROM "{name}"') == [(stored,)]


def test_a_column_of_sqlite_with_no_type_takes_any_value(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        database.execute("CREATE TABLE t (v)")
        values = [HALF_A_PAIR, "5", "1.5", '{"a":1}', str(2**64)]
        assert rejected(f"sqlite:///{tmp_path}/db", "t", values) == [0]
        stored = [value for (value,) in database.execute("SELECT v FROM t")]
    assert stored == [5, 1.5, '{"a":1}', str(2**64)]


def test_only_what_passes_is_an_outage_on_postgres(postgres, name):
    postgres.sql(f'CREATE VIEW "{name}" AS SELECT 1 AS v')
    with pytest.raises(NeedsAttention, match="cannot insert into view"):
        rejected(postgres.url, name, ["1"])


def test_only_what_passes_is_an_outage_on_sqlite(tmp_path):
    parameters = {"url": f"sqlite:///{tmp_path}/db", "table": "t", "ioTimeout": "1s"}
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        database.execute("CREATE VIEW t AS SELECT 1 AS v")
        with pytest.raises(NeedsAttention, match="it is a view"):
            run_action("SqlAction", parameters, [{"v": 1}])
        database.execute("BEGIN IMMEDIATE")
        with pytest.raises(Unavailable, match="locked"):
            run_action("SqlAction", parameters, [{"v": 1}])
