"""Writing a batch to a table, with the rows that the database refuses set aside."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import Any

from sqlalchemy import (
    Connection,
    MetaData,
    Table,
    create_engine,
    event,
    exc,
    false,
    insert,
    make_url,
    null,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite

from ruleweir.action import BadMessage, Batch, Cancelled, Context, NeedsAttention, Unavailable
from ruleweir.language.json_text import write_json
from ruleweir_actions.sql import faults
from ruleweir_actions.sql.rows import Row, RowMaker, bound_type
from ruleweir_actions.sql.settings import SqlSettings


class Writer:
    def __init__(self, settings: SqlSettings) -> None:
        self._settings = settings
        url, seconds = make_url(settings.url), math.ceil(settings.io_timeout / 1000)
        self._dialect = url.get_backend_name()
        limits: dict[str, dict[str, Any]] = {
            "postgresql": {"connect_timeout": seconds, "tcp_user_timeout": settings.io_timeout},
            "sqlite": {"timeout": seconds, "isolation_level": None},
        }
        self._engine = create_engine(
            url,
            connect_args=limits.get(self._dialect, {}),
            hide_parameters=True,
            pool_pre_ping=True,
            max_overflow=-1,
            json_serializer=lambda value: write_json(value).decode(),
        )
        if url.get_driver_name() == "psycopg":
            event.listen(self._engine, "connect", _prepare_nothing_behind_a_pooler, insert=True)
        self._table: Table | None = None

    def close(self) -> None:
        self._engine.dispose()

    def write(self, context: Context, batch: Batch, rejected: dict[int, str]) -> int:
        with self._transaction() as connection:
            written = self._write(connection, batch, rejected)
            if context.cancelled.is_set():
                raise Cancelled("the attempt was cancelled")
            return written

    def rehearse(self) -> None:
        """Insert no rows, so that the database judges the statement, and roll that back."""
        url = self._engine.url
        # To connect would make the file.
        is_path = self._dialect == "sqlite" and "uri" not in url.query
        if is_path and not os.path.exists(url.database or ""):
            raise NeedsAttention(f'there is no file "{url.database}". Correct the URL.')
        try:
            with self._transaction() as connection:
                table = self._reflect(connection)
                key = self._key(table)
                plain = [c.name for c in table.c if not (c.identity or c.computed or c.name in key)]
                names = [*key, *plain[:1]]
                nothing = select(*(null() for _ in names)).where(false())
                statement = self._statement(table, frozenset(names))
                connection.execute(statement.from_select(names, nothing))
                connection.rollback()
        except NeedsAttention as error:
            if str(error).endswith("."):
                raise
            raise NeedsAttention(
                f'{error}. Check the URL, the user\'s grants, and that "key" has a unique index.'
            ) from None

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                if self._dialect == "postgresql":
                    connection.exec_driver_sql(
                        f"SET LOCAL statement_timeout = {self._settings.io_timeout:d}"
                    )
                elif self._dialect == "sqlite":
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
        except exc.NoSuchTableError:
            raise NeedsAttention(
                f'there is no table "{self._settings.table}". Create it, or correct the name.'
            ) from None
        except exc.DBAPIError as error:
            self._table = None
            if faults.is_read_only(error):
                self._engine.dispose()  # A new connection may reach the new primary.
            kind = Unavailable if faults.is_outage(error) else NeedsAttention
            raise kind(faults.first_line(error)) from None

    def _reflect(self, connection: Connection) -> Table:
        settings = self._settings
        table = Table(
            settings.table,
            MetaData(),
            schema=settings.table_schema or None,
            autoload_with=connection,
            resolve_fks=False,
        )
        for column in table.columns:
            column.type = bound_type(column.type)
        self._key(table)
        return table

    def _key(self, table: Table) -> list[str]:
        """As the table spells it: like a message's keys, it matches in any case."""
        exact = {column.name: column.name for column in table.columns}
        names, key = {name.lower(): name for name in exact} | exact, []
        for name in self._settings.key:
            if not (column := names.get(name) or names.get(name.lower())):
                raise NeedsAttention(f'the table has no column "{name}" for "key". Correct it.')
            key.append(column)
        return key

    def _write(self, connection: Connection, batch: Batch, rejected: dict[int, str]) -> int:
        table, fresh = self._table, self._table is None
        if table is None:
            table = self._table = self._reflect(connection)
        maker = RowMaker(table, self._dialect, ignore_extra=self._settings.extra_fields == "ignore")
        written = 0
        with connection.begin_nested() as attempt:
            for chunk in batch.chunks():
                messages = list(batch.reader.map_records(maker.row, chunk, rejected, exact=True))
                written += self._insert(connection, table, messages, rejected)
            if fresh or not rejected:
                return written
            attempt.rollback()
        # The table may have gained a column since it was looked at.
        self._table = None
        rejected.clear()
        return self._write(connection, batch, rejected)

    def _insert(
        self,
        connection: Connection,
        table: Table,
        messages: list[tuple[int, list[Row]]],
        rejected: dict[int, str],
    ) -> int:
        rows = [row for _, some in messages for row in some]
        try:
            with connection.begin_nested():
                # Rows that lack a key must get its column's default, so each shape is a statement.
                for shape, same in groupby(rows, frozenset):
                    connection.execute(self._statement(table, shape), list(same))
        except (exc.StatementError, BadMessage, UnicodeEncodeError) as error:
            if isinstance(error, exc.DBAPIError) and not faults.is_about_a_row(error):
                raise
            if len(messages) == 1:
                rejected[messages[0][0]] = faults.first_line(error)
                return 0
            half = len(messages) // 2
            return sum(
                self._insert(connection, table, part, rejected)
                for part in (messages[:half], messages[half:])
            )
        return len(rows)

    def _statement(self, table: Table, shape: frozenset[str]) -> Any:
        if not (key := self._key(table)):
            return insert(table)
        statement: Any = (postgresql if self._dialect == "postgresql" else sqlite).insert(table)
        if changes := {name: statement.excluded[name] for name in sorted(shape - set(key))}:
            return statement.on_conflict_do_update(index_elements=key, set_=changes)
        return statement.on_conflict_do_nothing(index_elements=key)


def _prepare_nothing_behind_a_pooler(driver: Any, _: object) -> None:
    """A pooler makes up the process id, and may run another client's statement of the same name."""
    if driver.execute("SELECT pg_backend_pid()").fetchone() != (driver.info.backend_pid,):
        driver.prepare_threshold = None
    driver.rollback()
