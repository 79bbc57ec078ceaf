"""Finding the records in a body that gives each one a length or a header."""

from collections.abc import Iterable
from typing import Literal

from ruleweir.errors import BadMessage

Framing = Literal["none", "delimited", "confluent"]
MOST_RECORDS = 2_000_000
_CONFLUENT_HEADER = 5
_LONGEST_VARINT = 5


def spring_parts(body: bytes) -> list[bytes]:
    """The bodies in a batch of Spring AMQP, which has four bytes of length before each."""
    parts: list[bytes] = []
    at = 0
    while at < len(body):
        start = at + 4
        if (at := start + int.from_bytes(body[at:start])) > len(body):
            raise BadMessage("the body is not the Spring batch that its header declares")
        _add(parts, body[start:at])
    return parts


def unframed(body: bytes, framing: Framing) -> list[bytes]:
    """The protobuf messages in a body. Raises `BadMessage` unless it has this framing."""
    if framing == "none":
        return [body]
    try:
        return _delimited(body) if framing == "delimited" else [_confluent(body)]
    except IndexError:
        raise BadMessage(f'the body does not have the framing "{framing}"') from None


def delimit(messages: Iterable[bytes]) -> bytes:
    """One body that holds these messages, each after its length."""
    body = bytearray()
    for message in messages:
        size = len(message)
        while size > 0x7F:
            body.append(size & 0x7F | 0x80)
            size >>= 7
        body.append(size)
        body += message
    return bytes(body)


def _delimited(body: bytes) -> list[bytes]:
    messages: list[bytes] = []
    at = 0
    while at < len(body):
        size, start = _varint(body, at)
        if (at := start + size) > len(body):
            raise IndexError
        _add(messages, body[start:at])
    return messages


def _confluent(body: bytes) -> bytes:
    """After a zero and a schema's id comes the path to the message's type, as a counted list."""
    if body[0]:
        raise IndexError
    zigzag, at = _varint(body, _CONFLUENT_HEADER)
    for _ in range(zigzag >> 1):
        _, at = _varint(body, at)
    return body[at:]


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """A number, and the position after it."""
    number = 0
    for count in range(_LONGEST_VARINT):
        number |= (data[at + count] & 0x7F) << 7 * count
        if data[at + count] < 0x80:
            return number, at + count + 1
    raise IndexError


def _add(records: list[bytes], record: bytes) -> None:
    if len(records) == MOST_RECORDS:
        raise BadMessage(f"the body holds over {MOST_RECORDS:,} records. Send it in parts")
    records.append(record)
