"""A header that cannot be decoded hides no other."""

import struct
from datetime import UTC, datetime

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pamqp import decode, encode

from ruleweir.model import envelope


def sized(data):
    return struct.pack(">I", len(data)) + data


def field(name, value):
    return bytes([len(name)]) + name + value


def with_table(fields):
    header = struct.pack(">HHQH", 60, 0, 0, 0x2000) + sized(fields)
    deliver = envelope.pack()[:-22]
    return deliver + b"\x02\x00\x01" + sized(header) + b"\xce"


def nested(depth):
    value = b"V"
    for _ in range(depth):
        value = b"A" + sized(value)
    return value


NANOSECONDS = 1_798_761_600_000_000_000
LATE = b"T" + struct.pack(">Q", NANOSECONDS)
REGION = field(b"region", b"S" + sized(b"eu"))


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        (b"odd", LATE, {"odd": NANOSECONDS}),
        (b"odd", b"T" + b"\xff" * 8, {"odd": -1}),
        (b"odd", b"A" + sized(LATE + b"t\x01"), {"odd": [NANOSECONDS, True]}),
        (
            b"odd",
            b"F" + sized(field(b"at", LATE) + REGION),
            {"odd": {"at": NANOSECONDS, "region": "eu"}},
        ),
        (b"caf\xe9", b"t\x01", {"caf\ufffd": True}),
        (b"odd", b"S" + sized(b"\xff"), {"odd": b"\xff"}),
        (b"odd", b"U\x00\x01", {"odd": b"U\x00\x01"}),
    ],
)
def test_an_odd_header_leaves_the_others(name, value, expected):
    wrapping = with_table(field(b"first", b"b\x01") + field(name, value) + REGION)
    assert envelope.headers(wrapping) == {"first": 1, "region": "eu"} | expected
    assert envelope.properties(wrapping) == {"headers": envelope.headers(wrapping)}


def test_a_very_deep_header_leaves_the_others_and_can_be_written():
    headers = envelope.headers(with_table(field(b"deep", nested(5000)) + REGION))
    assert msgspec.json.decode(msgspec.json.encode(headers))["region"] == "eu"


names = st.text(max_size=8)
leaves = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | names
values = st.recursive(
    leaves | st.just(datetime(2027, 1, 1, tzinfo=UTC)),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(names, values, max_size=4))
def test_ordinary_headers_are_read_as_pamqp_reads_them(headers):
    table = encode.field_table(headers)
    assert envelope.headers(with_table(table[4:])) == decode.field_table(table)[1]


@given(st.lists(st.binary(max_size=4) | st.sampled_from([b"\x01aF", b"\x01aA", b"\0\0\0\x04"])))
def test_no_bytes_hide_the_headers_before_them(junk):
    assert envelope.headers(with_table(REGION + b"".join(junk)))["region"] == "eu"
