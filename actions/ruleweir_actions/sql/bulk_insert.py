"""Inserting many rows into PostgreSQL with one statement, which reads them from one JSON text."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from sqlalchemy import JSON, Connection, Insert, Table, Text, bindparam, cast, func, insert, select
from sqlalchemy import column as named
from sqlalchemy.dialects import postgresql as pg
from sqlalchemy.types import TypeEngine

from ruleweir.language.json_text import write_json
from ruleweir_actions.sql.rows import Row

FEWEST_ROWS = 20
# Each value is read as the type that its own parameter would have, and is then assigned to its
# column, which refuses or rounds it just as it would that parameter.
_READ_AS: dict[type, TypeEngine[Any]] = {
    **dict.fromkeys((pg.SMALLINT, pg.INTEGER, pg.BIGINT), pg.BIGINT()),
    **dict.fromkeys((pg.REAL, pg.DOUBLE_PRECISION), pg.DOUBLE_PRECISION()),
    **dict.fromkeys((pg.TEXT, pg.VARCHAR, pg.CHAR), Text()),
    **{kind: kind() for kind in (pg.NUMERIC, pg.BOOLEAN, pg.DATE, pg.UUID)},
    **dict.fromkeys((pg.JSON, pg.JSONB), Text()),
}


class BulkInsert:
    """The insert for rows that all have the same columns, of types that JSON can spell exactly."""

    def __init__(self, table: Table, types: dict[str, TypeEngine[Any]]) -> None:
        self._json = [name for name in types if isinstance(table.c[name].type, JSON)]
        fields = (named(name, kind) for name, kind in types.items())
        rows = func.json_to_recordset(cast(bindparam("ruleweir_rows", type_=Text), pg.JSON))
        source = rows.table_valued(*fields).render_derived(with_types=True)
        values = (
            cast(source.c[name], table.c[name].type) if name in self._json else source.c[name]
            for name in types
        )
        self._statement: Insert = insert(table).from_select(list(types), select(*values))

    def execute(self, connection: Connection, rows: Sequence[Row]) -> None:
        for name in self._json:  # As text, a null stays JSON's own, and a string keeps its quotes.
            rows = [row | {name: write_json(row[name]).decode()} for row in rows]
        connection.execute(self._statement, {"ruleweir_rows": write_json(rows).decode()})


@lru_cache(maxsize=64)
def bulk_insert(table: Table, names: frozenset[str]) -> BulkInsert | None:
    """None if one of these columns has a type that it cannot read."""
    types = {name: kind for name in sorted(names) if (kind := _read_as(table.c[name].type))}
    return BulkInsert(table, types) if len(types) == len(names) else None


def _read_as(kind: TypeEngine[Any]) -> TypeEngine[Any] | None:
    if type(kind) is pg.TIMESTAMP:
        return pg.TIMESTAMP(timezone=kind.timezone)
    return _READ_AS.get(type(kind))
