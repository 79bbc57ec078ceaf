"""`ruleweir doctor` on the tables of `SqlAction`."""

import sqlite3
from contextlib import closing

from tests.support.doctor import DOWN, expect
from tests.support.ports import free_port


def test_postgres_judges_an_insert_and_keeps_no_trace(doctor, postgres, name):
    table = name.replace("-", "_")
    postgres.sql(
        f"CREATE TABLE {table} (id int GENERATED ALWAYS AS IDENTITY, n int UNIQUE, t jsonb);"
        f"CREATE USER {table}; GRANT SELECT, INSERT ON {table} TO {table};"
        f"CREATE USER {table}_reader; GRANT SELECT ON {table} TO {table}_reader"
    )

    def to(user="tests", **more):
        return {"url": postgres.url.replace("tests@", f"{user}:s3cret@"), "table": table} | more

    cases = [
        (to(), True, "can be written to"),
        (to(key="n"), True, "can be written to"),
        (to(table), True, "can be written to"),
        (to(table, key="n"), False, "permission denied"),
        (to(f"{table}_reader"), False, "the user's grants"),
        (to("nobody"), False, "Check the URL"),
        (to(key="t"), False, "unique index"),
        (to(key="absent"), False, 'no column "absent"'),
        (to() | {"table": "absent"}, False, "Create it"),
        (to(url=f"postgresql://tests:s3cret@127.0.0.1:{free_port()}/db"), False, DOWN),
    ]
    expect(doctor, "SqlAction", cases)
    assert postgres.sql(f"INSERT INTO {table} DEFAULT VALUES RETURNING id") == [(1,)]


def test_sqlite_s_file_is_not_made(doctor, tmp_path):
    with closing(sqlite3.connect(tmp_path / "there")) as database:
        database.execute("CREATE TABLE t (n PRIMARY KEY, text)")
    cases = [
        ({"url": f"sqlite:///{tmp_path}/there", "table": "t", "key": "n"}, True, "written to"),
        ({"url": f"sqlite:///{tmp_path}/absent", "table": "t"}, False, "there is no file"),
    ]
    expect(doctor, "SqlAction", cases)
    assert not (tmp_path / "absent").exists()
