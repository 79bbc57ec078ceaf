"""Giving each body of a chunk to the reader for its format, and joining the rows in order."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ruleweir.model import Chunk
from ruleweir.records.json import documents
from ruleweir.records.json.conversion import Conversion
from ruleweir.records.json.layout import Layout
from ruleweir.records.rows import Rows, Verdicts, in_order
from ruleweir.records.schema import arrays
from ruleweir.records.settings import RowSettings

if TYPE_CHECKING:
    from ruleweir.records.protobuf.reader import ProtobufReader

_NO_PROTO_FILE = 'To read it as protobuf, give the action a "protoFile".'
_JSON_STARTS = (b"{", b"[", documents.BOM)


class ChunkConversion:
    """One chunk on its way to rows. The constructor infers `layout`, and `rows` then converts."""

    def __init__(
        self,
        chunk: Chunk,
        layout: Layout,
        settings: RowSettings,
        protobuf: "ProtobufReader | None",
        expects_clean: bool,
    ) -> None:
        self._chunk = chunk
        self._settings = settings
        self._protobuf = protobuf
        self._as_json = _json_positions(chunk, settings.message_format) if protobuf else []
        self._json = Conversion(
            [chunk.bodies[at] for at in self._as_json] if protobuf else chunk.bodies,
            layout,
            lines=settings.message_format == "JSONL",
            new_fields=settings.new_fields,
            expects_clean=expects_clean,
        )
        self.is_clean, self.layout = self._json.is_clean, self._json.layout
        self.verdicts = Verdicts() if protobuf else self._json.verdicts

    def rows(self) -> Iterator[Rows]:
        """`verdicts` is complete once these have been taken."""
        if self._protobuf:
            yield from (rows for rows in self._mixed(self._protobuf) if len(rows.origins))
            return
        yield from self._json.rows()
        if self._settings.message_format == "JSON/protobuf":
            rejected = self.verdicts.rejected
            rejected.update({at: f"{why}. {_NO_PROTO_FILE}" for at, why in rejected.items()})

    def _mixed(self, protobuf: "ProtobufReader") -> Iterator[Rows]:
        chunk, as_json, verdicts = self._chunk, self._as_json, self.verdicts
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


def _json_positions(chunk: Chunk, message_format: str) -> list[int]:
    if message_format == "protobuf":
        return []
    return [
        at
        for at, (label, body) in enumerate(zip(chunk.content_types(), chunk.bodies, strict=True))
        if b"json" in label
        or (b"proto" not in label and body[:64].lstrip().startswith(_JSON_STARTS))
    ]
