"""A transform that is a query in DuckDB."""

import json
import re
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from ruleweir.errors import NeedsAttention
from ruleweir.records.transform import sandbox
from ruleweir.records.transform.base import BadRow, Job, Runaway, Transform, UnknownColumn
from ruleweir.records.transform.long_values import guards
from ruleweir.records.transform.lookups import Lookups
from ruleweir.records.transform.result_types import as_plain, plain_schema
from ruleweir.records.transform.sandbox import Allowance, Connection, SpillDirectory, Watchdog
from ruleweir.records.transform.statement import RECORDS, parse, plainly
from ruleweir.records.transform.tables import Records, Shelf

_ROWS_AT_ONCE = 8192
_LARGEST_RESULT = 2**30
_LARGEST_GROWTH = 20
"""A result may have `_LARGEST_RESULT` bytes, and this many more for each byte of its records."""
_UNKNOWN_COLUMN = re.compile(
    r'Referenced (?:column|table) "?(.+?)"? (?:was )?not found|does not have a column named "(.+?)"'
    r'|Column "(.+?)" (?:in \w+ list not found|does not exist on)|Could not find key "(.+?)"'
)
_ABOUT_A_VALUE = ("Conversion Error", "Invalid Input Error", "Out of Range Error")
_watchdog = Watchdog()


class SqlTransform(Transform):
    """Runs one query over many batches. It keeps its database, lookups and connections."""

    def __init__(
        self,
        sql: str,
        directory: Path | None,
        *,
        parameters: Mapping[str, Any] | None = None,
        lookups: Mapping[str, Path] | None = None,
        seconds: float | None = None,
        memory: int | None = None,
    ) -> None:
        """What does not fit in memory goes below `directory`. Raises ValueError for bad SQL."""
        self._statement = parse(sql)
        self.metadata = self._statement.metadata
        self.names_rescued = self._statement.names_rescued
        self._parameters = {name.lower(): value for name, value in (parameters or {}).items()}
        self._seconds, self._memory = seconds, memory or sandbox.MEMORY
        spill = SpillDirectory(directory) if directory else None
        self._database = sandbox.connect(str(spill.path) if spill else "", self._memory)
        for guard in guards(self._statement.functions):
            self._database.execute(guard)
        self._lookups = Lookups(lookups or {})
        self._idle: deque[_Session] = deque()
        self._opening = threading.Lock()
        self._close = weakref.finalize(self, _close, self._database, spill)

    def close(self) -> None:
        self._close()

    def run(self, records: Records, job: Job) -> Shelf:
        with self._session(records, job) as (session, allowance):
            answer = session.connection.sql(session.query, params=self._values(job))
            kinds = zip(answer.columns, answer.types, strict=True)
            sums = tuple(name for name, kind in kinds if kind.id == "hugeint")
            with answer.to_arrow_reader(_ROWS_AT_ONCE) as reader:
                result = Shelf(plain_schema(reader.schema, sums), job.scratch)
                for batch in reader:
                    result.add(as_plain(batch, result.schema))
                    if result.size > _LARGEST_RESULT + _LARGEST_GROWTH * allowance.bytes_read:
                        raise Runaway(
                            f"the query was stopped at {result.rows:,} rows, which is over "
                            f"{result.size >> 30} GiB. Look for a join with no condition."
                        )
        return result

    def fields_read(self, records: Records, job: Job) -> list[str] | None:
        with self._session(records, job) as (session, _):
            explain = f"EXPLAIN (FORMAT JSON) {self._statement.text}"
            ((_, plan),) = session.connection.execute(explain, self._values(job)).fetchall()
        steps, paths = json.loads(plan), list[str]()
        for step in steps:
            steps += step["children"]
            if "ARROW_SCAN" in step["name"]:
                read = step["extra_info"].get("Projections", [])
                paths += [read] if isinstance(read, str) else read
        return list(filter(None, paths))

    def hides(self, field: str) -> bool:
        return field.lower() in self._statement.hidden

    def _values(self, job: Job) -> dict[str, Any] | None:
        known = {**job.values, **self._parameters}
        return {name: known[name] for name in self._statement.parameters} or None

    @contextmanager
    def _session(self, records: Records, job: Job) -> Iterator[tuple["_Session", Allowance]]:
        try:
            session = self._idle.pop()
        except IndexError:
            with self._opening:
                session = _Session(self._database.cursor(), self._statement.text)
        self._lookups.refresh(session.connection)
        allowance = Allowance(self._seconds, job.cancelled)
        try:
            session.read_from(records, allowance)
            with _watchdog.watching(session.connection, allowance):
                yield session, allowance
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            raise session.source.error or allowance.overrun() or self._explain(error) from None
        finally:
            session.source.forget()
            self._idle.append(session)

    def _explain(self, error: Exception) -> Exception:
        # An error after the first rows comes through Arrow, and keeps only its text.
        kind, said = str(error).partition(":")[0], plainly(error)
        if kind == "Out of Memory Error":
            return Runaway(
                f"the query needs more than {self._memory >> 20} MiB of memory. A median or a list "
                'of each group cannot spill to disk. Give the transform more "memory".'
            )
        if kind == "Binder Error" and (found := _UNKNOWN_COLUMN.search(said)):
            name = next(filter(None, found.groups()))
            return UnknownColumn(f"the query failed: {said}", name, is_nested=bool(found[4]))
        if kind.startswith("[Errno"):
            return error
        return (BadRow if kind in _ABOUT_A_VALUE else NeedsAttention)(f"the query failed: {said}")


class _Source:
    """The table `records` of one connection. Changing what it gives costs DuckDB nothing."""

    def __init__(self, schema: pa.Schema | None) -> None:
        self.schema = schema
        self.batches: Callable[[], Iterator[pa.RecordBatch]] = lambda: iter(())
        self.error: Exception | None = None
        """What the records raised. DuckDB would keep only its text, and an outage has a type."""

    def forget(self) -> None:
        self.batches, self.error = lambda: iter(()), None

    def __arrow_c_schema__(self) -> object:
        assert self.schema is not None
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self.schema, self.batches()).__arrow_c_stream__()


class _Session:
    """A connection with the query parsed, for one run at a time."""

    def __init__(self, connection: Connection, sql: str) -> None:
        self.connection = connection
        (self.query,) = connection.extract_statements(sql)
        self.source = _Source(None)

    def read_from(self, records: Records, allowance: Allowance) -> None:
        if self.source.schema is None or not self.source.schema.equals(records.schema):
            source = _Source(records.schema)
            self.connection.register(RECORDS, source)
            self.source = source

        def batches() -> Iterator[pa.RecordBatch]:
            size = 0
            try:
                for batch in records.batches():
                    size += batch.get_total_buffer_size()
                    # A recursion reads the records again and again, and earns nothing by it.
                    allowance.bytes_read = max(allowance.bytes_read, size)
                    yield batch
            except Exception as error:
                self.source.error = error
                raise

        self.source.batches = batches


def _close(database: Connection, spill: SpillDirectory | None) -> None:
    database.close()
    if spill:
        spill.remove()
