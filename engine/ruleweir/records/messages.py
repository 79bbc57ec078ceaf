"""Messages one at a time, as Python values: for expressions, and for actions that need no Arrow."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from ruleweir.bodies import read_json
from ruleweir.errors import BadMessage
from ruleweir.model import Chunk

T = TypeVar("T")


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
