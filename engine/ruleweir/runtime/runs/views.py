"""What one action sees of a run's messages: those that match, reshaped, or of one lane."""

import re
from array import array
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from ruleweir.action import Batch
from ruleweir.action.protocols import UpdatesRows
from ruleweir.errors import BadMessage
from ruleweir.language.absent_fields import absence_test
from ruleweir.language.expressions import Expression
from ruleweir.language.json_text import write_json
from ruleweir.model import Chunk
from ruleweir.records.encodings import LARGEST_BODY, are_plain, plain_envelope, rewritten
from ruleweir.records.messages import JSON_TYPE, RecordReader
from ruleweir.rules.actions import ActionSpec
from ruleweir.rules.catalog import action_class

_LEFT_OUT = 0
_ARRAY_OF_OBJECTS = re.compile(rb"\s*\[\s*\{")
_COLUMN = re.compile(r'\s*body\.("?)(\w+)\1\s*')
_EACH_RECORD = Expression("body._")
"""A `select` gives a row for each record, even if it names nothing of the body."""


class View(Batch):
    """Some of a batch's messages. It keeps two bytes for each, so any batch can be read again."""

    def __init__(
        self, source: Batch, spec: ActionSpec, lanes: Sequence[int] | None = None, lane: int = 1
    ) -> None:
        """Without `lanes`, it has all the messages."""
        self.one_by_one = source.one_by_one
        self.rejected: dict[int, str] = {}
        """Why each message that turned out to be unreadable is bad, by its number."""
        self._records = source.reader.passing(spec.when)
        self.reader = RecordReader() if spec.select else self._records
        self._source = source
        self._spec = spec
        self._lanes = lanes
        self._lane = lane
        self._length = len(source) if lanes is None else lanes.count(lane)

    def __len__(self) -> int:
        return self._length

    def chunks(self) -> Iterator[Chunk]:
        for chunk in self._own_chunks():
            if self._spec.select and (picked := _picked_columns(chunk, self._spec)):
                yield picked
            elif self._spec.select:
                reshape = _reshaper(self._records, self._spec, chunk)
                yield from rewritten(chunk, reshape, self.rejected)
            elif self._spec.takes_format:
                yield from self._records.narrowed(chunk, self.rejected)
            else:
                yield chunk

    def _own_chunks(self) -> Iterator[Chunk]:
        at = 0
        for chunk in self._source.chunks():
            if self._lanes is not None:
                lanes, at = self._lanes[at : at + len(chunk)], at + len(chunk)
                chunk = chunk.only([n for n, lane in enumerate(lanes) if lane == self._lane])
            if chunk:
                yield chunk


class Split(NamedTuple):
    """A batch as one action gets it."""

    views: dict[int, View]
    """One for each lane that has messages."""
    unread: dict[int, str]
    """Why each message that could not be read is bad, by its number."""
    keyless: int
    """How many messages lack the order key. They share a lane."""


def split(source: Batch, spec: ActionSpec, key: Expression | None, width: int) -> Split:
    """Sort the messages into lanes. One with several records goes by the first that matches."""
    when, lanes, rejected, keyless = spec.when, array("H"), {}, 0
    for chunk in source.chunks():
        read = source.reader.scope_reader(filter(None, (when, key)), chunk.envelopes)
        reshape = spec.select and _reshaper(source.reader.passing(when), spec, chunk)
        for number, body, wrapping in zip(
            chunk.numbers, chunk.bodies, chunk.envelopes, strict=True
        ):
            lane = _LEFT_OUT
            try:
                scopes = read(body, wrapping)
                if when is None or (scopes := list(filter(when.holds, scopes))):
                    if reshape:
                        reshape(body, wrapping)
                    value = key.evaluate(scopes[0]) if key and scopes else None
                    keyless += bool(key) and value is None
                    lane = 1 + (xxh3_64_intdigest(write_json(value)) % width if key else 0)
            except BadMessage as error:
                rejected[number] = str(error)
            lanes.append(lane)
    views = {lane: View(source, spec, lanes, lane) for lane in sorted(set(lanes) - {_LEFT_OUT})}
    return Split(views, rejected, keyless)


def count_untaken(
    source: Batch, takers: Sequence[tuple[RecordReader, Expression]], rejected: Collection[int]
) -> int:
    """Count the messages, other than the `rejected`, that match none of these conditions."""
    count = 0
    for chunk in source.chunks():
        chunk = chunk.only([at for at, n in enumerate(chunk.numbers) if n not in rejected])
        for reader, when in takers:
            read, left = reader.scope_reader([when], chunk.envelopes), []
            for at, message in enumerate(zip(chunk.bodies, chunk.envelopes, strict=True)):
                with suppress(BadMessage):
                    left += [] if any(map(when.holds, read(*message))) else [at]
            chunk = chunk.only(left)
        count += len(chunk)
    return count


def _picked_columns(chunk: Chunk, spec: ActionSpec) -> Chunk | None:
    """A transform's rows keep their types under a `select` that only picks and renames columns."""
    if type(chunk) is Chunk:
        return None
    from ruleweir.records.row_chunk import RowChunk

    found = {name: _COLUMN.fullmatch(one.text) for name, one in spec.select.items()}
    columns = {name: match[2] for name, match in found.items() if match}
    if not isinstance(chunk, RowChunk) or len(columns) < len(found):
        return None
    if not set(columns.values()) <= set(chunk.table.column_names):
        return None
    table = chunk.table.select(list(columns.values())).rename_columns(list(columns))
    return RowChunk(table, chunk.numbers, chunk.envelopes, chunk.arrived_ms)


def _reshaper(
    reader: RecordReader, spec: ActionSpec, chunk: Chunk
) -> Callable[[bytes, bytes], list[tuple[bytes, bytes]]]:
    """From a message of this chunk to the selected fields of its records, as JSON."""
    select, kind = spec.select, action_class(spec.type)
    updates_rows = issubclass(kind, UpdatesRows) and kind.updates_rows(spec.settings())
    absences = [(name, absence_test(one)) for name, one in select.items() if updates_rows]
    read = reader.scope_reader([*select.values(), _EACH_RECORD], chunk.envelopes, exact=True)
    fields = [(name, one.evaluate) for name, one in select.items()]
    is_json = reader.message_format == "JSON" and are_plain(chunk.envelopes)

    def reshape(body: bytes, wrapping: bytes) -> list[tuple[bytes, bytes]]:
        members, size = [], 0
        for scope in read(body, wrapping):
            row = {name: evaluate(scope) for name, evaluate in fields}
            for name, is_absent in absences:
                if row[name] is None and is_absent(scope):
                    del row[name]
            members.append(write_json(row))
            if (size := size + len(members[-1])) > LARGEST_BODY:
                raise BadMessage(
                    f'"select" would make the body over {LARGEST_BODY >> 20} MiB. Send it in parts'
                )
        # An array stays an array however many of its members are left, as its receiver expects.
        is_one = len(members) == 1 and not _ARRAY_OF_OBJECTS.match(body)
        made = members[0] if is_one else b"[%s]" % b",".join(members)
        return [(made, wrapping if is_json else plain_envelope(wrapping, JSON_TYPE))]

    return reshape
