"""A message's envelope: its AMQP deliver frame and content header frame, as they came.

Decoding them costs several times what the rest of a message's journey does, so they travel as
bytes and are opened only on demand. Other layers use `ruleweir.model.envelope` to read properties.
"""

import struct
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import compress, count
from operator import countOf, itemgetter
from typing import Any, NamedTuple

from pamqp import commands, decode, frame, header
from xxhash import xxh3_64_intdigest

CONSUMER_TAG = "r"

# A frame is 7 bytes of type, channel and size, then its payload, then an end marker. With our
# one-letter consumer tag, the deliver frame's fields lie at fixed offsets.
_TAG = 7 + 4 + 1 + len(CONSUMER_TAG)
_REDELIVERED = _TAG + 8
_EXCHANGE = _REDELIVERED + 1
_FRAME_OVERHEAD = 8
_FLAGS = 7 + 12  # Past the class, weight and body size of the content header.
_NAMES = commands.Basic.Properties.attributes()
_ENCODING, _HEADERS, _DELIVERY_MODE, _MESSAGE_ID = 0x4000, 0x2000, 0x1000, 0x80
_FIXED_SIZES = {_DELIVERY_MODE: 1, 0x800: 1, 0x40: 8}  # With priority and timestamp.
_CONTENT_TYPE, _TYPE, _USER_ID = 0x8000, 0x20, 0x10
_OFFSET_HEADER = b"\x0fx-stream-offsetl"
_DELIVERY_COUNTS = (b"x-delivery-count", b"x-acquired-count")  # A quorum queue adds them.
_BROKERS_HEADERS = (b"CC", b"BCC", b"x-stream-offset", *_DELIVERY_COUNTS)
_DEEPEST_HEADER = 50
_VALUE_SIZES = {
    kind: size
    for kinds, size in ((b"V\0", 0), (b"tbB", 1), (b"suU", 2), (b"Iif", 4), (b"D", 5), (b"lLdT", 8))
    for kind in kinds
}
"""Of a header's value, by its type. The other types begin with their size."""
_U32 = struct.Struct(">I").unpack_from


def pack(
    body_size: int = 0,
    *,
    exchange: str = "",
    routing_key: str = "",
    properties: Mapping[str, Any] | None = None,
    tag: int = 0,
    redelivered: bool = False,
) -> bytes:
    """The envelope that a broker would have sent."""
    deliver = commands.Basic.Deliver(CONSUMER_TAG, tag, redelivered, exchange, routing_key)
    content = header.ContentHeader(0, body_size, commands.Basic.Properties(**(properties or {})))
    return frame.marshal(deliver, 1) + frame.marshal(content, 1)


def delivery_tag(envelope: bytes) -> int:
    return int.from_bytes(envelope[_TAG:_REDELIVERED], "big")


def redelivered(envelopes: Sequence[bytes]) -> list[int]:
    """The positions of the messages that the broker may have delivered before."""
    return list(compress(count(), map(itemgetter(_REDELIVERED), envelopes)))


def as_redelivered(envelope: bytes) -> bytes:
    return envelope[:_REDELIVERED] + b"\x01" + envelope[_EXCHANGE:]


def exchange(envelope: bytes) -> str:
    return _short_string(envelope, _EXCHANGE)


def routing_key(envelope: bytes) -> str:
    return _short_string(envelope, _EXCHANGE + 1 + envelope[_EXCHANGE])


def properties(envelope: bytes) -> dict[str, Any]:
    """The properties that the sender set, by their AMQP names. It never raises."""
    found: dict[str, Any] = {}
    for flag, raw in _raw_properties(envelope).items():
        if flag == _HEADERS:
            value: Any = _decode_headers(raw)
        elif flag in _FIXED_SIZES:
            value = int.from_bytes(raw, "big")
        else:
            value = raw[1:].decode(errors="replace")
        if value not in ("", {}):
            found[_NAMES[16 - flag.bit_length()]] = value
    return found


def headers(envelope: bytes) -> dict[str, Any]:
    raw = _raw_properties(envelope, _HEADERS).get(_HEADERS)
    return _decode_headers(raw) if raw else {}


def stream_offset(envelope: bytes) -> int | None:
    """The headers are decoded only if the raw bytes leave a doubt."""
    at = envelope.rfind(_OFFSET_HEADER)
    if at >= 0 and envelope.find(_OFFSET_HEADER) == at:
        return int.from_bytes(envelope[at + len(_OFFSET_HEADER) :][:8], "big")
    offset = headers(envelope).get("x-stream-offset")
    return offset if isinstance(offset, int) else None


def forwarded_properties(envelope: bytes, body: bytes, fallback_id: str) -> bytes:
    """A message's own properties, made persistent, and given an id if it has none."""
    fields = _raw_properties(envelope) | {_DELIVERY_MODE: b"\x02"}
    fields.pop(_USER_ID, None)  # The broker refuses one that is not the publisher's own.
    if len(fields.get(_MESSAGE_ID, b"")) < 2:
        fields[_MESSAGE_ID] = bytes([len(fallback_id)]) + fallback_id.encode()
    if _HEADERS in fields:
        # `CC` would send a forwarded message wherever its sender chose.
        fields[_HEADERS] = _without(fields[_HEADERS], _BROKERS_HEADERS)
    return _joined(fields)


def relabelled(
    envelope: bytes,
    *,
    content_encoding: str,
    content_type: str | None = None,
    without_headers: Collection[str] = (),
    without_type: str = "",
) -> bytes:
    """The envelope for a body that has been decoded. All other properties keep their bytes."""
    fields = _raw_properties(envelope)
    for flag, label in ((_CONTENT_TYPE, content_type), (_ENCODING, content_encoding)):
        if label:
            encoded = label.encode()[:255]
            fields[flag] = bytes([len(encoded)]) + encoded
        elif label is not None:
            fields.pop(flag, None)
    if without_headers and _HEADERS in fields:
        fields[_HEADERS] = _without(fields[_HEADERS], [name.encode() for name in without_headers])
    if without_type and fields.get(_TYPE, b"")[1:] == without_type.encode():
        del fields[_TYPE]
    at = (envelope[5] << 8 | envelope[6]) + _FRAME_OVERHEAD
    end = at + 7 + _U32(envelope, at + 3)[0]
    payload = envelope[at + 7 : at + _FLAGS] + _joined(fields)
    return envelope[: at + 3] + len(payload).to_bytes(4, "big") + payload + envelope[end:]


def _joined(fields: dict[int, bytes]) -> bytes:
    return sum(fields).to_bytes(2, "big") + b"".join(
        [fields[flag] for flag in sorted(fields, reverse=True)]
    )


def _without(table: bytes, names: Collection[bytes]) -> bytes:
    """A table less the fields with these names. The rest keep their bytes."""
    kept = [
        table[at:end]
        for at, kind, end in _fields(table, 4, len(table))
        if table[at + 1 : kind] not in names
    ]
    return sum(map(len, kept)).to_bytes(4, "big") + b"".join(kept)


def with_tag(envelope: bytes, tag: int) -> bytes:
    return envelope[:_TAG] + tag.to_bytes(8, "big") + envelope[_REDELIVERED:]


def content_type(envelope: bytes) -> bytes:
    """In lower case."""
    at = (envelope[5] << 8 | envelope[6]) + _FRAME_OVERHEAD + _FLAGS
    return envelope[at + 3 : at + 3 + envelope[at + 2]].lower() if envelope[at] & 0x80 else b""


def content_encoding(envelope: bytes) -> bytes:
    """In lower case."""
    return _raw_properties(envelope, _ENCODING).get(_ENCODING, b"")[1:].lower()


def labels(envelopes: Sequence[bytes]) -> tuple[set[tuple[bytes, bytes]], bool]:
    """Their content types and encodings as pairs, and whether any has headers or a type."""
    if not envelopes:
        return set(), False
    # One publisher's messages mostly have the same labels in the same place, which spares a walk.
    head = _label_place(first := envelopes[0])
    layout = itemgetter(5, 6, head)
    if countOf(map(layout, envelopes), layout(first)) == len(envelopes):
        samples = {first[head]: first}
    else:
        samples = {envelope[_label_place(envelope)]: envelope for envelope in envelopes}
    return (
        {(content_type(one), content_encoding(one)) for one in samples.values()},
        any(int.from_bytes(start[:2]) & (_HEADERS | _TYPE) for start in samples),
    )


def _label_place(envelope: bytes) -> slice:
    """Where the flags, the content type and the content encoding lie."""
    start = (envelope[5] << 8 | envelope[6]) + _FRAME_OVERHEAD + _FLAGS
    flags, at = envelope[start], start + 2
    if flags & 0x80:
        at += envelope[at] + 1
    if flags & 0x40:
        at += envelope[at] + 1
    return slice(start, at)


def _fields(data: bytes, at: int, end: int) -> Iterator[tuple[int, int, int]]:
    """For each field of a table, where it begins, where its value begins, and where it ends."""
    while at < end and (kind := at + 1 + data[at]) < end:
        yield at, kind, (at := min(_value_end(data, kind), end))


def _value_end(data: bytes, kind: int) -> int:
    size = _VALUE_SIZES.get(data[kind])
    return kind + 1 + (4 + int.from_bytes(data[kind + 1 : kind + 5]) if size is None else size)


def _decode_headers(raw: bytes) -> dict[str, Any]:
    """Each value is decoded by itself, so that an odd one hides no other."""
    return {
        name.decode(errors="replace"): _decode_value(raw[kind:end], 1)
        for at, kind, end in _fields(raw, 4, len(raw))
        if (name := raw[at + 1 : kind]) not in _DELIVERY_COUNTS
    }


def _decode_value(raw: bytes, depth: int) -> Any:
    """A timestamp that is no date stays a number. Any other odd value stays bytes."""
    if raw[0] not in b"FA":
        try:
            return decode.embedded_value(raw)[1]
        except (ValueError, ArithmeticError, OSError):
            return int.from_bytes(raw[1:], signed=True) if raw[:1] == b"T" else raw
    if depth > _DEEPEST_HEADER:
        return raw
    if raw[:1] == b"F":
        return {
            raw[at + 1 : kind].decode(errors="replace"): _decode_value(raw[kind:end], depth + 1)
            for at, kind, end in _fields(raw, 5, len(raw))
        }
    items, at = [], 5
    while at < len(raw):
        items.append(_decode_value(raw[at : (at := _value_end(raw, at))], depth + 1))
    return items


def identities(envelopes: Sequence[bytes], bodies: Sequence[bytes]) -> list[int]:
    """For each message a hash of its `message_id` and body, or 0 if it has no id."""
    if envelopes and (place := _shared_id_place(envelopes)):
        return list(map(xxh3_64_intdigest, bodies, map(xxh3_64_intdigest, map(place, envelopes))))
    if envelopes and _all_lack_ids(envelopes):
        return [0] * len(envelopes)
    found = []
    for envelope, body in zip(envelopes, bodies, strict=True):
        at = _id_at(envelope)
        message_id = at and envelope[at + 1 : at + 1 + envelope[at]]
        found.append(xxh3_64_intdigest(body, xxh3_64_intdigest(message_id)) if message_id else 0)
    return found


def _shared_id_place(envelopes: Sequence[bytes]) -> Callable[[bytes], bytes] | None:
    """One publisher's messages mostly agree in all before their ids, which spares the walk."""
    first = envelopes[0]
    if not ((at := _id_at(first)) and first[at]):
        return None
    flags_at = (first[5] << 8 | first[6]) + _FRAME_OVERHEAD + _FLAGS
    layout = itemgetter(5, 6, slice(flags_at, at + 1))
    if countOf(map(layout, envelopes), layout(first)) < len(envelopes):
        return None
    return itemgetter(slice(at + 1, at + 1 + first[at]))


def _all_lack_ids(envelopes: Sequence[bytes]) -> bool:
    """True if the first has no `message_id`, and all have its property flags in the same place."""
    first = envelopes[0]
    flags_at = (first[5] << 8 | first[6]) + _FRAME_OVERHEAD + _FLAGS
    layout = itemgetter(5, 6, slice(flags_at, flags_at + 2))
    return not _id_at(first) and countOf(map(layout, envelopes), layout(first)) == len(envelopes)


def _id_at(envelope: bytes) -> int:
    """Where the length of its `message_id` is, or 0."""
    # A deliver frame is always under 64 kB, so two bytes hold its size.
    at = (envelope[5] << 8 | envelope[6]) + _FRAME_OVERHEAD + _FLAGS
    if not envelope[at + 1] & 0x80:
        return 0
    flags = envelope[at]
    at += 2
    if flags & 0x80:  # content_type
        at += envelope[at] + 1
    if flags & 0x40:  # content_encoding
        at += envelope[at] + 1
    if flags & 0x20:  # headers
        at += _U32(envelope, at)[0] + 4
    if flags & 0x10:  # delivery_mode
        at += 1
    if flags & 0x0F:
        at += flags >> 3 & 1  # priority
        for bit in (0x04, 0x02, 0x01):  # correlation_id, reply_to, expiration
            if flags & bit:
                at += envelope[at] + 1
    return at


def fingerprints(envelopes: Sequence[bytes], bodies: Sequence[bytes]) -> list[int]:
    """For each message a hash of its body, route and properties, the same at each delivery."""
    # Envelopes mostly differ in nothing but their tags and body sizes, or at least share a layout.
    contents = list(map(itemgetter(slice(_EXCHANGE, None)), envelopes))
    seeds = dict[bytes, Any](zip(contents, envelopes, strict=True))
    layouts: dict[int, _Layout] = {}
    for content, envelope in seeds.items():
        layout = layouts.get(len(envelope))
        if layout is None or layout.read_shape(envelope) != layout.shape:
            layout = layouts[len(envelope)] = _layout(envelope)
        seeds[content] = xxh3_64_intdigest(b"".join(layout.read_parts(envelope)), layout.flags)
    return list(map(xxh3_64_intdigest, bodies, map(seeds.__getitem__, contents)))


class _Layout(NamedTuple):
    """Where the sender's bytes lie, in every envelope that has the same sizes and header names."""

    read_shape: Callable[[bytes], object]
    shape: object
    read_parts: Callable[[bytes], tuple[bytes, ...]]
    flags: int


def _layout(envelope: bytes) -> _Layout:
    """For a redelivery, a quorum queue adds a header and may put the others in another order."""
    header_at = (envelope[5] << 8 | envelope[6]) + _FRAME_OVERHEAD
    flags_at, at = header_at + _FLAGS, header_at + _FLAGS + 2
    flags = envelope[flags_at] << 8 | envelope[flags_at + 1]
    for flag in (0x8000, _ENCODING):
        at += envelope[at] + 1 if flags & flag else 0
    shape = [slice(5, 7), slice(flags_at, at + 4 if flags & _HEADERS else at)]
    parts = [slice(_EXCHANGE, header_at), slice(flags_at + 2, at)]
    if flags & _HEADERS:
        first, at = at + 4, at + 4 + _U32(envelope, at)[0]
        named = []
        for start, kind, end in _fields(envelope, first, at):
            shape.append(slice(start, kind + (1 if envelope[kind] in _VALUE_SIZES else 5)))
            if (name := envelope[start + 1 : kind]) not in _DELIVERY_COUNTS:
                named.append((name, start, end))
        parts += [slice(start, end) for _, start, end in sorted(named)]
    read_shape = itemgetter(*shape)
    read_parts = itemgetter(*parts, slice(at, None))
    return _Layout(read_shape, read_shape(envelope), read_parts, flags | _HEADERS)


def stream_identities(envelopes: Sequence[bytes], bodies: Sequence[bytes]) -> list[int]:
    """For each message a hash of its offset and body."""
    return [
        xxh3_64_intdigest(body, stream_offset(envelope) or 0)
        for envelope, body in zip(envelopes, bodies, strict=True)
    ]


def _short_string(envelope: bytes, at: int) -> str:
    return envelope[at + 1 : at + 1 + envelope[at]].decode(errors="replace")


def message_id(envelope: bytes) -> str:
    return _raw_properties(envelope, _MESSAGE_ID).get(_MESSAGE_ID, b"")[1:].decode(errors="replace")


def json_properties(message_id: str) -> bytes:
    """The encoded properties of a persistent JSON message."""
    name = message_id.encode()[:255].decode(errors="ignore").encode()
    return b"\x90\x80\x10application/json\x02" + bytes([len(name)]) + name


def _raw_properties(envelope: bytes, last: int = 4) -> dict[int, bytes]:
    """Each property's bytes, by its flag, as far as the one with the flag `last`."""
    at = (envelope[5] << 8 | envelope[6]) + _FRAME_OVERHEAD + _FLAGS
    flags, at, fields = (envelope[at] << 8 | envelope[at + 1]) & -last, at + 2, {}
    while flags:
        flags ^= (flag := 1 << flags.bit_length() - 1)
        size = (
            _U32(envelope, at)[0] + 4
            if flag == _HEADERS
            else _FIXED_SIZES.get(flag) or envelope[at] + 1
        )
        fields[flag], at = envelope[at : at + size], at + size
    return fields
