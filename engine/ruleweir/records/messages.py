"""Messages one at a time, as Python values: for expressions, and for actions that need no Arrow."""

import json
from collections.abc import Callable, Collection, Iterator
from decimal import Decimal
from typing import Any, NoReturn, TypeVar

import msgspec

from ruleweir.errors import BadMessage
from ruleweir.language.expressions import MESSAGE_NAMES, Scope
from ruleweir.model import Chunk, envelope
from ruleweir.records.encodings import LARGEST_BODY, too_large, unzip

T = TypeVar("T")
_DOUBLE_DIGITS = 15


def _number(text: str) -> float | Decimal:
    """A float, unless that would lose digits."""
    number = float(text)
    short = len(text) <= _DOUBLE_DIGITS and "e" not in text.lower()
    return number if short or Decimal(repr(number)) == Decimal(text) else Decimal(text)


def _not_a_number(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


_decode = msgspec.json.Decoder().decode
_decode_exactly = msgspec.json.Decoder(float_hook=_number).decode


def read_json(body: bytes, wrapping: bytes = b"", *, exact: bool = False) -> Any:
    """Raises `BadMessage`. With `exact`, a number that a float would round is a Decimal."""
    if len(body) > LARGEST_BODY:
        raise too_large()
    try:
        return _decode_exactly(body) if exact else _decode(body)
    except (ValueError, ArithmeticError, RecursionError):
        pass  # Perhaps zipped, led by a byte order mark, or holding half a surrogate pair.
    try:
        text = unzip(body, wrapping).decode("utf-8-sig")
        return json.loads(text, parse_float=_number, parse_constant=_not_a_number)
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise BadMessage(f"the body is not JSON: {str(error)[:200]}") from None


def scope_reader(names: Collection[str], *, exact: bool = False) -> Callable[[bytes, bytes], Scope]:
    """From a body and its envelope to a scope. Only what is named is decoded."""
    needs_body, needs_key, needs_headers = (name in names for name in MESSAGE_NAMES)

    def read(body: bytes, wrapping: bytes) -> Scope:
        scope = {"body": read_json(body, wrapping, exact=exact)} if needs_body else {}
        if needs_key:
            scope["routingKey"] = envelope.routing_key(wrapping)
        if needs_headers:
            scope["headers"] = envelope.headers(wrapping)
        return scope

    return read


def map_records(
    convert: Callable[[dict[str, Any]], T],
    chunk: Chunk,
    rejected: dict[int, str],
    *,
    exact: bool = False,
) -> Iterator[tuple[int, list[T]]]:
    """Each message's number and converted records. One `BadMessage` rejects the whole message."""
    for number, body, wrapping in zip(chunk.numbers, chunk.bodies, chunk.envelopes, strict=True):
        try:
            value = read_json(body, wrapping, exact=exact)
            records = value if isinstance(value, list) else [value]
            if not all(isinstance(one, dict) for one in records):
                raise BadMessage("the body is not a JSON object, or an array of them")
            yield number, list(map(convert, records))
        except BadMessage as error:
            rejected[number] = str(error)
