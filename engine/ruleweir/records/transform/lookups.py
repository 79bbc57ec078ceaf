"""Further tables for a query, from files beside the rule."""

import glob
import threading
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

import duckdb

from ruleweir.errors import NeedsAttention
from ruleweir.records.transform.sandbox import MEMORY, OFFLINE, Connection
from ruleweir.records.transform.spec import LOOKUP_READERS
from ruleweir.records.transform.statement import plainly

_LARGEST_FILE = 256 * 2**20


class Lookups:
    """Keeps a table in a database for each file, and fills it again when the file changes."""

    def __init__(self, files: Mapping[str, Path]) -> None:
        self._files = files
        self._loaded: dict[str, tuple[int, int, int]] = {}
        self._lock = threading.Lock()

    def refresh(self, connection: Connection) -> None:
        with self._lock:
            for name, path in self._files.items():
                try:
                    found = path.stat()
                    version = (found.st_ino, found.st_mtime_ns, found.st_size)
                    if found.st_size > _LARGEST_FILE:
                        raise OSError(0, f"it is over {_LARGEST_FILE >> 20} MiB")
                    if version != self._loaded.get(name):
                        _load(connection, name, path)
                        self._loaded[name] = version
                except (OSError, duckdb.Error) as error:
                    why = getattr(error, "strerror", None) or plainly(error)[:400]
                    raise NeedsAttention(
                        f'the lookup "{name}" cannot be read from {path}: {why}. Correct the file.'
                    ) from None


def _load(connection: Connection, name: str, path: Path) -> None:
    """The query's own database can open no file, so another one reads it."""
    settings = OFFLINE | {"memory_limit": f"{MEMORY}B", "temp_directory": ""}
    with closing(duckdb.connect(config=settings)) as reader:
        reader.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        query = f"FROM {LOOKUP_READERS[path.suffix.lower()]}"
        rows = reader.sql(query, params=[glob.escape(str(path))]).to_arrow_table()
    connection.register("the lookup", rows)
    try:
        connection.execute(f'CREATE OR REPLACE TABLE "{name}" AS FROM "the lookup"')
    finally:
        connection.unregister("the lookup")
