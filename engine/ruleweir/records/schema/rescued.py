"""Reading the `_rescued` column: where its values belong, and how many each field has."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from ruleweir.records.json import documents
from ruleweir.records.schema.columns import OWN_NAMES, RESCUED, Column
from ruleweir.records.schema.fitting import Misfits, fit, is_empty


class Place(NamedTuple):
    """Where a JSON Pointer leads in a schema."""

    path: str
    """As `Column.walk` spells it. With no column, it is the path of the nearest one above."""
    column: Column | None


def parse_cell(cell: str | None) -> dict[str, Any]:
    """One row's rescued values, by JSON Pointer."""
    return documents.parse(cell.encode())[0] if cell else {}


def steps_of(pointer: str) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]


def locate(root: Column, pointer: str) -> Place:
    path, column = "", root
    for step in steps_of(pointer):
        inner = column.element or column.fields.get(step)
        if not inner or inner.kind in ("null", "reserved") or (not path and step in OWN_NAMES):
            return Place(path, None)
        path = f"{path}[]" if column.element else f"{path}.{step}" if path else step
        column = inner
    return Place(path, column)


def rescued_values(cells: pa.Array | pa.ChunkedArray) -> Iterator[tuple[str, Any, int]]:
    """The pointer and value of each entry in the distinct cells, and how many rows have it."""
    if cells.null_count < len(cells):
        for one in cells.drop_null().value_counts().to_pylist():
            for pointer, value in parse_cell(one["values"]).items():
                yield pointer, value, one["counts"]


def now_fits(root: Column, pointer: str, value: Any) -> bool:
    """Whether a column would take some of a value that was rescued earlier."""
    misfits = Misfits()
    fit(locate(root, pointer).column, value, pointer, misfits)
    return pointer not in misfits.rescued


def as_record(root: Column, pointer: str, value: Any) -> dict[str, Any]:
    """A record that holds only this value, in its place."""

    def wrapped(column: Column | None, steps: list[str]) -> Any:
        if not steps:
            return value
        inner = wrapped(column and (column.element or column.fields.get(steps[0])), steps[1:])
        return [inner] if column and column.kind == "list" else {steps[0]: inner}

    return dict(wrapped(root, steps_of(pointer)))


class RescuedCounts:
    """How many values of some tables were rescued, for each field. Empty ones do not count."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        """By JSON Pointer."""
        self.examples: dict[str, Any] = {}

    def add(self, table: pa.Table) -> None:
        if table.schema.get_field_index(RESCUED) >= 0:
            for pointer, value, rows in rescued_values(table[RESCUED]):
                if not is_empty(value):
                    self.counts[pointer] += rows
                    self.examples.setdefault(pointer, value)
