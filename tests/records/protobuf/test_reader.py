"""Our rows against Google's own parser."""

import json
import random
from contextlib import closing
from datetime import UTC
from decimal import Decimal

import pyarrow.parquet as pq
import pytest
from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import FieldDescriptor as F
from google.protobuf.message import DecodeError

from ruleweir.errors import InvalidRule
from ruleweir.records.protobuf import descriptors
from ruleweir.records.protobuf.reader import ProtobufReader
from ruleweir.records.protobuf.shapes import RECURSION
from ruleweir.rules.files import load_document, load_file
from ruleweir_actions.parquet.action import ParquetAction
from tests.support.actions import Bodies, MemoryState, context
from tests.support.rules import CASES, parquet, rule

PROTO = CASES / "proto" / "shop" / "order.proto"
DESCRIPTOR = descriptors.load_descriptor(PROTO, "")
Order = message_factory.GetMessageClass(DESCRIPTOR)
UNKNOWN = b"\xf8\x3e\x07"  # Field 1007 is 7.
CHOICES = {
    F.CPPTYPE_INT32: [0, -1, 2**31 - 1],
    F.CPPTYPE_INT64: [0, -(2**63), 2**53 + 1],
    F.CPPTYPE_UINT32: [0, 2**32 - 1],
    F.CPPTYPE_UINT64: [0, 2**64 - 1],
    F.CPPTYPE_FLOAT: [0, 0.1, float("inf")],
    F.CPPTYPE_DOUBLE: [0, -1.5e300],
    F.CPPTYPE_BOOL: [False, True],
    F.CPPTYPE_STRING: ["", "a", "日本"],
}


def scalar(draw, field):
    if field.enum_type:
        return draw.choice(
            [*field.enum_type.values_by_number, *([] if field.enum_type.is_closed else [77])]
        )
    return (
        draw.randbytes(draw.randrange(3))
        if field.type == F.TYPE_BYTES
        else draw.choice(CHOICES[field.cpp_type])
    )


def fill(draw, message, depth=0):
    message.SetInParent()
    match message.DESCRIPTOR.name:
        case "Timestamp":
            return message.FromMicroseconds(draw.randrange(-(10**16), 10**17))
        case "Struct":
            return message.update({"k": [1.5, None, {"é": True}]} if draw.random() < 0.5 else {})
    for field in (one for one in message.DESCRIPTOR.fields if draw.random() < 0.6 and depth < 7):
        value, inner = getattr(message, field.name), field.message_type
        for _ in range(draw.randrange(3) if field.is_repeated else 1):
            if inner and inner.GetOptions().map_entry:
                key, item = inner.fields
                if item.message_type:
                    fill(draw, value[scalar(draw, key)], depth + 1)
                else:
                    value[scalar(draw, key)] = scalar(draw, item)
            elif inner:
                fill(draw, value.add() if field.is_repeated else value, depth + 1)
            elif field.is_repeated:
                value.append(scalar(draw, field))
            else:
                setattr(message, field.name, scalar(draw, field))
    return None


def expected_row(message, above=()):
    def one(field, value):
        if field.enum_type:
            return getattr(field.enum_type.values_by_number.get(value), "name", str(value))
        if not field.message_type:
            return value
        match name := field.message_type.name:
            case "Timestamp":
                return value.ToDatetime(UTC)
            case "Int64Value":
                return value.value
            case "Struct":
                return json_format.MessageToJson(
                    value, indent=None, sort_keys=True, ensure_ascii=False
                )
        if name == "Empty" or above.count(name) >= RECURSION:
            return value.SerializePartialToString()
        return expected_row(value, (*above, name))

    def whole(field):
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            return {key: one(field.message_type.fields[1], value[key]) for key in value}
        if field.is_repeated:
            return [one(field, item) for item in value]
        return (
            None if field.has_presence and not message.HasField(field.name) else one(field, value)
        )

    return {field.name: whole(field) for field in message.DESCRIPTOR.fields}


def some_body(draw, trouble):
    fill(draw, message := Order())
    body = message.SerializePartialToString()
    match draw.choice(trouble):
        case "merged":
            return body + some_body(draw, ["none"])
        case "unknown":
            return body + UNKNOWN
        case "damaged" if body:
            at = draw.randrange(len(body))
            return body[:at] + draw.randbytes(1) + body[at + draw.randrange(3) :]
    return body


@pytest.mark.parametrize(
    "trouble", [["none"], ["none", "merged"], ["none", "merged", "unknown", "damaged"]]
)
def test_rows_hold_what_googles_parser_reads(trouble):
    draw, reader = (
        random.Random(str(trouble)),
        ProtobufReader(descriptors._load.__wrapped__(PROTO, "", (), None)),
    )
    for _ in range(40):
        bodies, rejected = [some_body(draw, trouble) for _ in range(draw.randrange(1, 25))], {}
        table, origins = reader.read(bodies, rejected, keep_unknown=True)
        table.validate(full=True)
        rows = dict(zip(origins, table.to_pylist(maps_as_pydicts="strict"), strict=True))
        assert sorted([*rows, *rejected]) == list(range(len(bodies)))
        for at, body in enumerate(bodies):
            try:
                message = Order.FromString(body)
                whole = message.SerializePartialToString(deterministic=True)
                message.DiscardUnknownFields()
                expected = expected_row(message)
                json.dumps(
                    expected,
                    default=lambda value: value.hex() if isinstance(value, bytes) else str(value),
                )
            except (DecodeError, ValueError, OverflowError, json_format.Error):
                assert at in rejected
                continue
            if at in rejected:  # Only text that is not UTF-8, which proto2 lets through.
                assert "utf" in rejected[at].lower(), rejected[at]
                continue
            unknown = rows[at].pop("_unknown")
            assert repr(sorted_maps(rows[at])) == repr(
                sorted_maps(expected | {"serial": Decimal(expected["serial"])})
            )
            assert (unknown is None) == (
                whole == message.SerializePartialToString(deterministic=True)
            )


def sorted_maps(value):
    if isinstance(value, dict):
        return sorted((key, sorted_maps(item)) for key, item in value.items())
    return value.isoformat() if hasattr(value, "isoformat") else value


def action_for(out, **parameters):
    given = {"url": str(out), "messageFormat": "protobuf", "protoFile": str(PROTO)} | parameters
    return closing(ParquetAction(ParquetAction.Settings.model_validate(given)))


def test_zero_differs_from_unset_and_unknown_fields_are_kept_in_their_places(out):
    nested = Order(n=5, part={"name": "p"})
    nested.part.MergeFromString(UNKNOWN)
    with action_for(out) as action:
        result = action.run(
            context(),
            Bodies([b"", Order(maybe=0).SerializeToString(), nested.SerializeToString(), b"\xff"]),
        )
    rows = pq.read_table(out).select(["n", "maybe", "state", "_unknown"]).to_pylist()
    assert [tuple(row.values()) for row in rows] == [
        (0, None, "NEW", None),
        (0, 0, "NEW", None),
        (5, None, "NEW", b"\x9a\x01\x03" + UNKNOWN),
    ]
    assert result.rejected == {3: "the body is not a protobuf shop.Order"}


def test_json_and_protobuf_share_columns_by_content_type_or_else_json_first(out):
    looks_like_json = b"\n{" + b"x" * 123  # Field 1 as 123 bytes, which Order does not know.
    looks_like_json += Order(n=3).SerializeToString()
    bodies = [
        b'{"n":1,"at":"2024-03-01T00:00:00Z","more":true}',
        Order(n=2).SerializeToString(),
        looks_like_json,
        b"{bad",
    ]
    state = MemoryState()
    with action_for(out, messageFormat="JSON/protobuf") as action:
        assert list(action.run(context(state), Bodies(bodies)).rejected) == [3]
        assert list(
            action.run(
                context(state), Bodies(bodies, properties={"content_type": "application/JSON"})
            ).rejected
        ) == [1, 2, 3]
        assert list(
            action.run(
                context(state),
                Bodies(bodies, properties={"content_type": "application/x-protobuf"}),
            ).rejected
        ) == [0, 3]
    first = pq.read_table(min(out.iterdir()))
    assert (first["n"].to_pylist(), first["more"].to_pylist(), first["at"].null_count) == (
        [1, 2, 3],
        [True, None, None],
        2,
    )


def test_a_newer_descriptor_adds_and_widens_columns_with_no_edit_to_the_rule(tmp_path, out):
    proto, state = tmp_path / "m.proto", MemoryState()
    proto.write_text('syntax = "proto3"; message M { int32 n = 1; }')
    (tmp_path / "r.json").write_text(
        json.dumps(rule("r", parquet(out, messageFormat="protobuf", protoFile="m.proto")))
    )
    with closing(
        ParquetAction(load_file(tmp_path / "r.json")[0].rule.actions[0].settings())
    ) as action:
        action.run(context(state), Bodies([b"\x08\x01"]))
        proto.write_text('syntax = "proto3"; message M { int64 n = 1; bool b = 2; }')
        action.run(context(state), Bodies([b"\x08\x02\x10\x01"]))
        action.maintain(context(state))
    assert [str(pq.read_schema(path).field("n").type) for path in out.iterdir()] == ["int64"] * 2
    assert pq.read_table(out).select(["n", "b"]).to_pylist() == [
        {"n": 1, "b": None},
        {"n": 2, "b": True},
    ]


def test_a_descriptor_set_serves_as_well(tmp_path):
    (tmp_path / "set.pb").write_bytes(descriptors._compile(PROTO, ()))
    assert (
        descriptors.load_descriptor(tmp_path / "set.pb", "Order.Part").full_name
        == "shop.Order.Part"
    )


@pytest.mark.parametrize(
    ("text", "message", "words"),
    [
        ('syntax = "proto3";\nmessage M { int32 n = 1 }', "", r"m\.proto:2:"),
        ('syntax = "proto3"; import "gone.proto";', "", "gone.proto"),
        ('syntax = "proto3"; message One {} message Two {}', "", 'Add "protoMessage"'),
        ('syntax = "proto3"; message Order {}', "Ordr", 'Did you mean "Order"'),
    ],
)
def test_a_fault_in_the_descriptor_is_a_fault_in_the_rule(tmp_path, text, message, words):
    (tmp_path / "m.proto").write_text(text)
    made = rule(
        "r", parquet("/o", messageFormat="protobuf", protoFile="m.proto", protoMessage=message)
    )
    with pytest.raises(InvalidRule, match=words):
        load_document(made, "r.json", str(tmp_path))
