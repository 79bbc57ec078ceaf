"""Iceberg's schemas as Arrow's, and back. A column is known by its field id, not by its name."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import count

import pyarrow as pa
from pyiceberg.exceptions import ResolveError
from pyiceberg.io.pyarrow import _ConvertToIcebergWithoutIDs, schema_to_pyarrow
from pyiceberg.schema import Schema, promote
from pyiceberg.types import IcebergType, ListType, MapType, NestedField, StructType

from ruleweir_actions.tables.format import NameTaken

_SMALL = {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}


def to_arrow(schema: Schema) -> pa.Schema:
    """Return it with the field ids that files must carry, and in the types that we decode to."""
    return pa.schema(map(_arrow_field, schema.fields))


def from_arrow(wanted: pa.Schema, stored: Schema | None = None, last_id: int = 0) -> Schema:
    """Return the wanted columns, each with its stored id if Iceberg lets it keep that.

    Iceberg cannot turn a long into a double, so such a column becomes a new one of the same name.
    """
    before = stored or Schema()
    _check_names(wanted, to_arrow(before))
    fields = _fields(pa.struct(wanted), before.as_struct(), count(last_id + 1))
    return Schema(*fields, identifier_field_ids=before.identifier_field_ids)


def id_of(field: pa.Field) -> int:
    return int(field.metadata[b"PARQUET:field_id"])


def leaves(kind: IcebergType) -> Iterator[NestedField]:
    """Yield the fields that have a column in a Parquet file, in the order of those columns."""
    for field in _children(kind):
        yield from [field] if field.field_type.is_primitive else leaves(field.field_type)


def _check_names(wanted: pa.Schema, stored: pa.Schema) -> None:
    """Iceberg needs distinct dotted paths, so it cannot have both "a.b" and a field "b" in "a"."""
    taken = dict(_paths(pa.struct(stored)))
    known = set(taken.values())
    for dotted, steps in _paths(pa.struct(wanted)):
        if taken.setdefault(dotted, steps) != steps:
            leading = (steps[:depth] for depth in range(1, len(steps) + 1))
            raise NameTaken(*next((one for one in leading if one not in known), steps))


def _paths(
    kind: pa.DataType, prefix: str = "", steps: tuple[str, ...] = ()
) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield each field's dotted path, and the names of the struct fields that lead to it."""
    if pa.types.is_struct(kind):
        inner = [(one.name, one.type, (*steps, one.name)) for one in kind]
    elif pa.types.is_map(kind):
        inner = [("key", kind.key_type, steps), ("value", kind.item_type, steps)]
    else:
        inner = [("element", kind.value_type, steps)] if pa.types.is_list(kind) else []
    for name, child, leading in inner:
        yield prefix + name, leading
        yield from _paths(child, f"{prefix}{name}.", leading)


def _children(kind: IcebergType) -> tuple[NestedField, ...]:
    if isinstance(kind, MapType):
        return kind.key_field, kind.value_field
    if isinstance(kind, ListType):
        return (kind.element_field,)
    return kind.fields if isinstance(kind, StructType) else ()


def _arrow_field(field: NestedField) -> pa.Field:
    inner = list(map(_arrow_field, _children(field.field_type)))
    if isinstance(field.field_type, StructType):
        kind = pa.struct(inner)
    elif inner:
        kind = pa.map_(*inner) if isinstance(field.field_type, MapType) else pa.list_(*inner)
    else:
        kind = schema_to_pyarrow(field.field_type)
        kind = _SMALL.get(kind, kind)
    return pa.field(field.name, kind, not field.required, {"PARQUET:field_id": str(field.field_id)})


def _fields(wanted: pa.StructType, stored: StructType, ids: Iterator[int]) -> list[NestedField]:
    known, fields = {field.name: field for field in stored.fields}, []
    for field in wanted:
        if (old := known.get(field.name)) and _can_become(old.field_type, field.type):
            kind = _type(field.type, old.field_type, ids)
            fields.append(old.model_copy(update={"field_type": kind}))
        else:
            field_id, doc = next(ids), old.doc if old else None
            fields.append(NestedField(field_id, field.name, _type(field.type, None, ids), doc=doc))
    return fields


def _type(wanted: pa.DataType, old: IcebergType | None, ids: Iterator[int]) -> IcebergType:
    if pa.types.is_struct(wanted):
        stored = old if isinstance(old, StructType) else StructType()
        return StructType(*_fields(wanted, stored, ids))
    if pa.types.is_map(wanted):
        if isinstance(old, MapType):
            value = _type(wanted.item_type, old.value_type, ids)
            return MapType(old.key_id, old.key_type, old.value_id, value, old.value_required)
        key, value = (_type(one, None, ids) for one in (wanted.key_type, wanted.item_type))
        return MapType(next(ids), key, next(ids), value, value_required=False)
    if pa.types.is_list(wanted):
        if isinstance(old, ListType):
            element = _type(wanted.value_type, old.element_type, ids)
            return ListType(old.element_id, element, old.element_required)
        return ListType(next(ids), _type(wanted.value_type, None, ids), element_required=False)
    return _ConvertToIcebergWithoutIDs().primitive(wanted)


def _can_become(old: IcebergType, wanted: pa.DataType) -> bool:
    if isinstance(old, MapType):
        return bool(pa.types.is_map(wanted)) and (
            _can_become(old.key_type, wanted.key_type)
            and _can_become(old.value_type, wanted.item_type)
        )
    if isinstance(old, ListType):
        return pa.types.is_list(wanted) and _can_become(old.element_type, wanted.value_type)
    if isinstance(old, StructType) or pa.types.is_nested(wanted):
        return isinstance(old, StructType) and pa.types.is_struct(wanted)
    new = _ConvertToIcebergWithoutIDs().primitive(wanted)
    with suppress(ResolveError):
        # pyiceberg also reads text as bytes and back, which the specification does not allow.
        return old == new or (wanted not in _SMALL.values() and promote(old, new) == new)
    return False
