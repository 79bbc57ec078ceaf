"""From a batch's messages to rows, whatever their format."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec
import pyarrow as pa

from ruleweir.action import Chunk, NeedsAttention
from ruleweir.records.json import documents
from ruleweir.records.json.conversion import Conversion
from ruleweir.records.json.layout import Layout
from ruleweir.records.rows import Rows, Verdicts, in_order
from ruleweir.records.schema import arrays
from ruleweir.records.schema.columns import METADATA, Column
from ruleweir_actions.parquet.settings import ParquetSettings

if TYPE_CHECKING:
    from ruleweir.records.protobuf.reader import ProtobufReader

_NO_PROTO_FILE = 'To read it as protobuf, give the action a "protoFile".'
_JSON_STARTS = (b"{", b"[", documents.BOM)


class Reader:
    """One for each action. It knows what the settings declare."""

    def __init__(self, settings: ParquetSettings) -> None:
        self.settings = settings
        self.hopeful = True
        self._protobuf: ProtobufReader | None = None

    def protobuf(self) -> "ProtobufReader | None":
        """It follows the file, so a newer descriptor needs no edit to the rule."""
        try:
            descriptor = self.settings.descriptor()
            if descriptor and (
                self._protobuf is None or self._protobuf.descriptor is not descriptor
            ):
                from ruleweir.records.protobuf.reader import ProtobufReader

                self._protobuf = ProtobufReader(descriptor)
        except ValueError as error:
            raise NeedsAttention(f"protoFile: {error}") from None
        return self._protobuf

    def declarations(self, protobuf: "ProtobufReader | None") -> list[Column]:
        settings = self.settings
        own = {
            METADATA[key]: Column("timestamp" if key == "arrivedAt" else "string")
            for key in settings.metadata
        }
        own |= {
            name: Column("reserved") for part in settings.partition_by for name in part.own_names
        }
        given = (settings.declared, protobuf and protobuf.declared, Column("struct", own))
        return [column for column in given if column]


class Reading:
    """One chunk. Making this learns from it, and `rows` then converts it."""

    def __init__(
        self, reader: Reader, protobuf: "ProtobufReader | None", chunk: Chunk, layout: Layout
    ) -> None:
        self._settings = settings = reader.settings
        self._protobuf = protobuf
        self._chunk = chunk
        self._as_json = _json_positions(chunk, settings.message_format) if protobuf else None
        self._json = Conversion(
            chunk.bodies if self._as_json is None else [chunk.bodies[at] for at in self._as_json],
            layout,
            lines=settings.message_format == "JSONL",
            new_fields=settings.new_fields,
            hopeful=reader.hopeful,
        )
        reader.hopeful, self.layout = self._json.uniform, self._json.layout
        self.verdicts = Verdicts()

    def rows(self) -> Iterator[Rows]:
        """`verdicts` is complete once these have been taken."""
        if self._protobuf is None or self._as_json is None:
            yield from map(self._with_metadata, self._json.rows())
            self.verdicts = self._json.verdicts
            if self._settings.message_format == "JSON/protobuf":
                rejected = self.verdicts.rejected
                rejected.update({at: f"{why}. {_NO_PROTO_FILE}" for at, why in rejected.items()})
        else:
            mixed = self._mixed(self._protobuf, self._as_json)
            yield from (self._with_metadata(rows) for rows in mixed if len(rows.origins))

    def _mixed(self, protobuf: "ProtobufReader", as_json: list[int]) -> Iterator[Rows]:
        chunk, verdicts = self._chunk, self.verdicts
        failed = {as_json[at]: why for at, why in self._json.verdicts.rejected.items()}
        labels = dict(zip(failed, chunk.only(list(failed)).content_types(), strict=True))
        # A body that only looked like JSON gets its turn as protobuf.
        settled = {at for at in as_json if at not in failed or b"json" in labels[at]}
        rest = [at for at in range(len(chunk)) if at not in settled] if settled else None
        bodies = chunk.bodies if rest is None else [chunk.bodies[at] for at in rest]
        rejected: dict[int, str] = {}
        table, origins = protobuf.read(
            bodies, rejected, keep_unknown=self._settings.new_fields != "reject"
        )
        if rest is not None:
            origins, rejected = (
                [rest[at] for at in origins],
                {rest[at]: why for at, why in rejected.items()},
            )
        verdicts.rejected = rejected | {
            at: why for at, why in failed.items() if at in settled or at in rejected
        }
        table, start = arrays.conform(table, self.layout.schema), 0
        # JSON comes in tables of bounded size. Each takes in the protobuf rows up to its last.
        for json_table, among_json in self._json.rows():
            json_origins = [as_json[at] for at in among_json]
            end = bisect_left(origins, json_origins[-1])
            yield in_order(
                Rows(table[start:end], origins[start:end]), Rows(json_table, json_origins)
            )
            start = end
        yield Rows(table[start:], origins[start:])
        verdicts.rescued = self._json.verdicts.rescued

    def _with_metadata(self, rows: Rows) -> Rows:
        table, origins = rows
        if not self._settings.metadata:
            return rows
        messages = self._chunk.only(origins)
        for key in self._settings.metadata:
            at = table.schema.get_field_index(METADATA[key])
            table = table.set_column(at, table.field(at), _metadata(key, messages))
        return Rows(table, origins)


def _json_positions(chunk: Chunk, message_format: str) -> list[int]:
    if message_format == "protobuf":
        return []
    return [
        at
        for at, (label, body) in enumerate(zip(chunk.content_types(), chunk.bodies, strict=True))
        if b"json" in label
        or (b"proto" not in label and body[:64].lstrip().startswith(_JSON_STARTS))
    ]


def _metadata(key: str, chunk: Chunk) -> pa.Array:
    if key == "arrivedAt":
        return pa.array(chunk.arrived_ms, pa.timestamp("ms", "UTC")).cast(arrays.TIMESTAMP)
    if key == "routingKey":
        return pa.array(chunk.routing_keys(), pa.string())
    if key == "messageId":
        return pa.array([one or None for one in chunk.message_ids()], pa.string())
    return pa.array(
        [msgspec.json.encode(one) if one else None for one in chunk.headers()], pa.string()
    )
