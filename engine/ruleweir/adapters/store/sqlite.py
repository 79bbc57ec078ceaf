"""The store of a single node: a SQLite file."""

import hashlib
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from ruleweir.adapters import disk
from ruleweir.adapters.store.connection import Connection, Cursor, Row
from ruleweir.adapters.store.database import Database
from ruleweir.adapters.store.pool import Pool
from ruleweir.errors import Cancelled, Refused, RuleweirError, Unavailable

# With many rules, each transaction that writes touches pages all over the indexes. It also empties
# the readers' caches, which between two of them need hold only the rules, for a search.
_WRITER_CACHE_KIB, _READER_CACHE_KIB = 16_384, 8192
_IDLE_READERS = 4
_LOG_BYTES = 64 * 2**20
_NO_ROOM = 2**20


class _Connection(Connection):
    driver: sqlite3.Connection

    def __init__(self, path: Path, cache_kib: int, log_bytes: int) -> None:
        self.driver = sqlite3.connect(
            path, timeout=30, isolation_level=None, check_same_thread=False
        )
        try:
            self.run("PRAGMA journal_mode = WAL")
            self.run("PRAGMA synchronous = FULL")
            self.run(f"PRAGMA cache_size = -{cache_kib}")
            self.run(f"PRAGMA wal_autocheckpoint = {min(4000, log_bytes // 4096)}")
            self.run(f"PRAGMA journal_size_limit = {log_bytes}")
        except BaseException:
            self.driver.close()
            raise

    def _execute(self, sql: str, values: Row) -> Cursor:
        return self.driver.execute(sql, values)


class Sqlite(Database):
    is_shared = False
    _dialect = "sqlite://"
    _has_format = "SELECT count(*) FROM sqlite_master WHERE name = 'ruleweir_format'"

    def __init__(self, path: Path) -> None:
        # A file that exists is left alone. Closing it would drop the locks of this process's other
        # connections, and the next process to leave would then delete the log that they use.
        with suppress(FileExistsError), disk.opened(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL):
            pass  # Dead letters hold users' messages, so only the owner may read the file.
        self._directory = path.absolute().parent
        # What the write-ahead log keeps between transactions must not crowd a small disk.
        log_bytes = min(_LOG_BYTES, shutil.disk_usage(self._directory).total // 32 or _LOG_BYTES)
        readers = Pool(
            partial(_Connection, path.absolute(), _READER_CACHE_KIB, log_bytes), _IDLE_READERS
        )
        writer = Pool(partial(_Connection, path.absolute(), _WRITER_CACHE_KIB, log_bytes), 1)
        super().__init__(str(path), readers, writer)
        self._locks = path.absolute().with_name("locks")

    def clock(self) -> int:
        return time.time_ns() // 1_000_000

    def room(self) -> int | None:
        """Return the free bytes. Freed pages count only as far as the disk can hold the log."""
        usage = shutil.disk_usage(self._directory)
        with self.reading() as connection:
            pages, size = (
                connection.value(f"PRAGMA {it}") for it in ("freelist_count", "page_size")
            )
        return usage.free + min(int(pages * size), usage.free) if usage.total else None

    @contextmanager
    def lock(self, key: str, cancelled: threading.Event) -> Iterator[None]:
        disk.make_directory(self._locks)
        path = self._locks / hashlib.sha256(key.encode()).hexdigest()[:32]
        with disk.opened(path, os.O_RDWR | os.O_CREAT) as descriptor:
            while not disk.try_lock(descriptor):
                if cancelled.wait(0.01):
                    raise Cancelled("it was cancelled while it waited for a lock")
            yield

    def disconnect(self, connection: Connection, worker: str) -> None:
        """Do nothing: a worker is replaced only once its process, and so its locks, have ended."""

    def _begin(self, connection: Connection, *, writing: bool) -> None:
        connection.run("BEGIN IMMEDIATE" if writing else "BEGIN")

    def _explain(self, error: Exception) -> RuleweirError | None:
        if isinstance(error, sqlite3.OperationalError):
            with suppress(OSError):
                if shutil.disk_usage(self._directory).free < _NO_ROOM:
                    return Unavailable(
                        f"the store {self.name} cannot be used: its disk is full ({error}). Free "
                        "some space on it, or enlarge it."
                    )
            return Unavailable(f"the store {self.name} cannot be used: {error}")
        if type(error) is sqlite3.DatabaseError:
            return Refused(f"the store {self.name} is damaged: {error}. Restore it from a backup.")
        return None
