"""How many rows make a table of bounded size.

A table has a cell for every row and column, however sparse the messages are. So has each object
in a list, for every column of that list: three bytes of JSON can stand for a thousand cells.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ruleweir.records.schema.columns import Column

MOST_IN_A_ROW = 20_000_000
MOST_IN_A_TABLE = 2_000_000
# The items of a list this narrow cost too little to be worth counting.
_NARROW = 16


def slices(sizes: Iterable[int], limit: int) -> Iterator[slice]:
    """Runs of items whose sizes add up to at most the limit. A larger item is a run by itself."""
    start = end = total = 0
    for end, size in enumerate(sizes, 1):
        if total and total + size > limit:
            yield slice(start, end - 1)
            start, total = end - 1, 0
        total += size
    if end:
        yield slice(start, end)


class Cells:
    """Counts the cells that rows fill under one schema."""

    def __init__(self, root: Column) -> None:
        self._root = root
        self._columns = len(root.leaves()) + 1
        self.rows_at_once = max(MOST_IN_A_TABLE // self._columns, 1)
        widths = {id(one): len(one.element.leaves()) for _, one in root.walk() if one.element}
        self._widths = {key: width for key, width in widths.items() if width > _NARROW}
        self._widest = max(self._widths.values(), default=0)

    def of(self, row: bytes | dict[str, Any]) -> int:
        """The cells of a fitted row, or an upper bound for an object that is still bytes."""
        if not self._widest:
            return self._columns
        if isinstance(row, dict):
            return self._columns + self._in_lists(self._root, row)
        return self._columns + self._widest * (row.count(b"{") + row.count(b"null"))

    def fit_one_table(self, rows: Sequence[bytes]) -> bool:
        if self._widest:
            return sum(map(self.of, rows)) <= MOST_IN_A_TABLE
        return len(rows) <= self.rows_at_once

    def suspects(self, bodies: Sequence[bytes]) -> list[int]:
        """The positions of those that may hold a row that is too large."""
        if not self._widest:
            return []
        return [at for at, body in enumerate(bodies) if self.of(body) > MOST_IN_A_ROW]

    def tables(self, rows: Sequence[bytes | dict[str, Any]]) -> Iterator[slice]:
        if not self._widest:
            for start in range(0, len(rows), self.rows_at_once):
                yield slice(start, start + self.rows_at_once)
        else:
            yield from slices(map(self.of, rows), MOST_IN_A_TABLE)

    def _in_lists(self, column: Column | None, value: Any) -> int:
        if column is None or not value:
            return 0
        if column.kind == "struct":
            return sum(self._in_lists(column.fields.get(key), one) for key, one in value.items())
        if width := self._widths.get(id(column)):
            items = (one for _, one in value) if column.key else value
            return width * len(value) + sum(self._in_lists(column.element, one) for one in items)
        return 0
