"""The records of messages as Python values: for expressions, and for actions that need no Arrow."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any, TypeVar

from ruleweir.errors import BadMessage, NeedsAttention
from ruleweir.language.expressions import Expression, Scope
from ruleweir.model import Chunk, envelope
from ruleweir.records import encodings
from ruleweir.records.framing import delimit, unframed
from ruleweir.records.json import documents

if TYPE_CHECKING:
    from ruleweir.records.protobuf.values import ProtobufValues
    from ruleweir.records.settings import FormatSettings

T = TypeVar("T")
Piece = tuple[bytes, bool]
"""One protobuf message or one JSON text in UTF-8, and whether it is protobuf."""
JSON_TYPE, PROTOBUF_TYPE = "application/json", "application/x-protobuf"
DELIMITED_TYPE = "application/x-protobuf; framing=delimited"
"""Marks a body that `narrowed` has made, whatever the framing of the rule's messages."""
_FACTS: dict[str, Callable[[bytes], Any]] = {
    "routingKey": envelope.routing_key,
    "headers": envelope.headers,
    "messageId": lambda wrapping: envelope.message_id(wrapping) or None,
}


def looks_like_json(body: bytes, content_type: bytes) -> bool:
    """Under `JSON/protobuf`: it is labelled as JSON, or has no telling label and starts like it."""
    if b"json" in content_type or b"proto" in content_type:
        return b"json" in content_type
    return body[:64].lstrip().startswith((b"{", b"[", documents.BOM))


def read_json(body: bytes, wrapping: bytes = b"", *, exact: bool = False) -> Any:
    """One body as one JSON value. Raises `BadMessage`. `exact` is as in `scope_reader`."""
    pieces = RecordReader().pieces(body, wrapping, plain=not wrapping)
    values = [documents.read(text, exact=exact) for text, _ in pieces]
    return values[0] if len(values) == 1 else values


@dataclass(frozen=True)
class RecordReader:
    """How the bodies of some messages hold records, and which of those records count.

    Make one for each piece of work, since it keeps the `.proto` file as it first found it.
    """

    settings: "FormatSettings | None" = None
    """None stands for JSON."""
    encoding: str = ""
    """The content encoding of the messages that declare none."""
    conditions: tuple[Expression, ...] = ()
    """The `when`s that each message has passed with at least one of its records."""

    @cached_property
    def message_format(self) -> str:
        return self.settings.message_format if self.settings else "JSON"

    @cached_property
    def protobuf(self) -> "ProtobufValues | None":
        try:
            if not (descriptor := self.settings and self.settings.descriptor()):
                return None
            from ruleweir.records.protobuf.values import values_for

            return values_for(descriptor)
        except ValueError as error:
            raise NeedsAttention(f"protoFile: {error}") from None

    def decompressed(self) -> "RecordReader":
        """This reader, for the same messages once `encodings.decompressed` has been at them."""
        return replace(self, encoding="") if self.encoding else self

    def passing(self, *conditions: Expression | None) -> "RecordReader":
        """This reader, for only those records that also pass these conditions."""
        if not (about_records := [one for one in conditions if one and "body" in one.names]):
            return self
        return replace(self, conditions=(*self.conditions, *about_records))

    def pieces(self, body: bytes, wrapping: bytes, *, plain: bool = False) -> list[Piece]:
        """What a body holds, once all that its message declares is undone. Raises `BadMessage`.

        `plain` says that `encodings.are_plain` holds for the envelope.
        """
        if len(body) > encodings.LARGEST_BODY:
            raise encodings.too_large()
        if not plain:
            body, wrapping = encodings.decompress(body, wrapping, self.encoding)
        found: list[Piece] = []
        for part in (body,) if plain else encodings.parts_of(body, wrapping):
            if self.protobuf is None:
                text = part if plain else encodings.as_utf8(part, wrapping)
                lines = documents.split_lines(text) if self.message_format == "JSONL" else ()
                found += [(line, False) for line in lines or (text,)]
            elif self.message_format != "protobuf" and (json := _as_json(part, wrapping)):
                found.append((json, False))
            else:
                assert self.settings
                is_ours = not plain or self.settings.framing != "none"
                is_ours = is_ours and envelope.content_type(wrapping) == DELIMITED_TYPE.encode()
                framing = "delimited" if is_ours else self.settings.framing
                found += [(message, True) for message in unframed(part, framing)]
        return found

    def scope_reader(
        self,
        expressions: Iterable[Expression],
        envelopes: Sequence[bytes] | None = None,
        *,
        exact: bool = False,
    ) -> Callable[[bytes, bytes], list[Scope]]:
        """From a body and its envelope to a scope for each record that counts.

        Only what the expressions name is decoded. If none names `body`, a message has one scope.
        Giving the `envelopes` that will be read spares a look at each. With `exact`, a number
        that a float would round is a Decimal. The function raises `BadMessage`.
        """
        used = list(expressions)
        needs_body = any("body" in one.names for one in used)
        used += self.conditions if needs_body else ()
        facts = [(name, _FACTS[name]) for name in _FACTS if any(name in one.names for one in used)]
        plain = (
            needs_body and not self.encoding and bool(envelopes and encodings.are_plain(envelopes))
        )
        records = self._records_reader(used, plain, exact) if needs_body else None

        def read(body: bytes, wrapping: bytes) -> list[Scope]:
            shared = {name: fact(wrapping) for name, fact in facts} if facts else {}
            if records is None:
                return [shared]
            if len(found := records(body, wrapping)) == 1:
                shared["body"] = found[0]
                return [shared]
            scopes = [{**shared, "body": record} for record in found]
            return list(compress(scopes, self.counting(scopes))) if self.conditions else scopes

        return read

    def is_plain_json(self, bodies: Sequence[bytes], envelopes: Sequence[bytes]) -> bool:
        """Whether each of these bodies is to be read as one JSON text, just as it stands."""
        if self.message_format != "JSON" or self.encoding or not encodings.are_plain(envelopes):
            return False
        return max(map(len, bodies), default=0) <= encodings.LARGEST_BODY

    def map_records(
        self,
        convert: Callable[[dict[str, Any]], T],
        chunk: Chunk,
        rejected: dict[int, str],
        *,
        exact: bool = False,
    ) -> Iterator[tuple[int, list[T]]]:
        """Each message's number and converted records. One `BadMessage` rejects the message."""
        read = self.scope_reader([_BODY], chunk.envelopes, exact=exact)
        for number, *message in zip(chunk.numbers, chunk.bodies, chunk.envelopes, strict=True):
            try:
                yield number, [convert(documents.as_object(one["body"])) for one in read(*message)]
            except BadMessage as error:
                rejected[number] = str(error)

    def narrowed(self, chunk: Chunk, rejected: dict[int, str]) -> Iterator[Chunk]:
        """The same messages, with bodies that hold only the records that count."""
        if not self.conditions or self._holds_single_records(chunk):
            return iter([chunk])
        read = replace(self, conditions=()).scope_reader(self.conditions, chunk.envelopes)

        def narrow(body: bytes, wrapping: bytes) -> list[tuple[bytes, bytes]]:
            if all(counting := self.counting(read(body, wrapping))):
                return [(body, wrapping)]
            kept = list(compress(self.single_pieces(body, wrapping), counting))
            return [self._message_of(kept, wrapping)]

        return encodings.rewritten(chunk, narrow, rejected)

    def with_records(
        self, body: bytes, wrapping: bytes, positions: Collection[int], *, keep: bool
    ) -> tuple[bytes, bytes]:
        """A message with only the records at these positions or, unless `keep`, all the others."""
        pieces = list(self.single_pieces(body, wrapping))
        kept = [piece for at, piece in enumerate(pieces) if (at in positions) is keep]
        return self._message_of(kept, wrapping) if 0 < len(kept) < len(pieces) else (body, wrapping)

    def _message_of(self, records: list[Piece], wrapping: bytes) -> tuple[bytes, bytes]:
        data = [piece for piece, _ in records]
        if records[0][1]:
            return delimit(data), encodings.plain_envelope(wrapping, DELIMITED_TYPE)
        is_lines = self.message_format == "JSONL"
        joined = b"\n".join(data) if is_lines else b"[%s]" % b",".join(data)
        return joined, encodings.plain_envelope(wrapping, JSON_TYPE)

    def single_pieces(self, body: bytes, wrapping: bytes) -> Iterator[Piece]:
        """A piece for each record, whether it counts or not."""
        for data, is_protobuf in self.pieces(body, wrapping):
            if is_protobuf:
                yield data, True
            else:
                for record in documents.records_in(documents.read_as_written(data)):
                    yield documents.as_sent(record).encode(), False

    def counting(self, scopes: list[Scope]) -> list[bool]:
        """Which of a message's records count."""
        counting = [True] * len(scopes)
        for condition in self.conditions:
            passed = [one and condition.holds(s) for one, s in zip(counting, scopes, strict=True)]
            # If none passes, the message was taken under a condition that has since been edited.
            counting = passed if any(passed) else counting
        return counting

    def _holds_single_records(self, chunk: Chunk) -> bool:
        if self.message_format == "protobuf":
            single = self.settings is not None and self.settings.framing != "delimited"
        else:
            single = self.message_format == "JSON" and all(b[:1] == b"{" for b in chunk.bodies)
        return single and encodings.are_plain(chunk.envelopes)

    def _records_reader(
        self, used: list[Expression], plain: bool, exact: bool
    ) -> Callable[[bytes, bytes], list[Any]]:
        protobuf, largest = self.protobuf, encodings.LARGEST_BODY
        fields = [one.body_fields for one in used]
        wanted = None if None in fields else frozenset[str]().union(*filter(None, fields))
        from_protobuf: Any = protobuf and protobuf.reader(wanted)

        def of_any(body: bytes, wrapping: bytes) -> list[Any]:
            records = []
            for data, is_protobuf in self.pieces(body, wrapping, plain=plain):
                if is_protobuf:
                    records.append(from_protobuf(data))
                else:
                    values = documents.records_in(documents.read(data, exact=exact))
                    records += map(protobuf.from_json, values) if protobuf else values
            return records

        def of_json(body: bytes, wrapping: bytes) -> list[Any]:
            if len(body) > largest:
                raise encodings.too_large()
            value = documents.read(body, exact=exact)
            return [value] if type(value) is dict else documents.records_in(value)

        def of_protobuf(body: bytes, wrapping: bytes) -> list[Any]:
            return [from_protobuf(body)] if len(body) <= largest else of_any(body, wrapping)

        if plain and self.message_format == "JSON":
            return of_json
        is_bare = self.settings is not None and self.settings.framing == "none"
        return of_protobuf if plain and is_bare and self.message_format == "protobuf" else of_any


def _as_json(part: bytes, wrapping: bytes) -> bytes | None:
    """Under `JSON/protobuf`, the part as JSON text. None if it must be tried as protobuf."""
    label = envelope.content_type(wrapping)
    if b"json" in label:
        return encodings.as_utf8(part, wrapping) or b" "
    try:
        if looks_like_json(text := encodings.as_utf8(part, wrapping), label):
            documents.read(text)
            return text
    except BadMessage:
        pass
    return None


_BODY = Expression("body")
