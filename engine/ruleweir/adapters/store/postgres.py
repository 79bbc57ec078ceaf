"""The store of several nodes: a PostgreSQL database."""

import threading
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

from xxhash import xxh3_64_intdigest

from ruleweir.adapters.store.connection import Connection, Cursor, Row
from ruleweir.adapters.store.database import Database
from ruleweir.adapters.store.pool import Pool
from ruleweir.errors import Cancelled, LeaseLost, Refused, RuleweirError, Unavailable
from ruleweir.language.secrets import mask

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
except ImportError:
    raise Refused("--store needs an extra: pip install 'ruleweir[postgres]'") from None

_DEFAULTS = {"connect_timeout": "5", "keepalives_idle": "10", "tcp_user_timeout": "20000"}
# Nothing is set for a whole session, since a pooler may give each transaction another one.
_SETTINGS = (
    "SET LOCAL lock_timeout = '2s'; SET LOCAL idle_in_transaction_session_timeout = '10min'; "
    "SET LOCAL synchronous_commit = on"
)
_WRITERS_LOCK = 0x52574C4B
_NOW = "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint"
# A process that is frozen or cut off in the middle of a write would hold up every other.
_END_STALLED_WRITER = f"""
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND classid = 0 AND objid = {_WRITERS_LOCK}
    AND datname = current_database() AND usename = session_user AND wait_event_type = 'Client'
    AND state_change < clock_timestamp() - interval '4s'
"""
_CLOCK_SLACK_MS = 20
_ANSWER_SECONDS = 60
_MOST_IDLE, _MOST_BUSY = 5, 20
_MOST_PREPARED_VALUES = 64


class _Driver(psycopg.Connection[Any]):
    """A connection with a timeout for answers, since the kernel does not notice a silent proxy."""

    def wait(self, gen: Generator[Any, Any, Any], *more: Any, **options: Any) -> Any:
        return super().wait(self._in_time(gen), *more, **options)

    def _in_time(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        deadline, ready = time.monotonic() + _ANSWER_SECONDS, None
        try:
            while ready or time.monotonic() < deadline:
                ready = yield steps.send(ready)
        except StopIteration as done:
            return done.value
        self.pgconn.finish()
        raise psycopg.OperationalError(f"no answer in {_ANSWER_SECONDS} s")


class _Connection(Connection):
    driver: psycopg.Connection[Any]

    def __init__(self, driver: psycopg.Connection[Any]) -> None:
        self.driver = driver
        try:
            # A pooler makes up the process id, and would mix up clients' prepared statements.
            if self.value("SELECT pg_backend_pid()") != driver.info.backend_pid:
                driver.prepare_threshold = None
        except BaseException:
            driver.close()
            raise

    def _execute(self, sql: str, values: Row) -> Cursor:
        if not values:
            return self.driver.execute(sql)
        # A statement is prepared anew for each mix of integer widths, which long ones never repeat.
        prepare = None if len(values) <= _MOST_PREPARED_VALUES else False
        return self.driver.execute(sql.replace("?", "%s"), values, prepare=prepare)


class Postgres(Database):
    is_shared = True
    _dialect = "postgresql+psycopg://"
    _has_format = "SELECT to_regclass('ruleweir_format') IS NOT NULL"

    def __init__(self, url: str) -> None:
        try:
            options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url)
        except psycopg.Error:
            options = {}
        if (
            not options
            or "://" not in url
            or "@" in f"{options.get('host')}{options.get('dbname')}"
        ):
            # The text is not repeated: it may hold a password where no URL has one.
            raise Refused(
                "--store is not a PostgreSQL URL. Write it as postgresql://user:password@localhost/"
                "ruleweir, and percent-encode any of / ? @ % in the password."
            )

        def connect() -> psycopg.Connection[Any]:
            named: dict[str, Any] = options | {"application_name": _application(self.worker)}
            return _Driver.connect(**named, autocommit=True, client_encoding="utf8")

        pool = Pool(lambda: _Connection(connect()), _MOST_IDLE)
        server = ":".join(filter(None, (options.get("host"), options.get("port"))))
        super().__init__(f"postgresql://{server}/{options.get('dbname', '')}", pool, pool)
        self._readers_at_once = threading.Semaphore(_MOST_BUSY - 1)
        self._ahead: int | None = None
        self._lock_holders = Pool(pool.connect, most_idle=1)

    @contextmanager
    def reading(self, *, once: bool = False) -> Iterator[Connection]:
        """Read, with a limit on readers at once, since all nodes share the server's connections."""
        with self._readers_at_once, super().reading(once=once) as connection:
            yield connection

    def clock(self) -> int:
        """Return the server's time, kept by a monotonic clock that each write corrects."""
        if self._ahead is None:
            with self.reading() as connection:
                self._set_clock(connection)
        return _monotonic_ms() + (self._ahead or 0)

    @contextmanager
    def lock(self, key: str, cancelled: threading.Event) -> Iterator[None]:
        """Hold a lock on a connection of its own, so that holders cannot use up the pool."""
        number = xxh3_64_intdigest(key.encode()) >> 1
        with self._explained():
            connection, generation = self._lock_holders.take()
        holder = cast(psycopg.Connection[Any], connection.driver)
        try:
            with self._explained():
                while not _try_lock(holder, number):
                    if cancelled.wait(0.01):
                        raise Cancelled("it was cancelled while it waited for a lock")
            yield
        finally:
            with suppress(psycopg.OperationalError):
                holder.rollback()
            if holder.closed:
                self._lock_holders.clear()
            self._lock_holders.give_back(connection, generation)

    def disconnect(self, connection: Connection, worker: str) -> None:
        connection.run(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE application_name = ? AND usename = session_user AND pid <> pg_backend_pid()",
            _application(worker),
        )

    def close(self) -> None:
        self._lock_holders.close()
        super().close()

    def _begin(self, connection: Connection, *, writing: bool) -> None:
        if not writing:
            connection.run(f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_SETTINGS}")
            return
        while not _try_writers_lock(connection):
            connection.run(f"ROLLBACK; {_END_STALLED_WRITER}")
        if not self._set_clock(connection) and self.worker:
            raise LeaseLost("this process was silent for too long, and others have taken its work")

    def _set_clock(self, connection: Connection) -> bool:
        """Correct the clock, and return whether the worker still has its lease."""
        lease = "EXISTS (SELECT FROM workers WHERE id = ?)" if self.worker else "?::text = ''"
        asked = _monotonic_ms()
        now, leased = connection.rows(f"{_NOW}, {lease}", self.worker)[0]
        least, most = now - _monotonic_ms() - _CLOCK_SLACK_MS, now - asked + _CLOCK_SLACK_MS
        if self._ahead is None or not least <= self._ahead <= most:
            self._ahead = (least + most) // 2
        return bool(leased)

    def _explain(self, error: Exception) -> RuleweirError | None:
        if not isinstance(error, psycopg.Error):
            return None
        code = error.sqlstate or ""
        # Class 25 has the read-only transactions of a standby, as during a failover.
        if isinstance(error, psycopg.OperationalError | psycopg.InterfaceError) or code[:2] == "25":
            return self._outage(error)
        if code in ("42501", "42P07", "3F000"):
            return Refused(
                f"the store {self.name} cannot be used: {str(error).splitlines()[0]}. Give "
                "Ruleweir a database of its own, in which its user may create tables."
            )
        return None

    def _outage(self, error: Exception) -> Unavailable:
        reason = mask(str(error).partition("\n")[0])
        return Unavailable(f"the store {self.name} cannot be used: {reason}")


def _try_lock(holder: psycopg.Connection[Any], number: int) -> bool:
    """Try to take a lock, which lasts as long as the transaction that this leaves open."""
    holder.execute(
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 0"
    )
    answer = holder.execute(f"SELECT pg_try_advisory_xact_lock({number})", prepare=False)
    if not (taken := answer.fetchone() == (True,)):
        holder.rollback()
    return taken


def _try_writers_lock(connection: Connection) -> bool:
    try:
        connection.run(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; {_SETTINGS}; "
            f"SELECT pg_advisory_xact_lock({_WRITERS_LOCK})"
        )
    except psycopg.errors.LockNotAvailable:
        return False
    return True


def _application(worker: str) -> str:
    return f"ruleweir {worker}".strip()


def _monotonic_ms() -> int:
    return time.monotonic_ns() // 1_000_000
