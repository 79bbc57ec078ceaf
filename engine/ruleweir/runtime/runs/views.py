"""What one action sees of a run's messages: those that match, reshaped, or of one lane."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

from ruleweir.action import Batch
from ruleweir.errors import BadMessage
from ruleweir.language.expressions import Expression
from ruleweir.language.json_text import write_json
from ruleweir.model import Chunk
from ruleweir.records.encodings import CHUNK_BYTES, LARGEST_BODY
from ruleweir.records.messages import scope_reader
from ruleweir.rules.actions import ActionSpec

_LEFT_OUT = 0


class View(Batch):
    """It keeps two bytes for each message, so a batch of any size can be read again."""

    def __init__(
        self,
        source: Batch,
        lanes: Sequence[int],
        lane: int,
        reshape: Callable[[bytes, bytes], bytes] | None,
    ) -> None:
        self.one_by_one = source.one_by_one
        self._source = source
        self._lanes = lanes
        self._lane = lane
        self._reshape = reshape
        self._length = lanes.count(lane)

    def __len__(self) -> int:
        return self._length

    def chunks(self) -> Iterator[Chunk]:
        at = 0
        for chunk in self._source.chunks():
            lanes, at = self._lanes[at : at + len(chunk)], at + len(chunk)
            chunk = chunk.only(
                [n for n, lane in zip(range(len(chunk)), lanes, strict=True) if lane == self._lane]
            )
            if chunk:
                yield from _reshaped(chunk, self._reshape) if self._reshape else [chunk]


def _reshaped(chunk: Chunk, reshape: Callable[[bytes, bytes], bytes]) -> Iterator[Chunk]:
    """In chunks that stay small, however much the bodies grow as they are unzipped."""
    bodies: list[bytes] = []
    weight = 0
    for end, body in enumerate(map(reshape, chunk.bodies, chunk.envelopes), 1):
        bodies.append(body)
        if (weight := weight + len(body)) >= CHUNK_BYTES or end == len(chunk):
            part = chunk.only(range(end - len(bodies), end))
            part.bodies = bodies
            yield part
            bodies, weight = [], 0


class Split(NamedTuple):
    """A batch as one action gets it."""

    views: dict[int, View]
    """One for each lane that has messages."""
    unread: dict[int, str]
    """Why each message that could not be read is bad, by its number."""
    keyless: int
    """How many messages lack the order key. They share a lane."""


def split(source: Batch, spec: ActionSpec, key: Expression | None, width: int) -> Split:
    when, reshape = spec.when, _reshaper(spec.select) if spec.select else None
    read = scope_reader({name for one in (when, key) if one for name in one.names})
    lanes, rejected, keyless = array("H"), {}, 0
    for chunk in source.chunks():
        for number, body, wrapping in zip(
            chunk.numbers, chunk.bodies, chunk.envelopes, strict=True
        ):
            lane = _LEFT_OUT
            try:
                scope = read(body, wrapping)
                if when is None or when.holds(scope):
                    if reshape:
                        reshape(body, wrapping)
                    lane = 1
                    if key:
                        keyless += (value := key.evaluate(scope)) is None
                        lane += xxh3_64_intdigest(write_json(value)) % width
            except BadMessage as error:
                rejected[number] = str(error)
            lanes.append(lane)
    views = {lane: View(source, lanes, lane, reshape) for lane in sorted(set(lanes) - {_LEFT_OUT})}
    return Split(views, rejected, keyless)


def _reshaper(select: dict[str, Expression]) -> Callable[[bytes, bytes], bytes]:
    read = scope_reader(
        {"body", *(name for one in select.values() for name in one.names)}, exact=True
    )
    fields = [(name, one.evaluate) for name, one in select.items()]

    def pick(scope: dict[str, Any]) -> bytes:
        return write_json({name: evaluate(scope) for name, evaluate in fields})

    def reshape(body: bytes, wrapping: bytes) -> bytes:
        scope = read(body, wrapping)
        if not isinstance(scope["body"], list):
            return pick(scope)
        members, size = [], 0
        for item in scope["body"]:
            members.append(pick(scope | {"body": item}))
            if (size := size + len(members[-1])) > LARGEST_BODY:
                raise BadMessage(
                    f'"select" would make the body over {LARGEST_BODY >> 20} MiB. Send it in parts'
                )
        return b"[%s]" % b",".join(members)

    return reshape
