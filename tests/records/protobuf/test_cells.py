"""Wherever a wide message can be repeated, it is counted before it is parsed."""

import pytest

from ruleweir.records.protobuf.descriptors import load_descriptor
from ruleweir.records.protobuf.reader import ProtobufReader

PROTO = """
syntax = "proto2";
message Row {
  repeated Wide items = 1;
  optional Holder holder = 2;
  repeated Holder holders = 3;
  map<int32, Wide> by_key = 4;
  oneof either { Wide left = 5; bool right = 6; }
  optional Row next = 7;
  optional Wide one = 8;
  optional bytes blob = 9;
}
message Holder { repeated Wide items = 1; }
message Wide { WIDE }
""".replace("WIDE", "".join(f"optional bool k{n} = {n};" for n in range(1, 101)))
MOST = 200_000
"""Of the messages with a hundred fields."""


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    path = tmp_path_factory.mktemp("proto") / "row.proto"
    path.write_text(PROTO)
    return ProtobufReader(load_descriptor(path, "Row")).cells


def field(number, data=b""):
    head, size = bytearray([number << 3 | 2]), len(data)
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + data


def deep(data, levels):
    return deep(field(7, data), levels - 1) if levels else data


PLACES = {
    "a list": lambda count: field(1) * count,
    "a list with padded tags": lambda count: b"\x8a\x00\x00" * count,
    "a list in a message": lambda count: field(2, field(1) * count),
    "lists in a list": lambda count: field(3, field(1) * 1000) * (count // 1000),
    "a map": lambda count: field(4) * count,
    "a oneof": lambda count: (field(5) + b"\x30\x01") * count,
    "what is kept as bytes": lambda count: deep(field(1) * count, 50),
}


@pytest.mark.parametrize("place", PLACES)
def test_only_the_body_with_too_many_cells_is_refused(cells, place):
    bodies = [b"", PLACES[place](MOST - 1000), PLACES[place](MOST + 1000), field(1)]
    assert list(cells.refusals(bodies)) == [2]


def test_bytes_that_look_like_items_and_a_field_that_is_merged_count_for_nothing(cells):
    bodies = [field(9, field(1) * 2 * MOST), field(8) * 2 * MOST]
    assert (cells.refusals(bodies), list(cells.tables(bodies))) == ({}, [slice(0, 2)])


def test_bodies_that_add_up_go_into_several_tables(cells):
    half = field(1) * (MOST // 2)
    # It ends early, by just as many bytes as the next body has.
    swallowing = field(9, half)[: -len(half)]
    bodies = [half, half, swallowing, half, half * 3, half, half]
    assert list(cells.tables(bodies)) == [slice(0, 3), slice(3, 6), slice(6, 7)]
    assert list(cells.tables([half, swallowing, half, half])) == [slice(0, 3), slice(3, 4)]
