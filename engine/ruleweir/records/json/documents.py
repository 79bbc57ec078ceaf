"""Reading a body as JSON. Whatever reads records accepts and refuses the same bodies, here.

`parse` is for rows: every number keeps the text that it was sent as. `read` gives plain values.
"""

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import accumulate
from typing import Any

import msgspec

from ruleweir.errors import BadMessage

DEEPEST = 256
BOM = b"\xef\xbb\xbf"
_KINDS = {list: "an array", str: "a string", bool: "a boolean", type(None): "null"}
_DOUBLE_DIGITS = 15
"""A double holds any number with this many digits. It holds some with one or two more."""
_DIGITS, _BEFORE_NUMBERS = b"0123456789.", b":,[- \t\r\n"
_OUTLINE = b"".join(
    b"0" if byte in _DIGITS else b" " if byte in _BEFORE_NUMBERS else b"x" for byte in range(256)
)
_LONG_NUMBER = b" " + b"0" * (_DOUBLE_DIGITS + 1)
"""How one begins in a text's outline. Digits after a quote or a letter, as in an id, do not."""
_FRACTION = re.compile(rb"(?:0|[1-9]\d*+)(?:\.\d+(?:[eE][+-]?\d+)?|[eE][+-]?\d+)")


class Number(str):
    """A number with a fraction or an exponent, as written."""

    __slots__ = ()


class LongInteger(str):
    """An integer with more digits than any column holds, as written."""

    __slots__ = ()


class Constant(str):
    """`NaN`, `Infinity` or `-Infinity`, which Python writes although JSON has no such numbers."""

    __slots__ = ()


def loses_digits(text: str) -> bool:
    """Whether the double nearest to this number fails to give back the digits that were sent."""
    if len(text) <= _DOUBLE_DIGITS and "e" not in text and "E" not in text:
        return False
    if repr(number := float(text)) == text:
        return False
    with suppress(ArithmeticError):
        # C's `%.17g` writes a double with more digits than Python needs for it.
        return Decimal(text) not in (Decimal(repr(number)), Decimal(f"{number:.17g}"))
    return True


def rounded(bodies: Sequence[bytes]) -> list[int]:
    """The positions of the bodies that may hold a long number which `loses_digits`."""
    if not (found := dict(_long_numbers(b" ".join([b"", *bodies])))):
        return []
    long = set(found.values())
    with suppress(ValueError):
        # Most long numbers are doubles that their sender wrote in the shortest form, as we do.
        again = msgspec.json.encode(_quickly(b"[%s]" % b",".join(long)))[1:-1].split(b",")
        long.difference_update(again)
    if not (lossy := {number for number in long if loses_digits(number.decode())}):
        return []
    ends = list(accumulate(len(body) + 1 for body in bodies))
    return sorted({bisect_right(ends, at) for at, number in found.items() if number in lossy})


def _long_numbers(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each long number that has a fraction or an exponent: where it begins, and its text."""
    outline, at = data.translate(_OUTLINE), 0
    while at := outline.find(_LONG_NUMBER, at) + 1:
        if number := _FRACTION.match(data, at):
            yield at, number[0]


def _integer(text: str) -> int | LongInteger:
    return int(text) if len(text) <= 20 else LongInteger(text)


def _float_or_decimal(text: str) -> float | Decimal:
    return Decimal(text) if loses_digits(text) else float(text)


_as_written = json.JSONDecoder(parse_float=Number, parse_int=_integer, parse_constant=Constant)
_as_values = json.JSONDecoder(parse_float=_float_or_decimal, parse_constant=lambda _: None)
_quickly = msgspec.json.Decoder().decode
_object = msgspec.json.Decoder(dict[str, Any]).decode
UNUSUAL = (ValueError, ArithmeticError, RecursionError)
"""What the quick readers raise for a body that needs a closer look."""
_quickly_and_exactly = msgspec.json.Decoder(float_hook=_float_or_decimal).decode


def split_lines(body: bytes) -> list[bytes]:
    return [line for line in body.removeprefix(BOM).split(b"\n") if line.strip(b" \t\r")]


def records_in(value: Any) -> list[Any]:
    """An array of objects holds a record for each. Any other value is one record."""
    return value if type(value) is list and all(type(one) is dict for one in value) else [value]


def read(data: bytes, *, exact: bool = False) -> Any:
    """One JSON value, in which a `Constant` is null. Raises `BadMessage`.

    With `exact`, a number that a float would round is a Decimal.
    """
    try:
        return _quickly_and_exactly(data) if exact else _quickly(data)
    except UNUSUAL:
        # It may have a byte order mark, a constant, or half of a surrogate pair.
        return _value(data, _as_values.decode)


def read_objects(bodies: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    """What `read` gives for each. Raises `UNUSUAL` at one that is not a plain JSON object."""
    return map(_object, bodies)


def read_as_written(data: bytes) -> Any:
    """One JSON value, which `dumps` can write again with no change to its numbers."""
    return _value(data, _as_written.decode)


def parse(body: bytes, *, lines: bool = False) -> list[dict[str, Any]]:
    """The objects in a body. Raises `BadMessage` if it holds anything else."""
    values = map(read_as_written, (split_lines(body) or [b""]) if lines else [body])
    return [as_object(record) for value in values for record in records_in(value)]


def as_object(record: Any) -> dict[str, Any]:
    """The record itself, if it can be a row. Raises `BadMessage` otherwise."""
    if type(record) is dict:
        return record
    kind = _KINDS.get(type(record), "a number")
    raise BadMessage(f'the body is {kind}, not a JSON object. Name its parts with "select"')


def dumps(value: Any) -> str:
    """JSON for a value that `parse` gave. A `Constant` becomes text."""
    if isinstance(value, Number | LongInteger):
        return str(value)
    if isinstance(value, dict):
        return f"{{{','.join([f'{dumps(key)}:{dumps(item)}' for key, item in value.items()])}}}"
    if isinstance(value, list):
        return f"[{','.join([dumps(item) for item in value])}]"
    return json.dumps(value, ensure_ascii=isinstance(value, str) and not is_unicode(value))


def as_sent(value: Any) -> str:
    """Like `dumps`, but a `Constant` stays bare, so that only we can read the result."""
    if isinstance(value, dict):
        return f"{{{','.join([f'{dumps(key)}:{as_sent(item)}' for key, item in value.items()])}}}"
    if isinstance(value, list):
        return f"[{','.join([as_sent(item) for item in value])}]"
    return str(value) if isinstance(value, Constant) else dumps(value)


def is_unicode(text: str) -> bool:
    """False if it holds half of a surrogate pair, which JSON can spell and UTF-8 cannot."""
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


def _value(data: bytes, decode: Callable[[str], Any]) -> Any:
    if not (data := data.removeprefix(BOM)).strip(b" \t\r\n"):
        raise BadMessage("the body is empty")
    try:
        value = decode(data.decode())
        if data.count(b"[") + data.count(b"{") <= DEEPEST or not _is_too_deep(value):
            return value
    except UnicodeDecodeError as error:
        raise BadMessage(f"the body is not UTF-8 text, at byte {error.start}") from None
    except json.JSONDecodeError as error:
        what = error.msg.removesuffix(" at").removesuffix(" starting")
        raise BadMessage(f"the body is not JSON: {what}, at character {error.pos + 1}") from None
    except (ValueError, ArithmeticError):
        raise BadMessage("the body holds a number that is too large to read") from None
    except RecursionError:
        pass
    raise BadMessage(f"the body is nested more than {DEEPEST} levels deep. Flatten it")


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(DEEPEST):
        level = [
            item
            for parent in level
            if isinstance(parent, dict | list)
            for item in (parent.values() if isinstance(parent, dict) else parent)
        ]
    return any(isinstance(item, dict | list) for item in level)
