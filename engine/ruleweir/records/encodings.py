"""Decompressing bodies, and the limit on their size."""

import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from operator import itemgetter

from ruleweir.errors import BadMessage
from ruleweir.model import Chunk, envelope

LARGEST_BODY = 64 * 2**20
"""Of one that is to be read. Passing a body on as it is has no limit of ours."""
CHUNK_BYTES = 4 * 2**20
_MAGIC = b"\x1f\x8b"


def unzip(body: bytes, wrapping: bytes) -> bytes:
    """The body itself, unless it is gzip and says so."""
    if body[:2] != _MAGIC or not wrapping or b"gzip" not in envelope.content_encoding(wrapping):
        return body
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(body)).read(LARGEST_BODY + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise BadMessage(f"the body is not good gzip: {error}") from None
    if len(data) > LARGEST_BODY:
        raise too_large(" once it is unzipped")
    return data


def unzipped(chunks: Iterable[Chunk], rejected: dict[int, str]) -> Iterator[Chunk]:
    """The same messages in chunks that stay small. Those that cannot be read go to `rejected`."""
    for chunk in chunks:
        small = max(map(len, chunk.bodies), default=0) <= LARGEST_BODY
        if small and _MAGIC[0] not in map(itemgetter(0), filter(None, chunk.bodies)):
            yield chunk
            continue
        part, weight = Chunk(), 0
        for message in chunk:
            try:
                if len(message.body) > LARGEST_BODY:
                    raise too_large()
                part.bodies.append(unzip(message.body, message.envelope))
            except BadMessage as error:
                rejected[message.number] = str(error)
                continue
            part.numbers.append(message.number)
            part.envelopes.append(message.envelope)
            part.arrived_ms.append(message.arrived_ms)
            if (weight := weight + len(part.bodies[-1])) >= CHUNK_BYTES:
                yield part
                part, weight = Chunk(), 0
        if part:
            yield part


def too_large(when: str = "") -> BadMessage:
    return BadMessage(f"the body is over {LARGEST_BODY >> 20} MiB{when}. Send it in parts")
