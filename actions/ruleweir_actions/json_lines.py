"""Bodies as JSON text on one line each."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from ruleweir.action import BadMessage, Batch
from ruleweir.language.json_text import write_json
from ruleweir.records.json import documents
from ruleweir.records.messages import RecordReader

_check = msgspec.json.Decoder(msgspec.Raw).decode


def json_lines(batch: Batch, rejected: dict[int, str]) -> Iterator[tuple[list[int], list[bytes]]]:
    """Numbers and lines, a chunk at a time. Several records in one message become an array."""
    reader = batch.reader
    for chunk in batch.chunks():
        is_plain = reader.is_plain_json(chunk.bodies, chunk.envelopes)
        if is_plain and _are_lines(chunk.bodies):
            yield chunk.numbers, chunk.bodies
            continue
        numbers, lines = [], []
        for number, body, wrapping in zip(
            chunk.numbers, chunk.bodies, chunk.envelopes, strict=True
        ):
            try:
                lines.append(_line(body) if is_plain else _decoded(reader, body, wrapping))
                numbers.append(number)
            except BadMessage as error:
                rejected[number] = str(error)
        if lines:
            yield numbers, lines


def _are_lines(bodies: list[bytes]) -> bool:
    """Whether `_line` would leave each of them as it is."""
    joined = b"".join(bodies)
    if not bodies or b"\n" in joined or b"\r" in joined:
        return False
    with suppress(ValueError, RecursionError):
        joined.isascii() or joined.decode()
        # A raw value leaves out the white space around it.
        return sum(map(len, map(_check, bodies))) == len(joined)
    return False


def _decoded(reader: RecordReader, body: bytes, wrapping: bytes) -> bytes:
    values = reader.protobuf
    texts = [
        write_json(values.reader(None)(data)) if values and is_protobuf else _line(data)
        for data, is_protobuf in reader.pieces(body, wrapping)
    ]
    return texts[0] if len(texts) == 1 else b"[%s]" % b",".join(texts)


def _line(text: bytes) -> bytes:
    """Only white space between tokens is changed, and `NaN` or `Infinity` is put in quotes."""
    try:
        _check(text)
        if not text.isascii():
            text.decode()
    except (ValueError, RecursionError):
        value = documents.read_as_written(text)
        if b"NaN" in text or b"Infinity" in text:
            return documents.dumps(value).encode()
    return text.removeprefix(documents.BOM).strip().replace(b"\n", b" ").replace(b"\r", b" ")
