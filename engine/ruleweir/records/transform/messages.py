"""Transforming messages: decoding them, and leaving out those that the transform cannot take."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby

import msgspec
import pyarrow as pa

from ruleweir.errors import NeedsAttention
from ruleweir.language.rule_model import shown, suggest
from ruleweir.model import Chunk
from ruleweir.model.ports import SharedState
from ruleweir.records.decoder import Decoder, Decoding, MessageRows, SchemaGrew, metadata_column
from ruleweir.records.json.layout import Layout
from ruleweir.records.schema.columns import RESCUED, Column, Schema
from ruleweir.records.schema.declared import declare
from ruleweir.records.schema.fitting import is_empty
from ruleweir.records.schema.rescued import locate, parse_cell, steps_of
from ruleweir.records.transform.base import BadRow, Job, Transform, UnknownColumn, masks
from ruleweir.records.transform.tables import HeldRecords, Shelf


class RecordSchema:
    """The columns that a rule's records have had, so that a batch which lacks one still has it."""

    def __init__(self, state: SharedState, key: str) -> None:
        self._state, self._key = state, key
        self._known: tuple[list[Column], Layout] | None = None

    def holding(self, declarations: list[Column]) -> Layout:
        if (known := self._known) and known[0] == declarations:
            return known[1]
        return self._load(declarations)

    def adopt(self, grown: Layout) -> Layout:
        assert self._known
        if not self._state.save(self._key, grown.version, grown.stored):
            return self._load(self._known[0])
        grown.version += 1
        self._known = (self._known[0], grown)
        return grown

    def forget(self) -> None:
        """Read the store again, since another node may have met more columns."""
        if self._known:
            self._load(self._known[0])

    def _load(self, declarations: list[Column]) -> Layout:
        version, stored = self._state.load(self._key)
        schema = msgspec.convert(stored or {}, Schema)
        for columns in declarations:
            # No file holds these types, so a declaration simply replaces what was inferred.
            try:
                declare(schema, columns, retypes=lambda _: True)
            except NeedsAttention:
                names = columns.spellings()
                others = {n: c for n, c in schema.root.fields.items() if n.lower() not in names}
                schema.root.fields = others | columns.copy().fields
        self._known = (declarations, Layout(version, schema))
        return self._known[1]


class NumberedRecords:
    """Records that each know the number of their message, so that a message can be left out."""

    def __init__(self, shelf: Shelf, numbers: list[Sequence[int]], root: Column | None) -> None:
        """`numbers` has a sequence for each of the shelf's batches."""
        self.schema, self.root = shelf.schema, root
        self.rejected: dict[int, str] = {}
        """Why each message that is left out is bad, by its number."""
        self.has_rescued = False
        self._shelf, self._numbers = shelf, numbers

    def __bool__(self) -> bool:
        return any(n not in self.rejected for numbers in self._numbers for n in numbers)

    def batches(self) -> Iterator[pa.RecordBatch]:
        return (batch for batch, _ in self.numbered())

    def numbered(self) -> Iterator[tuple[pa.RecordBatch, Sequence[int]]]:
        for batch, numbers in zip(self._shelf.batches(), self._numbers, strict=True):
            if self.rejected and not self.rejected.keys().isdisjoint(numbers):
                batch = batch.filter([number not in self.rejected for number in numbers])
                numbers = [number for number in numbers if number not in self.rejected]
            yield batch, numbers


def decode(
    chunks: Callable[[], Iterable[Chunk]],
    decoder: Decoder,
    schema: RecordSchema,
    metadata: Sequence[str],
    job: Job,
) -> NumberedRecords:
    """Decode all the messages under one schema, with these columns about each message."""
    while True:
        reading, shelf = Decoding(decoder, schema), None
        numbers: list[Sequence[int]] = []
        has_rescued = False
        with suppress(SchemaGrew):
            for rows in reading.rows(chunks()):
                table, own = _completed(rows, reading.layout, metadata), _compact(rows)
                shelf = shelf or Shelf(table.schema, job.scratch)
                has_rescued |= table[RESCUED].null_count < len(table)
                for batch in table.to_batches():
                    shelf.add(batch)
                    numbers.append(own[: len(batch)])
                    own = own[len(batch) :]
            if shelf is None:
                none = MessageRows(reading.layout.schema.empty_table(), Chunk(), ())
                shelf = Shelf(_completed(none, reading.layout, metadata).schema, job.scratch)
            records = NumberedRecords(shelf, numbers, reading.layout.stored.root)
            records.rejected, records.has_rescued = reading.rejected, has_rescued
            return records


def apply(transform: Transform, records: NumberedRecords, job: Job) -> Shelf:
    """Run the transform. A message that it cannot take goes to `records.rejected` instead."""
    try:
        result = _without_culprits(transform, records, job)
        if records.has_rescued and (found := _misfits(transform, records, result.schema, job)):
            records.rejected.update(found)
            return transform.run(records, job) if records else Shelf(result.schema, job.scratch)
        return result
    except UnknownColumn as error:
        if records.root is None:
            raise
        advice = _declaration(error, records.root)
        raise UnknownColumn(advice, error.name, is_nested=error.is_nested) from None


def _without_culprits(transform: Transform, records: NumberedRecords, job: Job) -> Shelf:
    try:
        return transform.run(records, job)
    except BadRow:
        if _fails_with_no_row(transform, records.schema, job):
            raise
        found: dict[int, str] = {}
        for batch, numbers in records.numbered():
            found.update(_culprits(transform, batch, numbers, job))
        if not found:
            raise
    records.rejected.update(found)
    return transform.run(records, job) if records else Shelf(pa.schema([]), job.scratch)


def _fails_with_no_row(transform: Transform, schema: pa.Schema, job: Job) -> bool:
    """Whether the fault is the query's own, as with a constant that cannot be cast."""
    try:
        transform.run(HeldRecords(schema, []), job)
    except NeedsAttention as error:
        return isinstance(error, BadRow)
    return False


def _culprits(
    transform: Transform, batch: pa.RecordBatch, numbers: Sequence[int], job: Job
) -> Iterator[tuple[int, str]]:
    """Yield the messages on which the transform fails by themselves, by halving the batch."""
    try:
        transform.run(HeldRecords(batch.schema, [batch]), job)
    except BadRow as error:
        sizes = [len(list(rows)) for _, rows in groupby(numbers)]
        if len(sizes) == 1:
            yield numbers[0], str(error)
        elif sizes:
            half = sum(sizes[: len(sizes) // 2])
            yield from _culprits(transform, batch[:half], numbers[:half], job)
            yield from _culprits(transform, batch[half:], numbers[half:], job)


def _misfits(
    transform: Transform, records: NumberedRecords, result: pa.Schema, job: Job
) -> dict[int, str]:
    """Return the messages with a value that missed its column, if the result would not show it."""
    assert records.root
    read = transform.fields_read(records, job)
    paths = [] if read is None else [path.replace('"', "").lower() + "." for path in read]
    keeps = RESCUED in result.names if read is None else f"{RESCUED}." in paths
    found = {}
    for batch, numbers in records.numbered():
        for number, cell in zip(numbers, batch[RESCUED].to_pylist(), strict=True):
            for pointer, value in parse_cell(cell).items():
                steps = steps_of(pointer)
                path = ".".join(steps).lower() + "."
                is_read = any(path.startswith(one) or one.startswith(path) for one in paths)
                # `_rescued` would give away a value that the query takes care to drop or hash.
                is_masked = keeps and (
                    masks(transform, steps[0], records.schema, result)
                    if RESCUED in result.names
                    else transform.hides(steps[0])
                )
                if (is_masked if keeps else is_read or read is None) and not is_empty(value):
                    # A reason goes to the log and the history, which must not show such a value.
                    said = "a masked value" if is_masked else shown(value)
                    found[number] = _misfit(records.root, pointer, said)
    return found


def _misfit(root: Column, pointer: str, value: str) -> str:
    name, column = ".".join(steps_of(pointer)), locate(root, pointer).column
    kind = f"its type, {column.sql()}" if column and column.kind != "null" else "any column"
    return (
        f'"{name}" is {value}, which does not fit {kind}, so the transform would lose it. '
        'Declare a type that holds it in the input\'s "schema".'
    )


def _declaration(error: UnknownColumn, root: Column) -> str:
    known = {path.rpartition(".")[2].removesuffix("[]") for path, _ in root.walk()} - {""}
    near = suggest(error.name, known)
    declared: Mapping[str, object] = {error.name: "string"}
    declared = {"…": declared} if error.is_nested else declared
    return (
        f'the query names "{error.name}", which no message has had yet. '
        + f"{near} " * near.startswith("Did")
        + f'If the field is optional, declare its type in the input: "schema": {shown(declared)}.'
    )


def _completed(rows: MessageRows, layout: Layout, metadata: Sequence[str]) -> pa.Table:
    """Return the table with the keys that have only ever been null, and with the metadata."""
    table, taken = rows.table, layout.stored.root.spellings()
    for name, column in layout.stored.root.fields.items():
        if column.kind == "null" and name.lower() not in taken:
            taken[name.lower()] = name
            table = table.append_column(name, pa.nulls(len(table)))
    messages = rows.chunk.only(rows.origins) if metadata else rows.chunk
    for name in metadata:
        table = table.append_column(name, metadata_column(name, messages))
    return table


def _compact(rows: MessageRows) -> Sequence[int]:
    """Return each row's message number, in little memory."""
    numbers = rows.chunk.numbers
    span = range(numbers[0], numbers[0] + len(numbers))
    if rows.origins == range(len(numbers)) and numbers == list(span):
        return span
    return array("q", rows.numbers())
