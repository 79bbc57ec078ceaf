"""Plain SQL over either database's driver. Each `?` in a statement stands for a bound value."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, Protocol

Row = Sequence[Any]

_MOST_KEYS = 1024
_ROW_STEP, _MOST_ROWS = 32, 256
_LISTS = frozenset({list, set, tuple})


class Driver(Protocol):
    def commit(self) -> None: ...

    def rollback(self) -> None: ...

    def close(self) -> None: ...


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...

    def fetchall(self) -> list[Any]: ...


class Connection(ABC):
    """A connection to either database. A list, set or tuple among the values fills `IN ?`.

    Drivers cache statements by their text. So lists and rows come in only a few lengths, or the
    caches would fill with large statements that are used once.
    """

    driver: Driver

    @abstractmethod
    def _execute(self, sql: str, values: Row) -> Cursor: ...

    def rows(self, sql: str, *values: Any) -> list[Any]:
        return self._execute(*_spread(sql, values)).fetchall()

    def column(self, sql: str, *values: Any) -> list[Any]:
        return [row[0] for row in self.rows(sql, *values)]

    def value(self, sql: str, *values: Any) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        rows = self.rows(sql, *values)
        return rows[0][0] if rows else None

    def run(self, sql: str, *values: Any) -> int:
        """Run a statement, and return how many rows it changed."""
        return self._execute(*_spread(sql, values)).rowcount

    def run_many(self, sql: str, rows: Sequence[Row]) -> int:
        """Run a statement with many rows in place of `VALUES {}`, and return how many changed.

        `executemany` would give up the GIL and wait for it again at every row, which costs far
        more than the row does while the engine is busy.
        """
        changed = start = 0
        while left := len(rows) - start:
            count = min(left - left % _ROW_STEP, _MOST_ROWS) or left
            marks = ",".join([_marks(len(rows[0]))] * count)
            values = list(chain.from_iterable(rows[start : start + count]))
            changed += self._execute(sql.format(marks), values).rowcount
            start += count
        return changed


def portions(keys: Sequence[str]) -> Iterator[Sequence[str]]:
    """Split keys into groups that are small enough for one statement."""
    return (keys[at : at + _MOST_KEYS] for at in range(0, len(keys), _MOST_KEYS))


def all_of(conditions: dict[str, Any]) -> tuple[str, list[Any]]:
    """Joins conditions of one value each, less those whose value is None."""
    given = {sql: value for sql, value in conditions.items() if value is not None}
    return " AND ".join(given) or "TRUE", list(given.values())


def _spread(sql: str, values: Row) -> tuple[str, Row]:
    if _LISTS.isdisjoint(map(type, values)):
        return sql, values
    text, *pieces = sql.split("?")
    flat = []
    for value, piece in zip(values, pieces, strict=True):
        if type(value) in _LISTS:
            items = list(value) or [None]
            if len(items) < _MOST_KEYS:  # Repeats, up to a power of two, change no answer.
                items += items[-1:] * ((1 << (len(items) - 1).bit_length()) - len(items))
            text += _marks(len(items)) + piece
            flat += items
        else:
            text += f"?{piece}"
            flat.append(value)
    return text, flat


def _marks(count: int) -> str:
    return f"({','.join('?' * count)})"
