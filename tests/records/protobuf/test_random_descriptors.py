"""Rows of random message types, against Google's own parser."""

import random
from decimal import Decimal

import pytest
from google.protobuf import descriptor_pool, message_factory, timestamp_pb2, wrappers_pb2
from google.protobuf.descriptor import FieldDescriptor as F
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from ruleweir.records.protobuf.reader import ProtobufReader
from tests.records.protobuf.test_reader import expected_row, fill

SCALARS = [kind for kind in range(1, 19) if kind not in (F.TYPE_GROUP, F.TYPE_MESSAGE, F.TYPE_ENUM)]
MAP_KEYS = [kind for kind in SCALARS if kind not in (F.TYPE_FLOAT, F.TYPE_DOUBLE, F.TYPE_BYTES)]
WELL_KNOWN = [".google.protobuf.Timestamp", ".google.protobuf.Int64Value"]
NUMBERS = [*range(1, 25), 100, 2047, 2048, 2**29 - 1]


def random_descriptor(draw):
    """Its fields come in any order of name and number, at every level."""
    syntax = draw.choice(["proto2", "proto3"])
    imports = [timestamp_pb2.DESCRIPTOR, wrappers_pb2.DESCRIPTOR]
    file = FileDescriptorProto(name="r.proto", syntax=syntax, dependency=[i.name for i in imports])
    colours = file.enum_type.add(name="Colour")
    for name, number in [("NONE", 0), ("RED", 5), ("GREEN", 2)]:
        colours.value.add(name=name, number=number)
    # Fields of one type change places in silence, so some messages use few types.
    scalars, messages = draw.sample(SCALARS, draw.choice([1, 2, len(SCALARS)])), []

    def some_type():
        if (chance := draw.random()) < 0.1:
            return {"type": F.TYPE_ENUM, "type_name": ".Colour"}
        if chance < 0.45:
            return {"type": F.TYPE_MESSAGE, "type_name": draw.choice(messages * 3 + WELL_KNOWN)}
        return {"type": draw.choice(scalars)}

    for level in range(draw.randrange(1, 5)):
        message, optional = file.message_type.add(name=f"Level{level}"), []
        count = draw.randrange(1, 7)
        names, numbers = draw.sample("abcdefgh", count), draw.sample(NUMBERS, count)
        for name, number in zip(names, numbers, strict=True):
            form = draw.choice(["plain", "plain", "repeated", "map", "oneof", "oneof", "optional"])
            kind = some_type()
            if form == "map":
                entry = message.nested_type.add(name=f"{name.upper()}Entry")
                entry.options.map_entry = True
                entry.field.add(name="key", number=1, type=draw.choice(MAP_KEYS))
                entry.field.add(name="value", number=2, **kind)
                kind = {"type": F.TYPE_MESSAGE, "type_name": f".{message.name}.{entry.name}"}
            label = F.LABEL_REPEATED if form in ("repeated", "map") else F.LABEL_OPTIONAL
            field = message.field.add(name=name, number=number, label=label, **kind)
            if form == "oneof":
                if not (len(message.field) > 1 and message.field[-2].HasField("oneof_index")):
                    message.oneof_decl.add(name=f"choice_{name}")
                field.oneof_index = len(message.oneof_decl) - 1
            elif form == "optional" and syntax == "proto3":
                optional.append(field)
        for field in optional:
            field.proto3_optional, field.oneof_index = True, len(message.oneof_decl)
            message.oneof_decl.add(name=f"_{field.name}")
        messages.append(f".{message.name}")
    pool = descriptor_pool.DescriptorPool()
    for one in imports:
        pool.AddSerializedFile(one.serialized_pb)
    pool.Add(file)
    return pool.FindMessageTypeByName(message.name)


def typed(value):
    """A form in which 1, 1.0, True and "1" all differ. A uint64 is stored as a decimal."""
    if isinstance(value, dict):
        return {typed(key): typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return repr(int(value) if isinstance(value, Decimal) else value)


@pytest.mark.parametrize("seed", range(4))
def test_every_value_is_in_the_column_of_its_own_field(seed):
    draw = random.Random(seed)
    for _ in range(50):
        descriptor = random_descriptor(draw)
        kind, bodies, rejected = message_factory.GetMessageClass(descriptor), [], {}
        for _ in range(6):
            fill(draw, message := kind())
            bodies.append(message.SerializeToString())
        table, _ = ProtobufReader(descriptor).read(bodies, rejected, keep_unknown=True)
        table.validate(full=True)
        expected = [expected_row(kind.FromString(body)) | {"_unknown": None} for body in bodies]
        assert not rejected
        assert table.column_names == list(expected[0])
        assert typed(table.to_pylist(maps_as_pydicts="strict")) == typed(expected)
