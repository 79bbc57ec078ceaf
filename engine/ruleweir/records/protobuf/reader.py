"""From protobuf bodies to rows.

Google's parser reads a whole chunk in one call, as the repeated field of a wrapper. That proves
the bodies good, settles repeated and merged fields as protobuf prescribes, and shows whether any
has unknown fields. ptars then turns what it wrote back into Arrow.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import ptars
import pyarrow as pa
from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError, Message

from ruleweir.errors import BadMessage
from ruleweir.records.framing import Framing, unframed
from ruleweir.records.protobuf.cells import DEEPEST_PARSED, NestedCells, TooManyCells, skeletons
from ruleweir.records.protobuf.descriptors import fields_of
from ruleweir.records.protobuf.shapes import FlatDescriptor, is_map_entry
from ruleweir.records.schema.arrays import Rows
from ruleweir.records.schema.cells import MOST_IN_A_ROW
from ruleweir.records.schema.columns import UNKNOWN, Column

_FRAMINGS: dict[Framing, str] = {
    "confluent": "It begins with a Confluent header",
    "delimited": "It begins with a length prefix",
}


class ProtobufReader:
    """The reader for one message type. `declared` holds the columns of its rows."""

    def __init__(self, descriptor: Descriptor, declared: Column | None = None) -> None:
        if not fields_of(descriptor):
            raise ValueError(f"{descriptor.full_name} has no fields. Choose another message.")
        self.descriptor = descriptor
        self._shape, flat = FlatDescriptor().of(descriptor, declared)
        self.declared = Column("struct", self._shape.column.fields | {UNKNOWN: Column("binary")})
        self.cells = NestedCells(descriptor, self._shape.column)
        self._handler = ptars.HandlerPool([flat.file]).get_for_message(flat)
        self._parse: Any = message_factory.GetMessageClass(descriptor).FromString
        self._many_messages, self._many_bodies = _list_of(descriptor), skeletons((1,))[0]

    def read(self, bodies: list[bytes], rejected: dict[int, str], *, keep_unknown: bool) -> Rows:
        """A row for each good body. The positions of the others are added to `rejected`."""
        origins: Sequence[int] = range(len(bodies))
        unknown: list[bytes | None] = []
        refused = self.cells.refusals(bodies)
        if refused or (clean := self._all_at_once(bodies)) is None:
            clean, origins = [], []
            for at, body in enumerate(bodies):
                if at in refused:
                    rejected[at] = self.reason(refused[at], body)
                    continue
                try:
                    known, rest = self._one(body)
                    if rest and not keep_unknown:
                        raise ValueError('it has an unknown field, and newFields is "reject"')
                except (DecodeError, ValueError, RecursionError) as error:
                    rejected[at] = self.reason(error, body)
                else:
                    clean.append(known)
                    origins.append(at)
                    unknown.append(rest)
        return self._rows(clean, origins, unknown, rejected)

    def _all_at_once(self, bodies: list[bytes]) -> list[bytes] | None:
        sent = self._many_bodies(f1=bodies).SerializeToString()
        try:
            messages = self._many_messages.FromString(sent)
        except DecodeError:
            return None
        messages.DiscardUnknownFields()
        if (written := messages.SerializePartialToString()) == sent:
            return bodies
        # A map's order, or a field written twice, also changes the bytes.
        if len(self._many_messages.FromString(sent).SerializePartialToString()) != len(written):
            return None
        return list(self._many_bodies.FromString(written).f1)

    def _one(self, body: bytes) -> tuple[bytes, bytes | None]:
        """A body's known fields, and its unknown ones in their places."""
        message = self._parse(body)
        whole = message.SerializePartialToString()
        message.DiscardUnknownFields()
        if len(known := message.SerializePartialToString()) == len(whole):
            return known, None
        self.check_type(message, body)
        _leave_unknown(message := self._parse(body))
        return known, message.SerializePartialToString()

    def _rows(
        self,
        clean: list[bytes],
        origins: Sequence[int],
        unknown: list[bytes | None],
        rejected: dict[int, str],
    ) -> Rows:
        try:
            read = self._handler.list_to_record_batch(clean).to_struct_array()
            table = pa.Table.from_struct_array(self._shape.finish(read))
        except (ValueError, json_format.Error) as error:
            # Rare, such as a time after the year 9999. Halving finds the message.
            if len(clean) == 1:
                rejected[origins[0]] = self.reason(error, b"")
                return self._rows([], [], [], rejected)
            if not clean:
                raise
            halves = (slice(len(clean) // 2), slice(len(clean) // 2, None))
            first, second = (self._rows(clean[s], origins[s], unknown[s], rejected) for s in halves)
            table = pa.concat_tables([first.table, second.table])
            return Rows(table, [*first.origins, *second.origins])
        kept = pa.array(unknown, pa.binary()) if unknown else pa.nulls(len(clean), pa.binary())
        return Rows(table.append_column(UNKNOWN, kept), origins)

    def check_type(self, message: Message, body: bytes) -> None:
        """For a body with unknown fields: raises ValueError if it is no message of this type."""
        if not message.ListFields():
            raise ValueError("it has none of that message's fields")
        if self._framing_of(body):
            raise DecodeError

    def _framing_of(self, body: bytes) -> Framing | None:
        """The framing under which a body would be read with nothing left unknown."""
        for framing in _FRAMINGS:
            with suppress(BadMessage, DecodeError):
                parts = unframed(body, framing)
                if any(parts) and not self.cells.refusals(parts) and self._all_at_once(parts):
                    return framing
        return None

    def reason(self, error: Exception, body: bytes) -> str:
        """Why a body is a dead letter."""
        if isinstance(error, TooManyCells):
            return (
                f"the messages nested in it would fill over {MOST_IN_A_ROW:,} cells, since each "
                "has every field of its type. Send it in parts"
            )
        if isinstance(error, DecodeError) and "MaxDepth" in str(error):
            return (
                f"the body holds messages nested more than {DEEPEST_PARSED} levels deep. Flatten it"
            )
        detail = "" if isinstance(error, DecodeError) else f": {error}"
        if framing := self._framing_of(body):
            detail += f'. {_FRAMINGS[framing]}, so give the input "framing": "{framing}"'
        return f"the body is not a protobuf {self.descriptor.full_name}{detail}"


def _leave_unknown(message: Message) -> bool:
    """Clear every known value. Returns whether anything is left."""
    for field, value in message.ListFields():
        kind = field.message_type
        inner: Any = []
        if kind and not is_map_entry(kind):
            inner = value if field.is_repeated else [value]
        elif kind and kind.fields_by_name["value"].message_type:
            inner = list(value.values())
        if not sum(map(_leave_unknown, inner)):
            if field.is_extension:
                message.ClearExtension(field)  # type: ignore[arg-type]
            else:
                message.ClearField(field.name)
    return bool(message.SerializePartialToString())


def _list_of(descriptor: Descriptor) -> Any:
    """A message class whose field 1 is a list of these messages."""
    file = FileDescriptorProto(name="ruleweir/wrappers.proto", package="ruleweir.wrappers")
    file.dependency.append(descriptor.file.name)
    items = file.message_type.add(name="Messages").field.add(name="items", number=1)
    items.label, items.type = items.LABEL_REPEATED, items.TYPE_MESSAGE
    items.type_name = f".{descriptor.full_name}"
    made = descriptor.file.pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(made.message_types_by_name["Messages"])
