"""Checking and reading many JSON objects at once, under a known schema."""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from operator import is_, itemgetter
from typing import Annotated, Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from ruleweir.records.json import documents
from ruleweir.records.schema import arrays
from ruleweir.records.schema.cells import Cells
from ruleweir.records.schema.columns import EXACT, OWN_NAMES, RESCUED, Column, Schema
from ruleweir.records.schema.fitting import DATE, Misfits, fit

_first_byte, _last_byte = itemgetter(0), itemgetter(-1)
_ISO_TIME = (
    rf"^{DATE}[T ][0-9]{{2}}:[0-9]{{2}}:[0-9]{{2}}(\.[0-9]{{1,9}})?(Z|[+-][0-9]{{2}}:[0-9]{{2}})?$"
)

_Numbers = defaultdict[str, list[pa.Array]]
"""By kind, the arrays that may hold a value too large for a double, to be checked in one call."""


class _Source(NamedTuple):
    at: int
    column: Column


class Layout:
    """One version of a schema, with its Arrow schema and its bulk readers for JSON."""

    def __init__(self, version: int, stored: Schema) -> None:
        self.version = version
        self.stored = stored
        fields = stored.root.fields
        self.senders = Column("struct", {n: c for n, c in fields.items() if n not in OWN_NAMES})
        """The columns that a message's own keys can fill."""
        self.cells = Cells(stored.root)
        self.schema = pa.schema([*arrays.arrow_type(stored.root), (RESCUED, pa.string())])
        """What the rows hold."""
        self._sent = pa.schema(arrays.arrow_type(self.senders, _sent_type))
        self._options = pyarrow.json.ParseOptions(self._sent, unexpected_field_behavior="error")
        self._has_maps = any(column.key for _, column in self.senders.walk())
        self.has_doubles = any(column.kind == "double" for _, column in self.senders.walk())
        sent_at = {name: at for at, name in enumerate(self.senders.fields)}
        written = self.senders.written()
        self._sources = [
            _Source(sent_at[one.name], written[one.name]) if one.name in written else one.type
            for one in self.schema
        ]

    @cached_property
    def check(self) -> Callable[[bytes], object]:
        """Raises ValueError unless the bytes are one JSON object that looks as if it fits."""
        return msgspec.json.Decoder(_python_type(self.senders)).decode

    def rounded(self, bodies: list[bytes]) -> list[int]:
        """The bodies with digits that a double column would lose, which Arrow would not tell."""
        return documents.rounded(bodies) if self.has_doubles else []

    def read_unchecked(self, bodies: list[bytes]) -> pa.Table | None:
        """One row for each body, or None if any of them needs a closer look."""
        # JSON cannot have `}` then `{` inside a value. So with these edges no object spans two
        # bodies, and the count of rows shows that none holds two.
        if self._has_maps or not all(bodies) or not self.cells.fit_one_table(bodies):
            return None
        if set(map(_first_byte, bodies)) != set(b"{") or set(map(_last_byte, bodies)) != set(b"}"):
            return None
        with suppress(pa.ArrowInvalid):
            if len(table := self._read(bodies)) == len(bodies):
                return self._finish(table)
        return None

    def read_checked(self, objects: list[bytes]) -> pa.Table | None:
        """Rows for objects that passed `check`. None if one is odd after all, as 30 February is."""
        with suppress(ValueError, pa.ArrowTypeError):
            try:
                table = self._read(objects)
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                # Arrow's reader refuses maps, a repeated key, and an object of over a megabyte.
                rows = msgspec.to_builtins([*map(self.check, objects)], builtin_types=(Decimal,))
                table = pa.Table.from_pylist(rows, self._sent)
            if len(table) == len(objects):
                return self._finish(table)
        return None

    def _read(self, objects: list[bytes]) -> pa.Table:
        data = b"\n".join(objects)
        one_block = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
        # `read_json` would start a thread to read ahead, even with `use_threads` off.
        return pyarrow.json.open_json(pa.BufferReader(data), one_block, self._options).read_all()

    def _finish(self, table: pa.Table) -> pa.Table:
        (batch,) = table.to_batches()
        sent, numbers = batch.columns, _Numbers(list)
        columns = [
            _finished(source.column, sent[source.at], numbers)
            if isinstance(source, _Source)
            else pa.nulls(len(table), source)
            for source in self._sources
        ]
        for alike in numbers.values():
            edges = pc.min_max(pa.chunked_array(alike)).as_py().values()
            if any(abs(edge or 0) >= EXACT for edge in edges):
                raise pa.ArrowInvalid("a number is large")
        return pa.Table.from_arrays(columns, schema=self.schema)


def _is_read_in_bulk(column: Column) -> bool:
    """Other kinds are read as null, so that any value in them gets a closer look."""
    if column.kind == "timestamp":
        return bool(column.sent_as)
    if column.kind == "double":
        return column.bits == 64
    return column.kind not in ("null", "reserved", "binary")


def _is_read_as_double(column: Column) -> bool:
    return column.sent_as == "double" and column.kind == "long" and not column.pinned


def _is_read_by_value(column: Column) -> bool:
    """Whether it is a time or a date in a form that Arrow cannot convert."""
    return bool(column.format) or (column.kind == "date" and column.sent_as == "number")


def _sent_type(column: Column) -> pa.DataType:
    if _is_read_as_double(column):
        return pa.float64()
    if not _is_read_in_bulk(column):
        return pa.null()
    if column.kind in ("timestamp", "date"):
        return pa.int64() if column.sent_as == "number" else pa.string()
    return arrays.arrow_type(column)


def _finished(column: Column, sent: pa.Array, numbers: _Numbers) -> pa.Array:
    """The array itself, if it is as files hold it. Raises ArrowInvalid if a value does not fit."""
    kind = column.kind
    if kind in ("string", "boolean"):
        return sent
    if _is_read_as_double(column):
        sent = sent.cast(arrays.arrow_type(column))  # The cast refuses a fraction.
    if kind == "long" or (kind == "double" and column.bits == 64):
        if kind == "double" or not column.pinned:
            numbers[kind].append(sent)
        return sent
    if kind == "struct":
        fields = column.written()
        given = list(map(sent.field, fields))
        inner = [_finished(*pair, numbers) for pair in zip(fields.values(), given, strict=True)]
        if len(fields) == len(column.fields) and all(map(is_, inner, given)):
            return sent
        return pa.StructArray.from_arrays(inner, list(fields), mask=sent.is_null())
    if column.element:
        values = sent.items if column.key else sent.values
        items = _finished(column.element, values, numbers)
        return arrays.with_items(sent, items).cast(arrays.arrow_type(column))
    if not _is_read_in_bulk(column):
        return pa.nulls(len(sent), arrays.arrow_type(column))
    if _is_read_by_value(column):
        return arrays.map_distinct(
            sent, lambda value: fit(column, value, "", Misfits()), arrays.arrow_type(column)
        )
    if kind == "timestamp" and column.sent_as == "number":
        return arrays.timestamps_from_numbers(sent, column.unit)
    if kind == "timestamp":
        return arrays.timestamps_from_text(sent)
    if kind == "date":
        if pc.any(pc.starts_with(sent, "0000")).as_py():
            raise pa.ArrowInvalid("there is no year 0")
        return sent.cast(pa.date32())
    sent.validate(full=True)  # The reader does not check a decimal's precision.
    return sent


def _python_type(column: Column) -> Any:
    if column.kind == "struct":
        return _python_struct(column)
    if column.element:
        inner = _or_none(_python_type(column.element))
        if column.key is None:
            return list[inner]  # type: ignore[valid-type]
        return dict[str, inner] if column.key.kind == "string" else None  # type: ignore[valid-type]
    if not _is_read_in_bulk(column):
        return None
    if _is_read_as_double(column):
        return Annotated[float, msgspec.Meta(gt=-EXACT, lt=EXACT, multiple_of=1)]
    if _is_read_by_value(column):
        return (
            Annotated[int, msgspec.Meta(gt=-EXACT, lt=EXACT)] if column.sent_as == "number" else str
        )
    top = 2 ** (column.bits - 1) if column.pinned or column.sent_as else EXACT
    return {
        "boolean": bool,
        "string": str,
        "long": Annotated[int, msgspec.Meta(gt=-top, le=top - 1)],
        "double": Annotated[float, msgspec.Meta(gt=-EXACT, lt=EXACT)],
        "decimal": Decimal,
        "date": Annotated[str, msgspec.Meta(pattern=f"^{DATE}$")],
        "timestamp": Annotated[int, msgspec.Meta(ge=0, le=top - 1)]
        if column.sent_as == "number"
        else Annotated[str, msgspec.Meta(pattern=_ISO_TIME)],
    }[column.kind]


def _python_struct(column: Column) -> Any:
    # msgspec cannot match a key that JSON must escape. Such messages take the careful way.
    keys = [key for key in column.fields if not re.search(r'["\\\x00-\x1f]', key)]
    names = {f"field{at}": key for at, key in enumerate(keys)}
    fields = [(name, _or_none(_python_type(column.fields[names[name]])), None) for name in names]
    return msgspec.defstruct("Row", fields, rename=names, forbid_unknown_fields=True, gc=False)


def _or_none(kind: Any) -> Any:
    return kind and kind | None
