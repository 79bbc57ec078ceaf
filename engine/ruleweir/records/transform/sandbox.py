"""A DuckDB database that reaches nothing outside itself, and the limits on its queries."""

import fcntl
import os
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from ruleweir.errors import Cancelled
from ruleweir.records.transform.base import Runaway

Connection = duckdb.DuckDBPyConnection

MEMORY = 384 * 2**20
SECONDS = 10.0
_BYTES_A_SECOND = 2**20
"""A query gets one more second for each this many bytes of records."""
_LOOK_SECONDS = 0.05
_SPILL_PREFIX = "spill-"
_SETTLED_SECONDS = 60
OFFLINE: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    # A query then runs in its caller's thread alone, and gives its rows in the same order each
    # time. An action that resumes a batch relies on that order.
    "threads": 1,
}


def connect(spill: str = "", memory: int = MEMORY) -> Connection:
    """Open a database in memory. It can touch no file, except to spill into that directory."""
    database = duckdb.connect(
        config=OFFLINE | {"memory_limit": f"{memory}B", "temp_directory": spill}
    )
    database.execute(
        "SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false; "
        "SET enable_external_access = false; SET lock_configuration = true"
    )
    return database


class SpillDirectory:
    """A directory for one database. Its lock tells it from one that a crash has left behind."""

    def __init__(self, parent: Path) -> None:
        for path in parent.glob(f"{_SPILL_PREFIX}*"):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _SETTLED_SECONDS:
                    _remove(path, _lock(path))
        self.path = Path(tempfile.mkdtemp(prefix=_SPILL_PREFIX, dir=parent))
        self._lock = _lock(self.path)

    def remove(self) -> None:
        _remove(self.path, self._lock)


def _lock(path: Path) -> int:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _remove(path: Path, lock: int) -> None:
    shutil.rmtree(path, ignore_errors=True)
    os.close(lock)


class Allowance:
    """The processor time that one query may use. A busy machine or a slow disk costs it nothing."""

    def __init__(self, seconds: float | None, cancelled: threading.Event) -> None:
        """Call this in the query's thread. With no `seconds`, the limit grows with the records."""
        self.bytes_read = 0
        self._fixed, self._cancelled = seconds, cancelled
        if sys.platform == "darwin":  # It cannot read another thread's processor time.
            self._clock = time.CLOCK_MONOTONIC
        else:
            self._clock = time.pthread_getcpuclockid(threading.get_ident())
        self._began = time.clock_gettime(self._clock)

    def overrun(self) -> Exception | None:
        """Return the error with which the query must stop, if it must."""
        if self._cancelled.is_set():
            return Cancelled("the attempt was cancelled")
        seconds = self._fixed or SECONDS + self.bytes_read // _BYTES_A_SECOND
        if time.clock_gettime(self._clock) - self._began < seconds:
            return None
        return Runaway(
            f"the query was stopped after {seconds:g} s. Look for a join with no condition or a "
            'recursion with no end, or give the transform a longer "timeout".'
        )


class Watchdog:
    """Interrupts the queries that overrun. Its thread ends when none has run for a moment."""

    def __init__(self) -> None:
        self._watched: dict[Allowance, Connection] = {}
        self._lock = threading.Lock()
        self._is_awake = False

    @contextmanager
    def watching(self, connection: Connection, allowance: Allowance) -> Iterator[None]:
        with self._lock:
            self._watched[allowance] = connection
            if not self._is_awake:
                threading.Thread(target=self._watch, name="transform-limits", daemon=True).start()
                self._is_awake = True
        try:
            yield
        finally:
            with self._lock:
                del self._watched[allowance]

    def _watch(self) -> None:
        while True:
            time.sleep(_LOOK_SECONDS)
            with self._lock:
                if not self._watched:
                    self._is_awake = False
                    return
                for allowance, connection in self._watched.items():
                    if allowance.overrun():
                        connection.interrupt()
