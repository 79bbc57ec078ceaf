"""Transactions and the format version, whichever database is beneath."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from typing import Any

from ruleweir.adapters.store.connection import Connection
from ruleweir.adapters.store.pool import Pool
from ruleweir.adapters.store.tables import FORMAT
from ruleweir.errors import Refused, RuleweirError


class Database(ABC):
    """A SQL database with one writer at a time, so serial numbers become visible in order.

    Call `upgrade` first, then `reading` and `writing` from any thread, and `close` last. An outage
    raises `Unavailable`, and a write after the worker's lease has ended raises `LeaseLost`.
    """

    is_shared: bool
    """Whether other nodes may use it."""
    _dialect: str
    """SQLAlchemy's name for it."""
    _has_format: str
    """A query for whether there is a table `ruleweir_format`."""

    def __init__(self, name: str, readers: Pool, writers: Pool) -> None:
        self.name = name
        self.worker = ""
        """If set, nothing is written once this worker has lost its lease."""
        self._readers = readers
        self._writers = writers
        self._writing = threading.Lock()

    @abstractmethod
    def clock(self) -> int:
        """The store's time."""

    @abstractmethod
    def lock(self, key: str, cancelled: threading.Event) -> AbstractContextManager[None]: ...

    @abstractmethod
    def disconnect(self, connection: Connection, worker: str) -> None:
        """Free the locks of a worker that has lost its lease."""

    @abstractmethod
    def _begin(self, connection: Connection, *, writing: bool) -> None: ...

    @abstractmethod
    def _explain(self, error: Exception) -> RuleweirError | None:
        """Translate a driver's error that people can act on. Return None for any other."""

    def room(self) -> int | None:
        """Return how many more bytes it can take, or None if a server looks after the space."""
        return None

    def reading(self, *, once: bool = False) -> AbstractContextManager[Connection]:
        """Open a transaction that sees one moment. With `once`, a lone read goes without one."""
        return self._transaction(self._readers, writing=False, begin=not once)

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        # Our own threads queue here, which is quicker than in the database.
        with self._writing, self._transaction(self._writers, writing=True) as connection:
            yield connection

    def upgrade(self) -> None:
        found = ""
        with self.reading() as connection:
            if connection.value(self._has_format):
                found = connection.value("SELECT version_num FROM ruleweir_format") or ""
        if found == FORMAT:
            return
        if found > FORMAT:
            raise Refused(
                f"{self.name} is in store format {found}, and this Ruleweir reads up to "
                f"{FORMAT}. Run the newer Ruleweir that wrote it."
            )
        from ruleweir.adapters.store.migrate import migrate  # Slow to import, and seldom needed.

        with self._explained(), closing((own := self._writers.connect()).driver):
            migrate(self._dialect, own.driver, partial(self._begin, own, writing=True))

    def close(self) -> None:
        self._readers.close()
        self._writers.close()

    def reconnect(self) -> None:
        self._readers.clear()
        self._writers.clear()

    @contextmanager
    def _transaction(
        self, pool: Pool, *, writing: bool, begin: bool = True
    ) -> Iterator[Connection]:
        with self._explained():
            connection, generation = pool.take()
            try:
                if begin:
                    self._begin(connection, writing=writing)
                yield connection
                connection.driver.commit()
            except BaseException:
                self._roll_back(connection)
                raise
            finally:
                pool.give_back(connection, generation)

    def _roll_back(self, connection: Connection) -> None:
        try:
            connection.driver.rollback()
        except Exception:
            self.reconnect()  # It is broken, and after a server's restart so are the idle ones.

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if explained := self._explain(error):
                raise explained from error
            raise


class Queries:
    """The base of each group of queries that `SqlStore` is made of.

    `_rows`, `_column` and `_value` each run one query in a transaction of its own.
    """

    database: Database
    node: str

    def _rows(self, sql: str, *values: Any) -> list[Any]:
        with self.database.reading() as connection:
            return connection.rows(sql, *values)

    def _column(self, sql: str, *values: Any) -> list[Any]:
        return [row[0] for row in self._rows(sql, *values)]

    def _value(self, sql: str, *values: Any) -> Any:
        return next(iter(self._column(sql, *values)), None)
