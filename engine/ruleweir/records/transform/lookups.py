"""Further tables for a query, from files beside the rule."""

import csv
import glob
import re
import threading
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from ruleweir.errors import NeedsAttention
from ruleweir.records.transform.sandbox import MEMORY, OFFLINE, Connection
from ruleweir.records.transform.spec import LOOKUP_READERS
from ruleweir.records.transform.statement import plainly

_LARGEST_FILE = 256 * 2**20
_YEAR_FIRST = r"^\s*\d{4}\D"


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
                except (OSError, csv.Error, duckdb.Error) as error:
                    why = getattr(error, "strerror", None) or plainly(error)[:400]
                    raise NeedsAttention(
                        f'the lookup "{name}" cannot be read from {path}: {why}. Correct the file.'
                    ) from None


def _load(connection: Connection, name: str, path: Path) -> None:
    """The query's own database can open no file, so another one reads it."""
    settings = OFFLINE | {"memory_limit": f"{MEMORY}B", "temp_directory": ""}
    with closing(duckdb.connect(config=settings)) as reader:
        reader.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        rows = _read(reader, path)
    connection.register("the lookup", rows)
    try:
        connection.execute(f'CREATE OR REPLACE TABLE "{name}" AS FROM "the lookup"')
    finally:
        connection.unregister("the lookup")


def _read(reader: Connection, path: Path) -> pa.Table:
    def read(options: str = "", *values: object) -> pa.Table:
        query = f"FROM {LOOKUP_READERS[suffix].format(options)}"
        return reader.sql(query, params=[glob.escape(str(path)), *values]).to_arrow_table()

    suffix = path.suffix.lower()
    rows, is_csv = read(), suffix in (".csv", ".tsv")
    if is_csv and rows.num_columns == 1:
        _refuse_uneven_lines(path, rows.column_names[0])
    dates = [
        field.name
        for field in rows.schema
        if pa.types.is_date(field.type) or pa.types.is_timestamp(field.type)
    ]
    if not dates or suffix == ".parquet":
        return rows
    # DuckDB guesses at the order in 01/02/2024 or 10-11-12, so such a column stays text.
    texts = read(", types = ?" if is_csv else ", columns = ?", dict.fromkeys(dates, "VARCHAR"))
    for name in dates:
        if not pc.all(pc.match_substring_regex(texts[name], _YEAR_FIRST)).as_py():
            rows = rows.set_column(rows.column_names.index(name), name, texts[name])
    return rows


def _refuse_uneven_lines(path: Path, header: str) -> None:
    """DuckDB takes a file whose lines have unequal numbers of fields for a single column."""
    if not (separator := re.search(r"[,;\t|]", header)):
        return
    with path.open(newline="", encoding="utf-8-sig") as file:
        lines = csv.reader(file, delimiter=separator[0])
        width = len(next(lines))
        if uneven := next((line for line in lines if line and len(line) != width), None):
            raise csv.Error(
                f"its header has {width} fields, and line {lines.line_num} has {len(uneven)}"
            )
