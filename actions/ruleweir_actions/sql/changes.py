"""What each record does to a table: insert a row, update one, or delete one."""

from collections import ChainMap
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from itertools import groupby
from typing import Any

import msgspec
from sqlalchemy import Connection, Table, and_, bindparam, delete, insert, or_, select, update
from sqlalchemy.dialects import postgresql, sqlite

from ruleweir.action import BadMessage, NeedsAttention
from ruleweir.language.expressions import Expression, Scope
from ruleweir.records.json.documents import as_object
from ruleweir_actions.sql.bulk_insert import FEWEST_ROWS, BulkInsert, bulk_insert
from ruleweir_actions.sql.deleted_keys import DeletedKeys, digest
from ruleweir_actions.sql.rows import Row, RowMaker
from ruleweir_actions.sql.settings import SqlSettings

_BODY = Expression("body")


class RowChange(msgspec.Struct, frozen=True, gc=False):
    row: Row
    deletes: bool = False


class TableChanges:
    """Turns records into changes to one table, and applies them in their order."""

    def __init__(
        self, table: Table, dialect: str, settings: SqlSettings, deleted: DeletedKeys | None = None
    ) -> None:
        self.key = [_column(table, name, "key") for name in settings.key]
        self.deletes: dict[str, Any] = {}
        """The `newerBy` value of each key that was deleted here, by the key's digest."""
        self._table, self._dialect, self._deleted = table, dialect, deleted
        self._newer_by = settings.newer_by and _column(table, settings.newer_by, "newerBy")
        self._delete_when = settings.delete_when
        self._identifying = [*self.key, *filter(None, [self._newer_by])]
        self._maker = RowMaker(
            table,
            dialect,
            ignore_extra=settings.extra_fields == "ignore",
            markers=(settings.delete_when and settings.delete_when.body_fields) or frozenset(),
        )
        self.has_binary = bool(self._maker.binary_columns)
        self._required = {
            one.name
            for one in table.columns
            if not (one.nullable or one.server_default or one.primary_key or one.name in self.key)
        }

    @property
    def expressions(self) -> list[Expression]:
        """What `change` needs in its scope."""
        return [_BODY, *filter(None, [self._delete_when])]

    def change(self, scope: Scope, binary: Collection[str] = ()) -> RowChange:
        """The `binary` fields are bytes in Base64. Raises `BadMessage`."""
        if not (self._delete_when or self._newer_by):
            return RowChange(self._maker.row(as_object(scope["body"]), None, binary))
        deletes = bool(self._delete_when and self._delete_when.holds(scope))
        only = self._identifying if deletes else None
        row = self._maker.row(as_object(scope["body"]), only, binary)
        if deletes or self._newer_by:
            for name in self._identifying:
                if row.get(name) is None:
                    setting = "newerBy" if name == self._newer_by else "key"
                    raise BadMessage(f'it has no value for "{name}", which "{setting}" names')
        return RowChange(row, deletes)

    def apply(self, connection: Connection, changes: Sequence[RowChange]) -> None:
        """If it raises, the caller rolls back, and none of these deletes is remembered."""
        deletes: dict[str, Any] = {}
        if self._deleted:
            changes = list(self._not_outdated(changes, self._deleted, deletes))
        # Rows that lack a key must get its column's default, so each shape is a statement.
        for (keys, is_delete), same in groupby(changes, lambda c: (c.row.keys(), c.deletes)):
            shape, rows = frozenset(keys), [change.row for change in same]
            if is_delete:
                statement = delete(self._table).where(self._is_replaceable())
                connection.execute(statement, list(map(self._bound, rows)))
            elif self.key and not self._required <= shape and shape > set(self.key):
                for row in rows:
                    self._update(connection, row)
            elif len(rows) >= FEWEST_ROWS and (bulk := self._bulk_insert(shape)):
                bulk.execute(connection, rows)
            else:
                connection.execute(self.statement(shape), rows)
        self.deletes.update(deletes)

    def statement(self, shape: frozenset[str]) -> Any:
        """The insert or upsert for rows with these columns."""
        if not self.key:
            return insert(self._table)
        statement: Any = (postgresql if self._dialect == "postgresql" else sqlite).insert(
            self._table
        )
        if not (changes := {n: statement.excluded[n] for n in sorted(shape - set(self.key))}):
            return statement.on_conflict_do_nothing(index_elements=self.key)
        newer = self._is_not_after(statement.excluded[self._newer_by]) if self._newer_by else None
        return statement.on_conflict_do_update(index_elements=self.key, set_=changes, where=newer)

    def _bulk_insert(self, shape: frozenset[str]) -> BulkInsert | None:
        """One statement cannot upsert a key twice, so only plain inserts are made in bulk."""
        is_able = self._dialect == "postgresql" and not self.key
        return bulk_insert(self._table, shape) if is_able else None

    def _update(self, connection: Connection, row: Row) -> None:
        """An upsert is refused for lack of a NOT NULL column, even if its row exists."""
        changes = {name: value for name, value in row.items() if name not in self.key}
        statement = update(self._table).where(self._is_replaceable()).values(changes)
        if not connection.execute(statement, self._bound(row)).rowcount:
            same_key = [self._table.c[name] == row.get(name) for name in self.key]
            if connection.execute(select(1).where(*same_key)).first() is None:
                connection.execute(self.statement(frozenset(row)), [row])

    def _is_replaceable(self) -> Any:
        """Whether a row has the key of `_bound`, and is no newer."""
        columns = [self._table.c[name] for name in self._identifying]
        values = [bindparam(f"ruleweir_{at}", type_=one.type) for at, one in enumerate(columns)]
        same_key = [columns[at] == values[at] for at in range(len(self.key))]
        return and_(*same_key, *([self._is_not_after(values[-1])] if self._newer_by else []))

    def _bound(self, row: Row) -> Row:
        return {f"ruleweir_{at}": row.get(name) for at, name in enumerate(self._identifying)}

    def _is_not_after(self, value: Any) -> Any:
        column = self._table.c[self._newer_by]
        return or_(column.is_(None), column <= value)

    def _not_outdated(
        self, changes: Sequence[RowChange], deleted: DeletedKeys, deletes: dict[str, Any]
    ) -> Iterator[RowChange]:
        """Leave out the changes that are older than their key's deletion, and fill `deletes`."""
        name, here = self._newer_by, ChainMap(deletes, self.deletes)
        for change in changes:
            key = digest([_comparable(change.row[part]) for part in self.key])
            if (when := here.get(key)) is None and (stored := deleted.get(key)) is not None:
                when = self._maker.row({name: stored})[name]
            try:
                if when is not None and change.row[name] < when:
                    continue
            except TypeError:
                raise BadMessage(f'"{name}" cannot be compared with its earlier value') from None
            if change.deletes:
                deletes[key] = change.row[name]
            yield change


def _comparable(value: Any) -> Any:
    """The same for values that the database takes as equal, such as 1.0 and 1.00."""
    return value.as_integer_ratio() if type(value) is Decimal else msgspec.to_builtins(value)


def _column(table: Table, name: str, setting: str) -> str:
    """As the table spells it: like a message's keys, it matches in any case."""
    exact = {column.name: column.name for column in table.columns}
    names = {one.lower(): one for one in exact} | exact
    if not (column := names.get(name) or names.get(name.lower())):
        raise NeedsAttention(f'the table has no column "{name}" for "{setting}". Correct it.')
    return column
