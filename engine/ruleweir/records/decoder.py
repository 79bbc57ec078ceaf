"""From a batch of messages to Arrow tables, under a schema that grows to fit them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import msgspec
import pyarrow as pa

from ruleweir.errors import NeedsAttention
from ruleweir.model import Chunk
from ruleweir.records.encodings import LARGEST_BODY, is_plain, plain_envelope, rewritten
from ruleweir.records.json import documents
from ruleweir.records.json.conversion import Conversion, read_if_clean
from ruleweir.records.json.layout import Layout
from ruleweir.records.messages import JSON_TYPE, PROTOBUF_TYPE, RecordReader
from ruleweir.records.mixed_formats import json_positions, mixed_rows
from ruleweir.records.row_chunk import RowChunk
from ruleweir.records.schema.arrays import TIMESTAMP
from ruleweir.records.schema.columns import METADATA, Column
from ruleweir.records.schema.rescued import RescuedCounts
from ruleweir.records.settings import RowSettings
from ruleweir.records.typed_rows import columns_for, fitted

if TYPE_CHECKING:
    from ruleweir.records.protobuf.reader import ProtobufReader

_NO_PROTO_FILE = '. To read it as protobuf, give the action a "protoFile".'
_HOW_TO_RETYPE = (
    "A transform's types follow those of its records, so cast the column in the query. To change "
    'it for good, declare it in the action\'s "schema" and run `ruleweir repair`.'
)
_METADATA_VALUES: dict[str, Callable[[Chunk], list[Any]]] = {
    "_arrived_at": lambda chunk: [millis * 1000 for millis in chunk.arrived_ms],
    "_routing_key": Chunk.routing_keys,
    "_message_id": lambda chunk: [one or None for one in chunk.message_ids()],
    "_headers": lambda chunk: [
        msgspec.json.encode(one) if one else None for one in chunk.headers()
    ],
}


class SchemaStore(Protocol):
    """Whatever owns the schema. `holding` is called first, and `adopt` whenever it must grow."""

    def holding(self, declarations: list[Column]) -> Layout:
        """The current schema, with these columns. Raises `NeedsAttention` if they conflict."""

    def adopt(self, grown: Layout) -> Layout:
        """Store this schema and return it, or return the one that another writer stored first."""


class SchemaGrew(Exception):
    """The tables so far have fewer columns than the batch needs. Decode it once more."""


class MessageRows(NamedTuple):
    """A table, and for each of its rows the position in `chunk` of the message that held it."""

    table: pa.Table
    chunk: Chunk
    origins: Sequence[int]

    def numbers(self) -> list[int]:
        return list(map(self.chunk.numbers.__getitem__, self.origins))

    def arrived_ms(self) -> list[int]:
        return list(map(self.chunk.arrived_ms.__getitem__, self.origins))


@dataclass(slots=True, kw_only=True)
class _Converted(Chunk):
    """A chunk whose bodies each gave one row, and needed nothing that this layout lacks."""

    layout: Layout
    table: pa.Table


class Decoder:
    """The settings and readers that all batches of an action share, in several threads at once."""

    def __init__(self, settings: RowSettings) -> None:
        self.settings = settings
        self.expects_clean = True
        """Whether each body of the last chunk was one object that fitted the schema."""
        self.fitted: tuple[Layout, Column] | None = None
        """A layout, and the columns of a transform's rows that it is known to hold."""
        self._protobuf: ProtobufReader | None = None

    def protobuf(self) -> "ProtobufReader | None":
        """The reader for `protoFile`. It follows the file, so a new one needs no edited rule."""
        try:
            descriptor = self.settings.descriptor()
            if descriptor and not (self._protobuf and self._protobuf.descriptor is descriptor):
                from ruleweir.records.protobuf.reader import ProtobufReader

                self._protobuf = ProtobufReader(descriptor, self.settings.declared)
        except ValueError as error:
            raise NeedsAttention(f"protoFile: {error}") from None
        return self._protobuf


class Decoding:
    """One pass over a batch. `rejected` and `rescued` are complete once `rows` is exhausted."""

    def __init__(self, decoder: Decoder, store: SchemaStore) -> None:
        self._decoder = decoder
        self._protobuf = decoder.protobuf()
        self._reader = RecordReader(decoder.settings)
        self._store = store
        self._declarations = _declarations(decoder.settings, self._protobuf)
        self.layout = store.holding(self._declarations)
        self.rejected: dict[int, str] = {}
        """Why each message that gave no row was refused, by its number."""
        self.rescued = 0

    def rows(self, chunks: Iterable[Chunk]) -> Iterator[MessageRows]:
        """Tables of bounded size and one schema, in the order of the messages.

        A transform's rows keep their types, and the schema is made to hold them.
        If the schema grows after the first, it learns from the rest and raises `SchemaGrew`.
        """
        settings, protobuf = self._decoder.settings, self._protobuf
        advice = _NO_PROTO_FILE if "protobuf" in settings.message_format and not protobuf else ""
        begun, grew, reasons = None, False, {"": ""}
        for chunk in self._bounded(self._readable(chunks)):
            if isinstance(chunk, RowChunk):
                table = self._typed(chunk)
                if not (grew := grew or (begun is not None and begun != self.layout.schema)):
                    begun = self.layout.schema
                    yield MessageRows(table, chunk, range(len(chunk)))
                continue
            if isinstance(chunk, _Converted) and chunk.layout is self.layout and begun is None:
                begun, table = self.layout.schema, chunk.table
                table = _with_metadata(table, settings.metadata, chunk)
                yield MessageRows(table, chunk, range(len(chunk)))
                continue
            as_json = json_positions(chunk, settings.message_format) if protobuf else []
            json = self._infer([chunk.bodies[at] for at in as_json] if protobuf else chunk.bodies)
            if grew := grew or (begun is not None and begun != self.layout.schema):
                continue
            rejected = {} if protobuf else json.rejected
            parts = (
                mixed_rows(chunk, as_json, json, protobuf, rejected) if protobuf else json.rows()
            )
            for table, origins in parts:
                begun = self.layout.schema
                if settings.metadata:
                    table = _with_metadata(table, settings.metadata, chunk.only(origins))
                yield MessageRows(table, chunk, origins)
            self.rescued += json.rescued
            for at, why in rejected.items():
                self.rejected[chunk.numbers[at]] = reasons.setdefault(why, why + advice)
        if grew:
            raise SchemaGrew

    def converted_together(self, chunks: Sequence[Chunk]) -> Sequence[Chunk]:
        """The same chunks for `rows`, which has less to do for them if all their bodies fit.

        Nothing is inferred here, so a batch's rows do not depend on its company.
        """
        decoder, bodies = self._decoder, list(chain.from_iterable(one.bodies for one in chunks))
        is_json = not self._protobuf and decoder.settings.message_format != "JSONL"
        if not (is_json and decoder.expects_clean and all(map(is_plain, chunks))):
            return chunks
        if (whole := read_if_clean(bodies, self.layout)) is None:
            return chunks
        return [
            _Converted(
                *(one.numbers, one.bodies, one.envelopes, one.arrived_ms, one.known_plain),
                layout=self.layout,
                table=whole.slice(start, len(one)),
            )
            for one, start in zip(chunks, accumulate(map(len, chunks), initial=0), strict=False)
        ]

    def _typed(self, chunk: RowChunk) -> pa.Table:
        settings, rescued = self._decoder.settings, RescuedCounts()
        wanted = columns_for(chunk.table, self.layout.stored.root, settings.declared)
        if self._decoder.fitted != (self.layout, wanted):
            _refuse_directory_names(settings, wanted)
            try:
                self.layout = self._store.holding([*self._declarations, wanted])
            except NeedsAttention as error:
                # Another batch may have widened a column since this one saw the schema.
                self.layout = self._store.holding(self._declarations)
                if columns_for(chunk.table, self.layout.stored.root, settings.declared) == wanted:
                    raise NeedsAttention(f"{error} {_HOW_TO_RETYPE}") from None
                return self._typed(chunk)
            self._decoder.fitted = self.layout, wanted
        table = fitted(chunk.table, self.layout.stored.root, self.layout.schema)
        rescued.add(table)
        self.rescued += rescued.counts.total()
        added = [key for key in settings.metadata if METADATA[key] not in wanted.fields]
        return _with_metadata(table, added, chunk)

    def _readable(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """Chunks in which each body is UTF-8 JSON or one protobuf message, and is labelled so.

        A message with several protobuf records appears once for each.
        """
        settings = self._decoder.settings
        is_bare = settings.message_format == "protobuf" and settings.framing == "none"
        for chunk in chunks:
            if isinstance(chunk, RowChunk | _Converted):
                yield chunk
                continue
            small = max(map(len, chunk.bodies), default=0) <= LARGEST_BODY
            if small and (is_bare or not self._protobuf) and is_plain(chunk):
                yield chunk
            elif self._protobuf:
                for part in rewritten(chunk, self._as_protobuf, self.rejected):
                    yield from self._without_spoiled(part, self._protobuf)
            else:
                yield from rewritten(chunk, self._as_json, self.rejected)

    def _as_json(self, body: bytes, wrapping: bytes) -> list[tuple[bytes, bytes]]:
        texts = [text for text, _ in self._reader.pieces(body, wrapping)]
        if len(texts) == 1 or self._reader.message_format == "JSONL":
            return [(b"\n".join(texts), wrapping)]
        records = [record for text in texts for record in documents.parse(text)]
        return [(documents.as_sent(records).encode(), wrapping)]

    def _as_protobuf(self, body: bytes, wrapping: bytes) -> list[tuple[bytes, bytes]]:
        """Standard protobuf JSON becomes binary. Other JSON gets the names of the columns."""
        values, pieces = self._reader.protobuf, self._reader.pieces(body, wrapping)
        assert values
        if self._reader.message_format == "protobuf":
            return [(data, wrapping) for data, _ in pieces]
        binary, others = [data for data, is_protobuf in pieces if is_protobuf], []
        for text in (data for data, is_protobuf in pieces if not is_protobuf):
            plain = documents.records_in(documents.read(text))
            twins = list(map(values.to_binary, plain))
            if None not in twins and b"NaN" not in text and b"Infinity" not in text:
                binary += [twin or b"" for twin in twins]
                continue
            for record, as_written in zip(plain, documents.parse(text), strict=True):
                # A value that needs no conversion keeps the digits that it was sent with.
                named = values.from_json(record).items()
                same = {key for key, value in named if key in record and record[key] == value}
                others.append({key: as_written[key] if key in same else v for key, v in named})
        made = [(documents.as_sent(others).encode(), JSON_TYPE)] if others else []
        made += [(data, PROTOBUF_TYPE) for data in binary]
        labels = {kind: plain_envelope(wrapping, kind) for kind in {kind for _, kind in made}}
        return [(data, labels[kind]) for data, kind in made]

    def _without_spoiled(self, chunk: Chunk, protobuf: "ProtobufReader") -> Iterator[Chunk]:
        """A message gives all of its records or none, so those with several are tried first."""
        counts, keep = Counter(chunk.numbers), self._decoder.settings.new_fields != "reject"
        if len(counts) < len(chunk):
            as_json = set(json_positions(chunk, self._reader.message_format))
            several = (at for at, n in enumerate(chunk.numbers) if counts[n] > 1)
            for part in self._bounded(iter([chunk.only([a for a in several if a not in as_json])])):
                refused: dict[int, str] = {}
                protobuf.read(part.bodies, refused, keep_unknown=keep)
                self.rejected |= {part.numbers[at]: why for at, why in refused.items()}
            chunk = chunk.only([at for at, n in enumerate(chunk.numbers) if n not in self.rejected])
        if chunk:
            yield chunk

    def _infer(self, bodies: list[bytes]) -> Conversion:
        decoder = self._decoder
        lines, new_fields = decoder.settings.message_format == "JSONL", decoder.settings.new_fields
        while True:
            json = Conversion(bodies, self.layout, lines, new_fields, decoder.expects_clean)
            decoder.expects_clean = json.is_clean
            if json.layout is not self.layout:
                self.layout = self._store.adopt(json.layout)
            if json.layout is self.layout:
                return json

    def _bounded(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """Protobuf gives one table for each chunk, so a chunk with too many cells is divided."""
        for chunk in chunks:
            if self._protobuf is None:
                yield chunk
                continue
            most = self.layout.cells.rows_at_once
            for part in self._protobuf.cells.tables(chunk.bodies):
                positions = range(len(chunk))[part]
                for start in range(0, len(positions), most):
                    some = positions[start : start + most]
                    yield chunk if len(some) == len(chunk) else chunk.only(some)


def _declarations(settings: RowSettings, protobuf: "ProtobufReader | None") -> list[Column]:
    own = {
        METADATA[key]: Column("timestamp" if key == "arrivedAt" else "string")
        for key in settings.metadata
    }
    own |= {name: Column("reserved") for part in settings.partition_by for name in part.own_names}
    given = (settings.declared, protobuf and protobuf.declared, Column("struct", own))
    return [column for column in given if column]


def _refuse_directory_names(settings: RowSettings, columns: Column) -> None:
    own = {name.lower() for part in settings.partition_by for name in part.own_names}
    if taken := ", ".join(name for name in columns.fields if name.lower() in own):
        raise NeedsAttention(
            f"the transform gives {taken}, which partitionBy makes itself. Rename each with AS, or "
            f"leave it out with * EXCLUDE ({taken})."
        )


def _with_metadata(table: pa.Table, keys: Sequence[str], messages: Chunk) -> pa.Table:
    for key in keys:
        at = table.schema.get_field_index(METADATA[key])
        table = table.set_column(at, table.field(at), metadata_column(METADATA[key], messages))
    return table


def metadata_column(name: str, messages: Chunk) -> pa.Array:
    """Return one fact about each message, such as its `_routing_key`."""
    kind = TIMESTAMP if name == METADATA["arrivedAt"] else pa.string()
    return pa.array(_METADATA_VALUES[name](messages), kind)
