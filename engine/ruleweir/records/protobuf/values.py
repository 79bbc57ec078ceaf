"""Protobuf messages as Python values, under the names of their columns, and their JSON form."""

import math
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any

from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from ruleweir.errors import BadMessage
from ruleweir.records.protobuf.reader import ProtobufReader
from ruleweir.records.protobuf.shapes import AS_JSON, is_map_entry, named_fields

_Convert = Callable[[Any], Any]
_SHORT = 4096
"""A body of this size cannot hold too many cells, whatever its type."""
_NOT_ITS_JSON = (json_format.Error, ValueError, TypeError, AttributeError, RecursionError)


class ProtobufValues:
    """The reader of one message type for expressions. It refuses what `ProtobufReader` refuses."""

    def __init__(self, descriptor: Descriptor) -> None:
        self._descriptor = descriptor
        self._class: Any = message_factory.GetMessageClass(descriptor)
        self._rows = ProtobufReader(descriptor)
        self._fields = named_fields(descriptor, is_root=True)
        self._getters = {name: _getter(field) for name, field in self._fields.items()}
        self._spellings = {
            key: name
            for name, field in self._fields.items()
            for key in (
                [f"[{field.full_name}]"] if field.is_extension else [field.json_name, field.name]
            )
        }

    def reader(self, wanted: frozenset[str] | None) -> Callable[[bytes], dict[str, Any]]:
        """From a body to its record, with only the `wanted` fields if they are given."""
        getters = [one for one in self._getters.items() if wanted is None or one[0] in wanted]
        parse, rows = self._class.FromString, self._rows

        def read(body: bytes) -> dict[str, Any]:
            try:
                if len(body) > _SHORT and (refused := rows.cells.refusals([body])):
                    raise BadMessage(rows.reason(refused[0], body))
                message = parse(body)
                if len(UnknownFieldSet(message)):
                    rows.check_type(message, body)
                return {name: get(message) for name, get in getters}
            except (DecodeError, ValueError, RecursionError, json_format.Error) as error:
                raise BadMessage(rows.reason(error, body)) from None

        return read

    def to_binary(self, record: Any) -> bytes | None:
        """The message that a record stands for, if all of it is standard protobuf JSON."""
        with suppress(*_NOT_ITS_JSON):
            if type(record) is dict and record.keys() <= self._spellings.keys():
                binary: bytes = self._parsed(record).SerializePartialToString()
                return binary
        return None

    def from_json(self, record: Any) -> Any:
        """A JSON record as its binary twin would be read. What is no field of ours stays as is."""
        if type(record) is not dict or (record and record.keys().isdisjoint(self._spellings)):
            return record
        if (binary := self.to_binary(record)) is not None:
            return self.reader(None)(binary)
        converted = {}
        for key, value in record.items():
            name = self._spellings.get(key, key)
            name = key if name in record else name
            converted[name] = value
            if name in self._getters and value is not None:
                with suppress(*_NOT_ITS_JSON):
                    converted[name] = self._getters[name](self._parsed({key: value}))
        return converted

    def _parsed(self, record: dict[str, Any]) -> Any:
        return json_format.ParseDict(record, self._class(), False, self._descriptor.file.pool)


@lru_cache(maxsize=256)
def values_for(descriptor: Descriptor) -> ProtobufValues:
    return ProtobufValues(descriptor)


def _getter(field: FieldDescriptor) -> _Convert:
    """From a message to the value of this field. One that can be absent is then null."""
    raw: _Convert = (
        (lambda message: message.Extensions[field])
        if field.is_extension
        else attrgetter(field.name)
    )
    if field.message_type and is_map_entry(field.message_type):
        item = _converter(field.message_type.fields_by_name["value"]) or _same
        return lambda message: {_key(k): item(v) for k, v in sorted(raw(message).items())}
    if (convert := _converter(field)) is None and not (field.is_repeated or field.has_presence):
        return raw
    one = convert or _same
    if field.is_repeated:
        return lambda message: list(map(one, raw(message)))
    if field.is_extension:
        return lambda message: one(raw(message)) if message.HasExtension(field) else None
    if field.has_presence:
        name = field.name
        return lambda message: one(raw(message)) if message.HasField(name) else None
    return lambda message: one(raw(message))


def _converter(field: FieldDescriptor) -> _Convert | None:
    """From one value of a field to plain Python. None if it is that already."""
    if field.enum_type:
        names = {value.number: value.name for value in reversed(field.enum_type.values)}
        return lambda number: names.get(number) or str(number)
    if inner := field.message_type:
        return _message_converter(inner)
    if field.type == field.TYPE_BYTES:
        return lambda data: b64encode(data).decode()
    if field.type == field.TYPE_DOUBLE:
        return lambda number: number if math.isfinite(number) else None
    if field.type == field.TYPE_FLOAT:
        return _short_float
    return None


def _message_converter(descriptor: Descriptor) -> _Convert:
    if descriptor.full_name in AS_JSON or descriptor.full_name == "google.protobuf.Timestamp":
        return json_format.MessageToDict
    if descriptor.file.name == "google/protobuf/wrappers.proto":
        return _getter(descriptor.fields_by_name["value"])

    @cache  # Made at first use, since a type may hold itself.
    def getters() -> list[tuple[str, _Convert]]:
        return [(name, _getter(field)) for name, field in named_fields(descriptor).items()]

    return lambda message: {name: get(message) for name, get in getters()}


def _short_float(number: float) -> float | None:
    """The number that its sender wrote, such as 0.1, and not the double nearest to its 32 bits."""
    shortest: Callable[[float], float] = json_format.type_checkers.ToShortestFloat  # type: ignore[attr-defined]
    return shortest(number) if math.isfinite(number) else None


def _key(key: object) -> str:
    return str(key).lower() if isinstance(key, bool) else str(key)


def _same(value: Any) -> Any:
    return value
