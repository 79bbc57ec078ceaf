"""Undoing what a message declares about its body: compression, character set and batching.

Nothing is guessed. A body that declares nothing is UTF-8 text, or protobuf, as it stands.
"""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from ruleweir.errors import BadMessage
from ruleweir.model import Chunk, envelope
from ruleweir.records import amqp_values
from ruleweir.records.framing import spring_parts

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

LARGEST_BODY = 64 * 2**20
"""Of one that is to be read. Passing a body on as it is has no limit of ours."""
CHUNK_BYTES = 4 * 2**20
_KOMBU, _SPRING, _AMQP_1 = "compression", "springBatchFormat", "amqp-1.0"
_MARKS = tuple(word.encode() for word in (_KOMBU, _SPRING, _AMQP_1))
# Kombu calls the zlib format gzip.
_KOMBU_NAMES = {
    "application/x-gzip": "deflate",
    "application/zstd": "zstd",
    "application/x-bz2": "bzip2",
    "application/x-lzma": "xz",
}
_NO_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined")


def _inflate(body: bytes, most: int) -> bytes:
    """Senders mean either the zlib format or a bare stream. The former has a checked header."""
    has_header = body[0] & 0x0F == zlib.DEFLATED and int.from_bytes(body[:2]) % 31 == 0
    stream = zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
    data = stream.decompress(body, most)
    if len(data) < most and (stream.unused_data or not stream.eof):
        raise EOFError("the body and its compressed stream do not end together")
    return data


def _from_xz(body: bytes, most: int) -> bytes:
    with lzma.open(io.BytesIO(body)) as stream:
        return stream.read(most)


class _Compression(NamedTuple):
    magic: bytes | tuple[bytes, ...]
    """How its streams begin. Gateways often decompress a body and leave its label."""
    read: Callable[[bytes, int], bytes]
    """Gives at most so many bytes."""


_COMPRESSIONS = {
    "gzip": _Compression(
        b"\x1f\x8b", lambda body, most: gzip.GzipFile(fileobj=io.BytesIO(body)).read(most)
    ),
    "deflate": _Compression(b"", _inflate),
    "zstd": _Compression(
        (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"),
        lambda body, most: zstd.ZstdFile(io.BytesIO(body)).read(most),
    ),
    "bzip2": _Compression(b"BZh", lambda body, most: bz2.BZ2File(io.BytesIO(body)).read(most)),
    "xz": _Compression(b"\xfd7zXZ", _from_xz),
}
_SPELLINGS = {"x-gzip": "gzip", "zlib": "deflate", "zstandard": "zstd"}


class _Encoding(NamedTuple):
    """What a content encoding such as `gzip`, `utf-16` or Spring's `gzip:UTF-8` says."""

    compressions: tuple[str, ...]
    """In the order in which they were applied."""
    charset: str
    rest: str
    """The label without its compressions."""


@lru_cache(maxsize=256)
def _encoding(label: bytes) -> _Encoding:
    words = re.findall(r"[^\s,:;]+", label.decode(errors="replace"))
    words = [_SPELLINGS.get(word, word) for word in words]
    others = [word for word in words if word not in _COMPRESSIONS]
    charset = next(filter(None, map(_charset, others)), "")
    return _Encoding(tuple(filter(_COMPRESSIONS.__contains__, words)), charset, ", ".join(others))


def _charset(name: str) -> str:
    """Python's name for a character set. Empty for any other word, such as `binary`."""
    try:
        b" ".decode(name, "ignore")
    except (LookupError, ValueError):
        return ""
    found = codecs.lookup(name).name
    return "" if found in _NO_CHARSETS else "utf-8" if found == "ascii" else found


@lru_cache(maxsize=256)
def _declared_charset(content_type: bytes, content_encoding: bytes) -> str:
    named = re.search(r"charset\s*=\s*[\"']?([\w.:-]+)", content_type.decode(errors="replace"))
    return (named and _charset(named[1])) or _encoding(content_encoding).charset or "utf-8"


def checked_encoding(written: str) -> str:
    """A rule's `contentEncoding`. Raises ValueError if a word of it is not known."""
    found = _encoding(written.lower().encode())
    if found.rest and not _charset(found.rest):
        raise ValueError(
            f'"{found.rest[:100]}" is not an encoding. Use {", ".join(_COMPRESSIONS)}, or a '
            "character set such as utf-16."
        )
    return written.lower()


def are_plain(envelopes: Sequence[bytes]) -> bool:
    """Whether these messages declare nothing that must be undone. It errs towards False."""
    labels, have_more = envelope.labels(envelopes)
    if any(_encoding(one[1]).compressions or _declared_charset(*one) != "utf-8" for one in labels):
        return False
    return not (have_more and any(map(b"".join(envelopes).__contains__, _MARKS)))


def is_plain(chunk: Chunk) -> bool:
    """`are_plain` for a chunk, which keeps the answer for its next reader."""
    chunk.known_plain = chunk.known_plain or are_plain(chunk.envelopes)
    return chunk.known_plain


def decompress(body: bytes, wrapping: bytes, default: str = "") -> tuple[bytes, bytes]:
    """The body without its compression, and an envelope that declares only what is left.

    `default` is the content encoding of a message that names none. Raises `BadMessage`.
    """
    own, fallback = _encoding(envelope.content_encoding(wrapping)), _encoding(default.encode())
    names, dropped = own.compressions, list[str]()
    if _KOMBU.encode() in wrapping:
        kombu = _KOMBU_NAMES.get(str(envelope.headers(wrapping).get(_KOMBU)))
        names, dropped = ((kombu,), [_KOMBU]) if kombu else (names, [])
    if not (names or default):
        return body, wrapping
    for name in reversed(names or fallback.compressions):
        body = _decompressed(body, name)
    rest = own.rest if own.charset else fallback.charset or own.rest
    return body, envelope.relabelled(wrapping, content_encoding=rest, without_headers=dropped)


def _decompressed(body: bytes, name: str) -> bytes:
    magic, read = _COMPRESSIONS[name]
    if not (body and body.startswith(magic)):
        return body
    try:
        data = read(body, LARGEST_BODY + 1)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        raise BadMessage(f"the body is not good {name}: {error}") from None
    if len(data) > LARGEST_BODY:
        raise too_large(" once it is unzipped")
    return data


def decompressed(
    chunks: Iterable[Chunk], rejected: dict[int, str], default: str = ""
) -> Iterator[Chunk]:
    """The same messages in chunks that stay small. Those that cannot be read go to `rejected`."""
    for chunk in chunks:
        if not default and is_plain(chunk):
            yield chunk
        else:
            yield from rewritten(
                chunk, lambda body, label: [decompress(body, label, default)], rejected
            )


Rewrite = Callable[[bytes, bytes], Iterable[tuple[bytes, bytes]]]
"""From a body and its envelope to those that stand in their place. It may raise `BadMessage`."""


def rewritten(chunk: Chunk, rewrite: Rewrite, rejected: dict[int, str]) -> Iterator[Chunk]:
    """Chunks that stay small however the bodies grow. One message never lies in two of them."""
    part, weight = Chunk(), 0
    for message in chunk:
        try:
            made = list(rewrite(message.body, message.envelope))
        except BadMessage as error:
            rejected[message.number] = str(error)
            continue
        for body, wrapping in made:
            part.numbers.append(message.number)
            part.bodies.append(body)
            part.envelopes.append(wrapping)
            part.arrived_ms.append(message.arrived_ms)
            weight += len(body)
        if weight >= CHUNK_BYTES:
            yield part
            part, weight = Chunk(), 0
    if part:
        yield part


def parts_of(body: bytes, wrapping: bytes) -> list[bytes]:
    """What the sender put into a decompressed message: one body, or those of a Spring batch."""
    if any(map(wrapping.__contains__, _MARKS)):
        properties = envelope.properties(wrapping)
        if properties.get("message_type") == _AMQP_1:
            body = amqp_values.body_of(body)
        if _SPRING in properties.get("headers", ()):
            return spring_parts(body)
    return [body]


def as_utf8(text: bytes, wrapping: bytes) -> bytes:
    """Text that is in the character set which its envelope declares. Raises `BadMessage`."""
    name = _declared_charset(envelope.content_type(wrapping), envelope.content_encoding(wrapping))
    try:
        return text if name == "utf-8" else text.decode(name).encode()
    except UnicodeError:
        raise BadMessage(f"the body is not {name} text, as the message says it is") from None


def plain_envelope(wrapping: bytes, content_type: str) -> bytes:
    """The envelope for a body that we have made out of this message's own."""
    return envelope.relabelled(
        wrapping,
        content_type=content_type,
        content_encoding="",
        without_headers=[_KOMBU, _SPRING] if any(map(wrapping.__contains__, _MARKS)) else [],
        without_type=_AMQP_1,
    )


def too_large(when: str = "") -> BadMessage:
    return BadMessage(f"the body is over {LARGEST_BODY >> 20} MiB{when}. Send it in parts")
