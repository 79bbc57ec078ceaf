"""Bodies that were sent over AMQP 1.0 as a value, and not as data.

RabbitMQ hands those to our protocol still encoded, with the type `amqp-1.0`.
"""

import struct
import uuid
from typing import Any

from ruleweir.errors import BadMessage
from ruleweir.language.json_text import write_json

_DATA, _SEQUENCE, _VALUE = 0x75, 0x76, 0x77
_CONSTANTS = {0x40: None, 0x41: True, 0x42: False, 0x43: 0, 0x44: 0}
_NUMBERS = {
    0x50: "B",
    0x51: "b",
    0x52: "B",
    0x53: "B",
    0x54: "b",
    0x55: "b",
    0x56: "?",
    0x60: "H",
    0x61: "h",
    0x70: "I",
    0x71: "i",
    0x72: "f",
    0x80: "Q",
    0x81: "q",
    0x82: "d",
    0x83: "q",
}


def body_of(sections: bytes) -> bytes:
    """The text or the bytes that were sent. A map, a list or a number becomes JSON."""
    reader, found = _Reader(sections), []
    try:
        while reader.at < len(sections):
            if reader.take(1) != b"\0":
                raise ValueError("a section is missing")
            if (kind := reader.value()) in (_DATA, _SEQUENCE, _VALUE):
                found.append((kind, reader.value()))
            else:
                reader.value()
        kind, value = found[0]
        if kind == _DATA:
            return b"".join(data for _, data in found)
        if kind == _SEQUENCE:
            return write_json([item for _, items in found for item in items])
        if isinstance(value, str):
            return value.encode()
        return value if isinstance(value, bytes) else write_json(value)
    except (ValueError, TypeError, IndexError, RecursionError) as error:
        raise BadMessage(f"the body is not an AMQP 1.0 value that can be read: {error}") from None


class _Reader:
    """A position in bytes that follow the type system of AMQP 1.0."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.at = 0
        self._items_left = len(data)
        """An array of nulls takes no bytes, so its count alone could fill the memory."""

    def take(self, size: int) -> bytes:
        if self.at + size > len(self._data):
            raise ValueError("it is cut off")
        self.at += size
        return self._data[self.at - size : self.at]

    def value(self) -> Any:
        return self._of_type(self._type())

    def _type(self) -> int:
        while not (code := self.take(1)[0]):
            self.value()  # A descriptor, which only names the type that follows.
        return code

    def _of_type(self, code: int) -> Any:
        if code in _CONSTANTS:
            return _CONSTANTS[code]
        if layout := _NUMBERS.get(code):
            return struct.unpack(f">{layout}", self.take(struct.calcsize(f">{layout}")))[0]
        width = 4 if code & 0x10 else 1
        match code:
            case 0x45:
                return []
            case 0x73:
                return self.take(4).decode("utf-32-be")
            case 0x98:
                return str(uuid.UUID(bytes=self.take(16)))
            case 0xA0 | 0xB0:
                return self.take(int.from_bytes(self.take(width)))
            case 0xA1 | 0xB1 | 0xA3 | 0xB3:
                return self.take(int.from_bytes(self.take(width))).decode()
            case 0xC0 | 0xD0:
                return [self.value() for _ in self._items(width)]
            case 0xC1 | 0xD1:
                flat = [self.value() for _ in self._items(width)]
                return dict(zip(flat[::2], flat[1::2], strict=True))
            case 0xE0 | 0xF0:
                items, shared = self._items(width), self._type()
                return [self._of_type(shared) for _ in items]
        raise ValueError(f"it holds the type 0x{code:02x}")

    def _items(self, width: int) -> range:
        count = int.from_bytes(self.take(2 * width)[width:])
        self._items_left -= count
        if self._items_left < 0:
            raise ValueError("it counts more items than it has bytes")
        return range(count)
