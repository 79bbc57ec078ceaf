"""Writing a batch to a table, with the rows that the database refuses set aside."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from sqlalchemy import (
    Connection,
    MetaData,
    Table,
    create_engine,
    event,
    exc,
    false,
    make_url,
    null,
    select,
)

from ruleweir.action import BadMessage, Batch, Context, NeedsAttention, Unavailable
from ruleweir.language.json_text import write_json
from ruleweir.model import envelope
from ruleweir.records.row_chunk import BINARY_HEADER, binary_fields
from ruleweir_actions.sql import faults
from ruleweir_actions.sql.changes import RowChange, TableChanges
from ruleweir_actions.sql.deleted_keys import DeletedKeys
from ruleweir_actions.sql.rows import bound_type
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
        self._deleted = None
        if settings.newer_by and settings.delete_when:
            place = (url.host, url.port, url.database, settings.table_schema, settings.table)
            self._deleted = DeletedKeys(
                (*place, settings.key, settings.newer_by), settings.keep_deletes
            )

    def close(self) -> None:
        self._engine.dispose()

    def write(self, context: Context, batch: Batch, rejected: dict[int, str]) -> int:
        deletes = self._deleted.held(context) if self._deleted else nullcontext()
        with deletes, self._transaction() as connection:
            written = self._write(connection, context, batch, rejected)
            context.raise_if_cancelled()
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
                changes = TableChanges(table, self._dialect, self._settings)
                key = changes.key
                plain = [c.name for c in table.c if not (c.identity or c.computed or c.name in key)]
                names = [*key, *plain[:1]]
                nothing = select(*(null() for _ in names)).where(false())
                statement = changes.statement(frozenset(names))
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
        return table

    def _write(
        self, connection: Connection, context: Context, batch: Batch, rejected: dict[int, str]
    ) -> int:
        table, fresh = self._table, self._table is None
        table = self._reflect(connection) if table is None else table
        changes = TableChanges(table, self._dialect, self._settings, self._deleted)
        self._table, written = table, 0
        with connection.begin_nested() as attempt:
            for chunk in batch.chunks():
                read = batch.reader.scope_reader(changes.expressions, chunk.envelopes, exact=True)
                messages, typed = [], binary_fields(chunk)
                for number, *sent in zip(chunk.numbers, chunk.bodies, chunk.envelopes, strict=True):
                    binary = typed or (changes.has_binary and _labelled_binary(sent[1])) or ()
                    try:
                        made = [changes.change(scope, binary) for scope in read(*sent)]
                        messages.append((number, made))
                    except BadMessage as error:
                        rejected[number] = str(error)
                written += _apply(connection, changes, messages, rejected)
            if fresh or not rejected:
                if self._deleted:  # Before the commit: if that fails, the deletes are tried again.
                    self._deleted.add(context, changes.deletes)
                return written
            attempt.rollback()
        # The table may have gained a column since it was looked at.
        self._table = None
        rejected.clear()
        return self._write(connection, context, batch, rejected)


def _labelled_binary(wrapping: bytes) -> list[str]:
    """The fields that were bytes when this replayed dead letter was a transform's row."""
    names = BINARY_HEADER.encode() in wrapping and envelope.headers(wrapping).get(BINARY_HEADER)
    return names if isinstance(names, list) else []


def _apply(
    connection: Connection,
    changes: TableChanges,
    messages: list[tuple[int, list[RowChange]]],
    rejected: dict[int, str],
) -> int:
    """Apply the messages' changes. If the database refuses one, find it by halves."""
    rows = [row for _, some in messages for row in some]
    try:
        with connection.begin_nested():
            changes.apply(connection, rows)
    except (exc.StatementError, BadMessage, UnicodeEncodeError) as error:
        if isinstance(error, exc.DBAPIError) and not faults.is_about_a_row(error):
            raise
        if len(messages) == 1:
            rejected[messages[0][0]] = faults.first_line(error)
            return 0
        half = len(messages) // 2
        return sum(
            _apply(connection, changes, part, rejected)
            for part in (messages[:half], messages[half:])
        )
    return len(rows)


def _prepare_nothing_behind_a_pooler(driver: Any, _: object) -> None:
    """A pooler makes up the process id, and may run another client's statement of the same name."""
    if driver.execute("SELECT pg_backend_pid()").fetchone() != (driver.info.backend_pid,):
        driver.prepare_threshold = None
    driver.rollback()
