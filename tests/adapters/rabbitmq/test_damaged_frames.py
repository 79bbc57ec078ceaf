"""Damaged frames and odd properties give the documented error or the right value."""

import struct

import msgspec
from hypothesis import example, given
from hypothesis import strategies as st
from pamqp import body, frame, heartbeat

from ruleweir.adapters.rabbitmq.slicer import BadFrame, Slicer
from ruleweir.model import envelope
from tests.support.fuzzing import byte_edits, edited


def framed(kind, payload):
    return struct.pack(">BHI", kind, 1, len(payload)) + payload + b"\xce"


def sliced(stream, step):
    slicer, others = Slicer(), []
    try:
        for at in range(0, len(stream), step):
            others += slicer.feed(stream[at : at + step])
    except BadFrame:
        others = None
    return slicer.take(), others


def delivery(data, frame_size):
    parts = (data[at : at + frame_size] for at in range(0, len(data), frame_size))
    return envelope.pack(len(data)) + b"".join(frame.marshal(body.ContentBody(p), 1) for p in parts)


DELIVER = frame.marshal(frame.unmarshal(envelope.pack())[2], 1)
frames = (
    st.builds(delivery, st.binary(max_size=12), st.sampled_from([5, 100]))
    | st.sampled_from([DELIVER, envelope.pack(0), frame.marshal(heartbeat.Heartbeat(), 0)])
    | st.builds(framed, st.integers(1, 3), st.integers(0, 14).map(bytes) | st.binary(max_size=14))
)


@given(st.lists(frames, max_size=6).map(b"".join) | st.binary(), byte_edits, st.integers(2, 99))
@example(envelope.pack(0) + framed(3, b""), [], 2)
@example(DELIVER + framed(2, bytes(12)), [], 2)
def test_a_damaged_stream_is_read_the_same_however_it_is_split(stream, changes, step):
    stream = edited(stream, changes)
    group, _ = whole = sliced(stream, len(stream) + 1)
    assert whole == sliced(stream, 1) == sliced(stream, step)
    for wrapping, data in zip(*group, strict=True):
        header = wrapping[int.from_bytes(wrapping[3:7], "big") + 8 :]
        assert wrapping in stream or header in stream
        assert struct.unpack(">B10xQH", header[:-1][:21])[:2] == (2, len(data))


def prefixed(width):
    return lambda data: len(data).to_bytes(width, "big") + data


short = (st.binary(max_size=6) | st.sampled_from([b"gzip", b"CC", b"x-stream-offset"])).map(
    prefixed(1)
)
SIZES = {b"V": 0, b"t": 1, b"b": 1, b"B": 1, b"s": 2, b"u": 2, b"I": 4, b"i": 4, b"f": 4, b"D": 5}
SIZES |= {b"l": 8, b"d": 8, b"T": 8}


def tables(values):
    return st.lists(st.tuples(short, values).map(b"".join), max_size=3).map(b"".join)


header_values = st.recursive(
    st.one_of(st.binary(min_size=n, max_size=n).map(kind.__add__) for kind, n in SIZES.items())
    | st.tuples(st.sampled_from([b"S", b"x"]), st.binary(max_size=5).map(prefixed(4))).map(
        b"".join
    ),
    lambda inner: (
        tables(inner).map(prefixed(4)).map(b"F".__add__)
        | st.lists(inner, max_size=3).map(b"".join).map(prefixed(4)).map(b"A".__add__)
    ),
    max_leaves=4,
)
HEADERS, MESSAGE_ID = 0x2000, 0x80
CHANGED_IN_FORWARDING = {"delivery_mode", "message_id", "headers", "user_id"}
raw_properties = st.fixed_dictionaries(
    {},
    optional={1 << bit: short for bit in range(2, 16)}
    | {0x1000: st.binary(min_size=1, max_size=1), 0x800: st.binary(min_size=1, max_size=1)}
    | {0x40: st.binary(min_size=8, max_size=8), HEADERS: tables(header_values).map(prefixed(4))},
)


def wrapped(properties):
    return DELIVER + framed(2, struct.pack(">HHQ", 60, 0, 0) + properties)


def with_flags(fields):
    values = b"".join(fields[flag] for flag in sorted(fields, reverse=True))
    return sum(fields).to_bytes(2, "big") + values


@given(raw_properties, byte_edits)
def test_any_properties_can_be_read_whatever_their_headers_hold(fields, changes):
    if HEADERS in fields:
        fields[HEADERS] = prefixed(4)(edited(fields[HEADERS][4:], changes))
    wrapping, sent_id = wrapped(with_flags(fields)), fields.get(MESSAGE_ID, b"")[1:]
    found = envelope.properties(wrapping)
    assert found.get("message_id", "") == envelope.message_id(wrapping)
    assert envelope.message_id(wrapping) == sent_id.decode(errors="replace")
    assert envelope.content_type(wrapping) == fields.get(0x8000, b"")[1:].lower()
    assert envelope.content_encoding(wrapping) == fields.get(0x4000, b"")[1:].lower()
    assert msgspec.json.encode(envelope.headers(wrapping)).startswith(b"{")
    assert isinstance(envelope.stream_offset(wrapping), int | None)
    alone = wrapped(with_flags({MESSAGE_ID: prefixed(1)(sent_id)}))
    assert len(set(envelope.identities([wrapping, alone], [b"", b""]))) == 1


@given(raw_properties)
def test_any_properties_that_a_broker_takes_can_be_forwarded(fields):
    wrapping = wrapped(with_flags(fields))
    before = envelope.properties(wrapping)
    after = envelope.properties(wrapped(envelope.forwarded_properties(wrapping, b"\x1f\x8b", "id")))
    assert after.pop("delivery_mode") == 2
    assert after.pop("message_id") == before.get("message_id", "id")
    assert "CC" not in after.pop("headers", {})
    assert after == {key: before[key] for key in before.keys() - CHANGED_IN_FORWARDING}
