"""From a batch of messages to Arrow tables, under a schema that grows to fit them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import msgspec
import pyarrow as pa

from ruleweir.errors import NeedsAttention
from ruleweir.model import Chunk
from ruleweir.records.encodings import unzipped
from ruleweir.records.formats import ChunkConversion
from ruleweir.records.json.layout import Layout
from ruleweir.records.schema import arrays
from ruleweir.records.schema.columns import METADATA, Column
from ruleweir.records.settings import RowSettings

if TYPE_CHECKING:
    from ruleweir.records.protobuf.reader import ProtobufReader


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


class Decoder:
    """What is kept from one batch to the next. Several threads may share it."""

    def __init__(self, settings: RowSettings) -> None:
        self.settings = settings
        self.expects_clean = True
        """Whether each body of the last chunk was one object that fitted the schema."""
        self._protobuf: ProtobufReader | None = None

    def protobuf(self) -> "ProtobufReader | None":
        """The reader for `protoFile`. It follows the file, so a new one needs no edited rule."""
        try:
            descriptor = self.settings.descriptor()
            if descriptor and not (self._protobuf and self._protobuf.descriptor is descriptor):
                from ruleweir.records.protobuf.reader import ProtobufReader

                self._protobuf = ProtobufReader(descriptor)
        except ValueError as error:
            raise NeedsAttention(f"protoFile: {error}") from None
        return self._protobuf


class Decoding:
    """One pass over a batch. `rejected` and `rescued` are complete once `rows` is exhausted."""

    def __init__(self, decoder: Decoder, store: SchemaStore) -> None:
        self._decoder = decoder
        self._protobuf = decoder.protobuf()
        self._store = store
        self.layout = store.holding(_declarations(decoder.settings, self._protobuf))
        self.rejected: dict[int, str] = {}
        """Why each message that gave no row was refused, by its number."""
        self.rescued = 0

    def rows(self, chunks: Iterable[Chunk]) -> Iterator[MessageRows]:
        """Tables of bounded size and one schema, in the order of the messages.

        If the schema grows after the first, it learns from the rest and raises `SchemaGrew`.
        """
        begun, grew, reasons = None, False, {"": ""}
        for chunk in self._bounded(unzipped(chunks, self.rejected)):
            conversion = self._learn(chunk)
            if grew := grew or (begun is not None and begun != self.layout.schema):
                continue
            for table, origins in conversion.rows():
                begun = self.layout.schema
                if keys := self._decoder.settings.metadata:
                    table = _with_metadata(table, keys, chunk.only(origins))
                yield MessageRows(table, chunk, origins)
            self.rescued += conversion.verdicts.rescued
            for at, reason in conversion.verdicts.rejected.items():
                self.rejected[chunk.numbers[at]] = reasons.setdefault(reason, reason)
        if grew:
            raise SchemaGrew

    def _learn(self, chunk: Chunk) -> ChunkConversion:
        decoder = self._decoder
        while True:
            conversion = ChunkConversion(
                chunk, self.layout, decoder.settings, self._protobuf, decoder.expects_clean
            )
            decoder.expects_clean = conversion.is_clean
            if conversion.layout is not self.layout:
                self.layout = self._store.adopt(conversion.layout)
            if conversion.layout is self.layout:
                return conversion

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


def _with_metadata(table: pa.Table, keys: Sequence[str], messages: Chunk) -> pa.Table:
    for key in keys:
        at = table.schema.get_field_index(METADATA[key])
        table = table.set_column(at, table.field(at), _metadata(key, messages))
    return table


def _metadata(key: str, chunk: Chunk) -> pa.Array:
    if key == "arrivedAt":
        return pa.array(chunk.arrived_ms, pa.timestamp("ms", "UTC")).cast(arrays.TIMESTAMP)
    if key == "routingKey":
        return pa.array(chunk.routing_keys(), pa.string())
    if key == "messageId":
        return pa.array([one or None for one in chunk.message_ids()], pa.string())
    headers = [msgspec.json.encode(one) if one else None for one in chunk.headers()]
    return pa.array(headers, pa.string())
