"""Bodies as JSON text on one line each."""

from collections.abc import Iterator

import msgspec

from ruleweir.action import BadMessage, Batch, read_json
from ruleweir.records.encodings import unzipped

_check = msgspec.json.Decoder(msgspec.Raw).decode
_BOM = b"\xef\xbb\xbf"


def json_lines(batch: Batch, rejected: dict[int, str]) -> Iterator[tuple[list[int], list[bytes]]]:
    """Numbers and lines, a chunk at a time. Only white space between tokens is changed."""
    for chunk in unzipped(batch.chunks(), rejected):
        numbers, lines = [], []
        for number, body, wrapping in zip(
            chunk.numbers, chunk.bodies, chunk.envelopes, strict=True
        ):
            try:
                try:
                    _check(body)
                    if not body.isascii():
                        body.decode()
                except (ValueError, RecursionError):
                    read_json(body, wrapping)
            except BadMessage as error:
                rejected[number] = str(error)
                continue
            numbers.append(number)
            lines.append(body.removeprefix(_BOM).strip().replace(b"\n", b" ").replace(b"\r", b" "))
        if lines:
            yield numbers, lines
