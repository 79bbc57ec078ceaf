"""MariaDB, and PgBouncer in front of PostgreSQL."""

from contextlib import closing, suppress

import pymysql

from tests.support.ports import listens
from tests.support.sinks import Daemon
from tests.support.waiting import until


class MariaDb(Daemon):
    def __init__(self):
        super().__init__()
        self.url = f"mariadb+pymysql://tests@127.0.0.1:{self.port}/tests"
        self.spawn(
            "/usr/sbin/mariadbd",
            "--no-defaults",
            "--skip-grant-tables",
            f"--datadir={self.directory}",
            f"--socket={self.directory}/socket",
            "--bind-address=127.0.0.1",
            f"--port={self.port}",
            "--innodb-log-file-size=4M",
        )

        def answers():
            with suppress(pymysql.OperationalError):
                return self.sql("SELECT 1")

        until(answers)
        self.sql("CREATE DATABASE tests")

    def sql(self, statement):
        options = {"user": "tests", "autocommit": True}
        with closing(pymysql.connect(host="127.0.0.1", port=self.port, **options)) as connection:
            cursor = connection.cursor()
            cursor.execute(statement)
            return list(cursor.fetchall())

    def stop(self):
        self.process.kill()
        self.process.wait()


class PgBouncer(Daemon):
    """In transaction mode, and it hands out the server's connections in turn."""

    def __init__(self, postgres):
        super().__init__()
        self._postgres = postgres
        (self.directory / "users").write_text('"tests" ""\n')
        (self.directory / "conf").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\n"
            "unix_socket_dir =\nauth_type = trust\nauth_file = users\n"
            "pool_mode = transaction\nserver_round_robin = 1\n"
        )
        self.spawn("/usr/sbin/pgbouncer", "conf")
        until(lambda: listens(self.port))

    def before(self, url):
        return url.replace(f":{self._postgres.port}/", f":{self.port}/")

    def stop(self):
        self.process.kill()
        self.process.wait()
