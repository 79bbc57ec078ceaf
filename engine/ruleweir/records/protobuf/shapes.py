"""A descriptor as a tree of columns, and as a flat descriptor that ptars can read.

The flat one has the same wire format, and only messages, repeated fields and scalars. We convert
enums, maps, recursive and well-known types ourselves, a whole array at a time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto

from ruleweir.records.protobuf.descriptors import fields_of
from ruleweir.records.schema import arrays
from ruleweir.records.schema.columns import DEEPEST, MOST_DECLARED, OWN_NAMES, Column
from ruleweir.records.schema.fitting import Misfits, fit

RECURSION = 4
"""How many levels of a recursive type become columns. What lies deeper is kept as bytes."""
_F = FieldDescriptor
_SCALARS = {
    **dict.fromkeys(
        (_F.TYPE_INT32, _F.TYPE_SINT32, _F.TYPE_SFIXED32), Column("long", bits=32, pinned=True)
    ),
    **dict.fromkeys(
        (_F.TYPE_INT64, _F.TYPE_SINT64, _F.TYPE_SFIXED64, _F.TYPE_UINT32, _F.TYPE_FIXED32),
        Column("long", pinned=True),
    ),
    # Spark and Hive have no unsigned type.
    **dict.fromkeys((_F.TYPE_UINT64, _F.TYPE_FIXED64), Column("decimal", precision=20)),
    _F.TYPE_FLOAT: Column("double", bits=32),
    _F.TYPE_DOUBLE: Column("double"),
    _F.TYPE_BOOL: Column("boolean"),
    _F.TYPE_STRING: Column("string"),
    _F.TYPE_BYTES: Column("binary"),
}
AS_JSON = {f"google.protobuf.{name}" for name in ("Struct", "Value", "ListValue")}


@dataclass
class Shape:
    column: Column
    finish: Callable[[pa.Array], pa.Array]
    """Turns what ptars reads into the column's values. Raises ValueError on a wrong value."""
    wire_type: int = _F.TYPE_MESSAGE
    type_name: str = ""


class FlatDescriptor:
    def __init__(self) -> None:
        self.file = FileDescriptorProto(name="flat.proto", syntax="proto3")
        self.fields = 0

    def of(
        self, descriptor: Descriptor, declared: Column | None = None
    ) -> tuple[Shape, Descriptor]:
        """An integer or a string that `declared` calls a timestamp or a date becomes one."""
        shape, pool = self._struct(descriptor, (), declared), descriptor_pool.DescriptorPool()
        pool.Add(self.file)
        return shape, pool.FindMessageTypeByName(shape.type_name)

    def _struct(
        self, descriptor: Descriptor, above: tuple[str, ...], declared: Column | None
    ) -> Shape:
        flat = self.file.message_type.add(name=f"M{len(self.file.message_type)}")
        column, shapes = Column("struct"), {}
        for name, source in named_fields(descriptor, is_root=not above).items():
            wanted = declared.fields.get(name) if declared else None
            shapes[name] = self._field(source, flat, (*above, descriptor.full_name), wanted)
            column.fields[name] = shapes[name].column

        def finish(array: pa.Array) -> pa.Array:
            # ptars orders fields by number, and the columns are in the order of declaration.
            read = dict(zip(array.type.names, array.flatten(), strict=True))
            pairs = zip(shapes.values(), flat.field, strict=True)
            inner = [shape.finish(read[source.name]) for shape, source in pairs]
            return pa.StructArray.from_arrays(inner, list(shapes), mask=array.is_null())

        return Shape(column, finish, type_name=flat.name)

    def _field(
        self,
        source: FieldDescriptor,
        flat: DescriptorProto,
        above: tuple[str, ...],
        declared: Column | None,
    ) -> Shape:
        self.fields += 1
        if self.fields > MOST_DECLARED:
            raise ValueError(
                f"this message would have over {MOST_DECLARED:,} columns. Use a smaller one."
            )
        one = self._value(source, above, declared and (declared.element or declared))
        added = flat.field.add(name=f"f{source.number}", number=source.number)
        added.type = one.wire_type  # type: ignore[assignment]
        added.label = added.LABEL_REPEATED if source.is_repeated else added.LABEL_OPTIONAL
        if one.type_name:
            added.type_name = f".{one.type_name}"
        elif source.has_presence and not is_map_entry(source.containing_type):
            added.proto3_optional, added.oneof_index = True, len(flat.oneof_decl)
            flat.oneof_decl.add(name=f"_{added.name}")
        if not source.is_repeated:
            return one
        if is_map_entry(source.message_type):
            key, value = one.column.fields.values()
            return Shape(Column("map", key=key, element=value), lambda array: _map(array, one))
        return Shape(
            Column("list", element=one.column),
            lambda array: arrays.with_items(array, one.finish(array.values)),
        )

    def _value(
        self, source: FieldDescriptor, above: tuple[str, ...], declared: Column | None
    ) -> Shape:
        if source.enum_type:
            names = {value.number: value.name for value in reversed(source.enum_type.values)}
            return Shape(Column("string"), lambda array: _named(array, names), _F.TYPE_INT32)
        if not (inner := source.message_type):
            column = _SCALARS[source.type].copy()
            is_time = declared and declared.kind in ("timestamp", "date")
            if declared and is_time and column.kind in ("long", "decimal", "string"):
                return Shape(declared.copy(), lambda array: _times(array, declared), source.type)
            return Shape(column, lambda array: array.cast(arrays.arrow_type(column)), source.type)
        if source.type == _F.TYPE_GROUP:
            raise ValueError(
                f"{source.full_name} is a group, which cannot be read. Make it a message."
            )
        if inner.full_name in AS_JSON:
            return Shape(Column("string"), lambda array: _as_json(array, inner), _F.TYPE_BYTES)
        too_deep = len(above) >= DEEPEST or above.count(inner.full_name) >= RECURSION
        if not fields_of(inner) or (too_deep and not is_map_entry(inner)):
            return Shape(Column("binary"), lambda array: array, _F.TYPE_BYTES)
        shape = self._struct(inner, above, declared)
        finish = shape.finish
        if inner.full_name == "google.protobuf.Timestamp":
            shape.column, shape.finish = Column("timestamp"), lambda one: _timestamps(finish(one))
        elif inner.file.name == "google/protobuf/wrappers.proto":
            shape.column = shape.column.fields["value"]
            shape.finish = lambda array: finish(array).flatten()[0]
        return shape


def named_fields(descriptor: Descriptor, *, is_root: bool = False) -> dict[str, FieldDescriptor]:
    """A message's fields by the names of their columns. A name that is taken gets a number."""
    fields, taken = {}, set(OWN_NAMES if is_root else ())
    for field in fields_of(descriptor):
        name = f"{field.name}_{field.number}" if field.name.lower() in taken else field.name
        fields[name] = field
        taken.add(name.lower())
    return fields


def is_map_entry(message: Descriptor | None) -> bool:
    return message is not None and message.GetOptions().map_entry


def _map(array: pa.Array, entry: Shape) -> pa.Array:
    keys, values = entry.finish(array.values).flatten()
    return pa.MapArray.from_arrays(array.offsets, keys, values, mask=array.is_null())


def _named(numbers: pa.Array, names: dict[int, str]) -> pa.Array:
    """A number that the descriptor does not know is kept as its digits."""
    places = pc.index_in(numbers, pa.array(names, pa.int32()))
    known = pa.array(names.values(), pa.string()).take(places)
    all_known = known.null_count == numbers.null_count
    return known if all_known else pc.coalesce(known, numbers.cast(pa.string()))


def _times(sent: pa.Array, column: Column) -> pa.Array:
    """Integers or strings as a declared time. Zero and "" are what protobuf has for no value."""
    misfits = Misfits()
    values = [fit(column, value or None, "", misfits) for value in sent.to_pylist()]
    if misfits.rescued:
        raise ValueError(f"{misfits.rescued['']!r:.100} is not a {column.kind}, as is declared")
    return pa.array(values, arrays.arrow_type(column))


def _timestamps(array: pa.Array) -> pa.Array:
    seconds, nanos = array.flatten()
    micros = pc.add_checked(pc.multiply_checked(seconds, 10**6), pc.divide(nanos, 1000))
    return arrays.timestamps(micros)


def _as_json(array: pa.Array, descriptor: Descriptor) -> pa.Array:
    parse: Any = message_factory.GetMessageClass(descriptor).FromString
    texts = [
        None
        if data is None
        else json_format.MessageToJson(parse(data), indent=None, sort_keys=True, ensure_ascii=False)
        for data in array.to_pylist()
    ]
    return pa.array(texts, pa.string())
