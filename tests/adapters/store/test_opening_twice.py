"""One process may open its SQLite store twice while others come and go."""

import subprocess
import sys
from contextlib import closing

from ruleweir.adapters.store.sqlite import Sqlite

WRITE = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
database.execute("INSERT INTO t VALUES (1)")
database.close()
"""


def test_a_second_opening_keeps_the_first_in_step_with_other_processes(tmp_path):
    path = tmp_path / "store.sqlite"
    with closing(Sqlite(path)) as first:
        with first.writing() as connection:
            connection.run("CREATE TABLE t (n)")
        Sqlite(path).close()
        for written in (1, 2, 3):
            subprocess.run([sys.executable, "-c", WRITE, path], check=True)
            with first.writing() as connection:
                assert connection.value("SELECT count(*) FROM t") == written
    assert path.stat().st_mode & 0o777 == 0o600
