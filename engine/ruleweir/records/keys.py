"""Reading the keys that `dedupe` and `throttle` compare records by."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec

from ruleweir.errors import BadMessage
from ruleweir.language.expressions import Expression
from ruleweir.records.encodings import LARGEST_BODY, are_plain
from ruleweir.records.messages import RecordReader

_PLAIN_PATH = re.compile(r"body(\.[A-Za-z_]\w*){1,8}", re.ASCII)
_EACH_RECORD = Expression("body._")
_encode = msgspec.json.Encoder(decimal_format="number", order="sorted").encode

Keyed = list[tuple[int, list[Any]]]
"""For each record of a message that counts, its position and the parts of its key."""


def key_text(parts: list[Any]) -> bytes:
    """The bytes that stand for a key. Raises `BadMessage`."""
    try:
        return _encode(parts)
    except (UnicodeEncodeError, RecursionError):
        raise BadMessage(
            "its key is nested too deeply, or holds half of a surrogate pair"
        ) from None


def key_reader(
    reader: RecordReader,
    key: Sequence[Expression],
    envelopes: Sequence[bytes],
    when: Expression | None = None,
    *,
    each_record: bool = False,
) -> Callable[[bytes, bytes], Keyed]:
    """From a body and its envelope to the keys of the records that pass the reader and `when`.

    A key that does not name `body` is the whole message's, unless `each_record` is set.
    The function raises `BadMessage`.
    """
    each_record = each_record or any("body" in part.names for part in key)
    earlier = reader.conditions if each_record else ()
    used = [*key, *earlier, *filter(None, [when]), *[_EACH_RECORD] * each_record]
    read = replace(reader, conditions=()).scope_reader(used, envelopes, exact=True)
    parts = [part.evaluate for part in key]

    def keyed(body: bytes, wrapping: bytes) -> Keyed:
        scopes = read(body, wrapping)
        counting = reader.counting(scopes) if earlier and len(scopes) > 1 else None
        return [
            (at, [part(scope) for part in parts])
            for at, scope in enumerate(scopes)
            if (counting is None or counting[at]) and (when is None or when.holds(scope))
        ]

    return keyed


def plain_keys(
    reader: RecordReader, key: Sequence[Expression], envelopes: list[bytes], bodies: list[bytes]
) -> list[bytes] | None:
    """The `key_text` of each message, in the usual case, at a fraction of `key_reader`'s cost.

    That is if each body is one JSON object, and each part of its key a field with a string or an
    integer. Otherwise the answer is None.
    """
    quick = _quick_reader(tuple(part.text for part in key))
    if not (quick and reader.message_format == "JSON" and not reader.encoding and bodies):
        return None
    if max(map(len, bodies)) > LARGEST_BODY or not are_plain(envelopes):
        return None
    decode, getters = quick
    try:
        records = list(map(decode, bodies))
    except (ValueError, RecursionError):
        return None
    columns = [list(map(getter, records)) for getter in getters]
    if any("" in column for column in columns):
        return None
    return list(map(_encode, zip(*columns, strict=True)))


@lru_cache(maxsize=256)
def _quick_reader(texts: tuple[str, ...]) -> tuple[Callable[[bytes], Any], list[Any]] | None:
    """A decoder that skips all but these fields, and a getter for each."""
    if not all(map(_PLAIN_PATH.fullmatch, texts)):
        return None
    paths = [text.split(".")[1:] for text in texts]
    getters = [attrgetter(".".join(f"f_{name}" for name in path)) for path in paths]
    return msgspec.json.Decoder(_holding(paths)).decode, getters


def _holding(paths: list[list[str]]) -> Any:
    """The type of a JSON value that has a string or an integer at each of these paths."""
    if not any(paths):
        return str | int
    names = {path[0] for path in paths if path}
    fields = [(f"f_{n}", _holding([path[1:] for path in paths if path[:1] == [n]])) for n in names]
    return msgspec.defstruct("Key", fields, rename={f"f_{n}": n for n in names}, gc=False)
