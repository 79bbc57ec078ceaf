"""Finding and changing integers in Thrift's compact encoding, which Parquet's metadata uses.

Thrift's own library would decode every field into objects, and encode them all again.
"""

import re
from collections.abc import Mapping

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_LONG_LIST = 15


class Wanted:
    """By field number: a name to report an integer under, or what is wanted of inner structs."""

    def __init__(self, fields: "Mapping[int, str | Wanted]") -> None:
        self.integers = {key: one for key, one in fields.items() if isinstance(one, str)}
        self.structs = {key: one for key, one in fields.items() if isinstance(one, Wanted)}
        self.last = max(fields, default=0)


Found = list[tuple[str, int, int, int]]
"""For each integer its name, its value, and where its bytes start and end."""
_NOTHING = Wanted({})


def _field(*kinds: int) -> str:
    heads = "".join(f"\\x{step:x}{kind:x}" for step in range(1, 16) for kind in kinds)
    return f"[{heads}]"


def _short_list(kind: int, item: str) -> str:
    lists = "|".join(f"\\x{count:x}{kind:x}(?:{item}){{{count}}}" for count in range(4))
    return f"{_field(_LIST)}(?:{lists})"


def _common_fields() -> re.Pattern[bytes]:
    """A run of the small fields that most of the metadata is, to be passed in one step."""
    number = r"[\x80-\xff]*+."
    integer = _field(_I16, _I32, _I64) + number
    text = "|".join(f"\\x{size:02x}.{{{size}}}" for size in range(41))
    flat = f"{integer}|{_field(_TRUE, _FALSE)}|{_field(_BINARY)}(?:{text})"
    flat += f"|{_short_list(_I64, number)}"
    structs = _short_list(_STRUCT, f"(?:{integer})*+\\x00")
    pattern = f"(?:{flat}|{_field(_STRUCT)}(?:{flat})*+\\x00|{structs})*+"
    return re.compile(pattern.encode(), re.DOTALL)


_COMMON_FIELDS = _common_fields()


def scan(data: bytes, at: int, wanted: Wanted, found: Found) -> int:
    """Adds to `found` from the struct that starts here, and returns where it ends."""
    number, integers, structs, last = 0, wanted.integers, wanted.structs, wanted.last
    while True:
        if number >= last and (passed := _COMMON_FIELDS.match(data, at)):
            at = passed.end()
        if not (head := data[at]):
            return at + 1
        if head > 15:
            number, at = number + (head >> 4), at + 1
        else:
            number, at = _unsigned(data, at + 1)
            number >>= 1
        kind = head & 15
        if _I16 <= kind <= _I64:
            if number in integers:
                value, end = _unsigned(data, at)
                found.append((integers[number], value >> 1, at, end))
                at = end
            else:
                while data[at] > 127:
                    at += 1
                at += 1
        elif kind == _STRUCT:
            at = scan(data, at, structs.get(number, _NOTHING), found)
        elif kind == _BINARY and data[at] < 128:
            at += data[at] + 1
        elif kind > _FALSE:
            at = _pass(data, at, kind, structs.get(number, _NOTHING), found)


def integer(value: int) -> bytes:
    """The bytes of one that is not negative."""
    value, digits = value << 1, []
    while value > 127:
        digits.append(value & 127 | 128)
        value >>= 7
    digits.append(value)
    return bytes(digits)


def _pass(data: bytes, at: int, kind: int, wanted: Wanted, found: Found) -> int:
    count = 1
    if kind == _LIST:
        count, kind, at = data[at] >> 4, data[at] & 15, at + 1
        if count == _LONG_LIST:
            count, at = _unsigned(data, at)
    for _ in range(count):
        if kind == _STRUCT:
            at = scan(data, at, wanted, found)
        elif _I16 <= kind <= _I64:
            while data[at] > 127:
                at += 1
            at += 1
        elif kind == _BINARY:
            size, at = _unsigned(data, at)
            at += size
        elif kind == _BYTE:
            at += 1
        else:
            raise ValueError(f"Thrift's type {kind} is not expected in Parquet's metadata")
    return at


def _unsigned(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := data[at]) > 127:
        value, shift, at = value | (byte & 127) << shift, shift + 7, at + 1
    return value | byte << shift, at + 1
