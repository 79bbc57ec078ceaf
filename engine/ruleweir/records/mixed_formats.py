"""Chunks in which JSON and protobuf bodies may lie side by side."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from ruleweir.model import Chunk
from ruleweir.records.json.conversion import Conversion
from ruleweir.records.json.documents import BOM
from ruleweir.records.schema.arrays import Rows, conform

if TYPE_CHECKING:
    from ruleweir.records.protobuf.reader import ProtobufReader


def json_positions(chunk: Chunk, message_format: str) -> list[int]:
    """The bodies that are labelled as JSON, or that have no telling label and start like it."""
    if message_format == "protobuf":
        return []
    return [
        at
        for at, (label, body) in enumerate(zip(chunk.content_types(), chunk.bodies, strict=True))
        if b"json" in label
        or (b"proto" not in label and body[:64].lstrip().startswith((b"{", b"[", BOM)))
    ]


def mixed_rows(
    chunk: Chunk,
    as_json: list[int],
    json: Conversion,
    protobuf: "ProtobufReader",
    rejected: dict[int, str],
) -> Iterator[Rows]:
    """The rows of both formats, in order. `json` has the bodies at the positions `as_json`."""
    keep = json.new_fields != "reject"
    failed = {as_json[at]: why for at, why in json.rejected.items()}
    labels = dict(zip(failed, chunk.only(list(failed)).content_types(), strict=True))
    # A body that only looked like JSON is tried as protobuf.
    if settled := {at for at in as_json if at not in failed or b"json" in labels[at]}:
        rest = [at for at in range(len(chunk)) if at not in settled]
        refused: dict[int, str] = {}
        table, among_rest = protobuf.read(
            [chunk.bodies[at] for at in rest], refused, keep_unknown=keep
        )
        origins: Sequence[int] = [rest[at] for at in among_rest]
        rejected |= {rest[at]: why for at, why in refused.items()}
    else:
        table, origins = protobuf.read(chunk.bodies, rejected, keep_unknown=keep)
    rejected |= {at: why for at, why in failed.items() if at in settled or at in rejected}
    table, start = conform(table, json.layout.schema), 0
    # JSON comes in tables of bounded size. Each takes in the protobuf rows up to its last.
    for json_table, among_json in json.rows():
        end = bisect_left(origins, as_json[among_json[-1]])
        both = [*origins[start:end], *(as_json[at] for at in among_json)]
        if end > start:
            json_table = pa.concat_tables([table[start:end], json_table])
            json_table = json_table.take(pc.sort_indices(pa.array(both, pa.int64())))
        yield Rows(json_table, sorted(both))
        start = end
    if start < len(origins):
        yield Rows(table[start:], origins[start:])
