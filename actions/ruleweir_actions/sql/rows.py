"""From JSON values to a table's columns, refusing what the database would quietly change."""

import math
from base64 import b64decode
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

from sqlalchemy import ARRAY, CHAR, JSON, VARCHAR, Table, Text
from sqlalchemy.dialects.postgresql import BIT, DOMAIN, HSTORE
from sqlalchemy.types import TypeEngine

from ruleweir.action import BadMessage
from ruleweir.language.templates import as_text

Row = dict[str, Any]
_Convert = Callable[[Any], Any]
_MISFITS = (ValueError, TypeError, AttributeError, ArithmeticError, RecursionError)


class RowMaker:
    def __init__(
        self, table: Table, dialect: str, *, ignore_extra: bool, markers: Collection[str] = ()
    ) -> None:
        """`markers` are the keys that say what to do with a row, and so need no column."""
        # PostgreSQL reads any type from text. In SQLite, a column with no type holds what it gets.
        otherwise = _plain if dialect == "sqlite" else _text
        exact = {one.name: (one.name, _converter(one.type, otherwise)) for one in table.columns}
        self._columns = {name.lower(): one for name, one in exact.items()} | exact
        self._exact = dict(exact.values())
        self.binary_columns = {name for name, convert in exact.values() if convert is _bytes}
        self._ignore_extra = ignore_extra
        self._markers = markers

    def row(
        self,
        values: dict[str, Any],
        only: Collection[str] | None = None,
        binary: Collection[str] = (),
    ) -> Row:
        """With `only`, all other columns are ignored. The `binary` values are bytes in Base64."""
        if not (only or binary):
            try:  # The usual record has only keys that are spelt as their columns, and fit them.
                if row := {k: None if v is None else self._exact[k](v) for k, v in values.items()}:
                    return row
            except (KeyError, *_MISFITS):
                pass
        row = {}
        for key, value in values.items():
            if not (column := self._columns.get(key) or self._columns.get(key.lower())):
                if self._ignore_extra or value is None or only or key in self._markers:
                    continue
                raise BadMessage(
                    f'the table has no column "{key}". '
                    'Use "select", or set extraFields to "ignore".'
                )
            name, convert = column
            if only and name not in only:
                continue
            if name in row:
                raise BadMessage(f'two keys match the column "{name}"')
            if key in binary and name in self.binary_columns:
                convert = b64decode
            try:
                row[name] = None if value is None else convert(value)
            except _MISFITS:
                raise BadMessage(f'the value of "{key}" does not fit its column') from None
        if not (row or only):
            raise BadMessage("none of its keys matches a column")
        return row


def bound_type(column: TypeEngine[Any]) -> TypeEngine[Any]:
    """What to send a value as. A cast to a type with a length would cut it, and not refuse it."""
    if isinstance(column, DOMAIN):
        return bound_type(column.data_type)
    if isinstance(column, ARRAY):
        item = bound_type(column.item_type)
        column.item_type = Text() if isinstance(item, VARCHAR | CHAR) else item
    return BIT(varying=True) if isinstance(column, BIT) else column


def _converter(column: TypeEngine[Any], otherwise: _Convert) -> _Convert:
    if isinstance(column, JSON):
        return lambda value: value
    if isinstance(column, HSTORE):
        return lambda value: {
            key: None if one is None else _text(one) for key, one in value.items()
        }
    if isinstance(column, ARRAY):
        return partial(_array, convert=_converter(column.item_type, otherwise))
    kind: Any = None
    with suppress(NotImplementedError):
        kind = column.python_type
    if kind is datetime:
        return partial(_moment, zoned=getattr(column, "timezone", False))
    return _CONVERTERS.get(kind, otherwise)


def _array(items: Any, convert: _Convert) -> list[Any]:
    """SQLAlchemy would take a string for its letters, and an object for its keys."""
    if not isinstance(items, list):
        raise TypeError
    if any(isinstance(item, list) for item in items):
        return [_array(item, convert) for item in items]
    return [None if item is None else convert(item) for item in items]


def _plain(value: Any) -> Any:
    fits = type(value) in (bool, float) or (type(value) is int and abs(value) < 2**63)
    return value if fits else _text(value)


def _moment(text: str, *, zoned: bool) -> datetime:
    """In UTC, which is also what a time with no zone is taken for."""
    moment = datetime.fromisoformat(text)
    moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return moment if zoned else moment.replace(tzinfo=None)


def _decimal(value: Any) -> Decimal:
    if type(value) not in (int, float, Decimal, str):
        raise TypeError
    if not math.isfinite(number := Decimal(str(value))):
        raise ValueError
    return number


def _integer(value: Any) -> int:
    number = value if type(value) is int else _decimal(value)
    if not -(2**63) < number < 2**63 or number != (whole := int(number)):
        raise ValueError
    return whole


def _float(value: Any) -> float:
    return value if type(value) is float and math.isfinite(value) else float(_decimal(value))


def _boolean(value: Any) -> bool:
    if type(value) is not bool:
        raise TypeError
    return value


def _text(value: Any) -> str:
    if isinstance(value, str):
        value.isascii() or value.encode()
        return value
    return as_text(value)


def _bytes(value: Any) -> bytes:
    return _text(value).encode()


_CONVERTERS: dict[Any, _Convert] = {
    int: _integer,
    float: _float,
    Decimal: _decimal,
    bool: _boolean,
    str: _text,
    bytes: _bytes,
    date: date.fromisoformat,
    time: time.fromisoformat,
    UUID: UUID,
}
