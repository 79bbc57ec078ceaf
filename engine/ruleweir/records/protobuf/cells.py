"""How many cells the messages nested in some bodies would fill, counted before they are parsed.

An empty item of a list is two bytes, and has a cell for every column of that list. Google's parser
likewise makes room for every field of each message, even of one that is then kept as bytes.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError

from ruleweir.records.protobuf.descriptors import fields_of
from ruleweir.records.schema.cells import MOST_IN_A_ROW, slices
from ruleweir.records.schema.columns import Column

DEEPEST_PARSED = 100
"""Google's parser has this limit, which does not count the outermost message."""
# What a message costs for being there, however few fields it has.
_FEWEST = 10


class TooManyCells(Exception):
    """A body has more than a row may have."""


@dataclass(eq=False)
class _Place:
    """A message type at one place in the columns, or anywhere beyond them."""

    nested: list["_Nested"] = field(default_factory=list)


class _Nested(NamedTuple):
    number: int
    cells: int
    """For each time that the field occurs."""
    place: _Place


class NestedCells:
    def __init__(self, descriptor: Descriptor, root: Column) -> None:
        self._beyond: dict[Descriptor, _Place] = {}
        self._widest = 1
        self._root = self._in_columns(descriptor, list(root.fields.values()))
        # A nested message takes two bytes or more.
        self._harmless_bytes = 2 * MOST_IN_A_ROW // self._widest

    def refusals(self, bodies: Sequence[bytes]) -> dict[int, Exception]:
        """The bodies that must not be parsed, by position."""
        found: dict[int, Exception] = {}
        if self._root.nested and max(map(len, bodies), default=0) > self._harmless_bytes:
            for at, body in enumerate(bodies):
                try:
                    if self._of([body]) > MOST_IN_A_ROW:
                        found[at] = TooManyCells()
                except DecodeError as error:
                    found[at] = error.with_traceback(None)
        return found

    def tables(self, bodies: Sequence[bytes]) -> Iterable[slice]:
        """Runs of bodies that together have no more cells than one may have."""
        with suppress(DecodeError):
            if self._of(bodies) <= MOST_IN_A_ROW:
                return [slice(0, len(bodies))]
        return slices(map(self._of_its_row, bodies), MOST_IN_A_ROW)

    def _of_its_row(self, body: bytes) -> int:
        """The cells of one body. A body that is refused has none."""
        try:
            cells = self._count([body])
        except DecodeError:
            return 0
        return cells if cells <= MOST_IN_A_ROW else 0

    def _of(self, bodies: Sequence[bytes]) -> int:
        """The cells of these bodies, or 0 if they are too short to have too many."""
        is_harmless = not self._root.nested or sum(map(len, bodies)) <= self._harmless_bytes
        return 0 if is_harmless else self._count(bodies)

    def _count(self, bodies: Sequence[bytes]) -> int:
        """Count the cells, and stop once there are too many.

        Messages that are merged keep each other's fields, so each place is counted in one call.
        """
        listing, merging = skeletons((1,))
        whole = merging.FromString(listing(f1=bodies).SerializeToString()).f1.SerializeToString()
        total, level = 0, {self._root: [whole]}
        for _ in range(DEEPEST_PARSED):
            below: dict[_Place, list[bytes]] = {}
            for place, parts in level.items():
                data = b"".join(parts)
                listing, merging = skeletons(tuple(one.number for one in place.nested))
                listed = listing.FromString(data)
                total += sum(one.cells * len(getattr(listed, _name(one))) for one in place.nested)
                if total > MOST_IN_A_ROW:
                    return total
                if deeper := [one for one in place.nested if one.place.nested]:
                    merged = merging.FromString(data)
                    for one in deeper:
                        if inside := getattr(merged, _name(one)).SerializeToString():
                            below.setdefault(one.place, []).append(inside)
            if not (level := below):
                break
        return total

    def _in_columns(self, descriptor: Descriptor, columns: list[Column]) -> _Place:
        place = _Place()
        for source, column in zip(fields_of(descriptor), columns, strict=True):
            if inner := source.message_type:
                own = column.element or column
                if column.key:
                    below = self._in_columns(inner, [column.key, own])
                elif own.kind == "struct":
                    below = self._in_columns(inner, list(own.fields.values()))
                else:
                    self._add_beyond(place, source)
                    continue
                # Any other field is merged each time, into cells that its parent has.
                oneof = source.containing_oneof
                is_anew = source.is_repeated or (oneof is not None and len(oneof.fields) > 1)
                self._add(place, source, max(len(own.leaves()), _FEWEST) if is_anew else 0, below)
        return place

    def _add_beyond(self, parent: _Place, source: FieldDescriptor) -> None:
        """Add a message that has no columns. This loops, as a chain of types has any length."""
        waiting = [(parent, source)]
        while waiting:
            parent, source = waiting.pop()
            if inner := source.message_type:
                if inner not in self._beyond:
                    place = self._beyond[inner] = _Place()
                    waiting += [(place, one) for one in fields_of(inner)]
                cells = max(len(fields_of(inner)), _FEWEST)
                self._add(parent, source, cells, self._beyond[inner])

    def _add(self, parent: _Place, source: FieldDescriptor, cells: int, place: _Place) -> None:
        if cells or place.nested:
            parent.nested.append(_Nested(source.number, cells, place))
            self._widest = max(self._widest, cells)


def _name(nested: _Nested) -> str:
    return f"f{nested.number}"


@cache
def skeletons(numbers: tuple[int, ...]) -> tuple[Any, ...]:
    """Two classes that know only these fields: as lists of bytes, and as one message each."""
    file = FileDescriptorProto(name="skeletons.proto")
    file.message_type.add(name="Opaque")
    listing, merging = (file.message_type.add(name=name) for name in ("Listing", "Merging"))
    for number in numbers:
        named: dict[str, Any] = {"name": f"f{number}", "number": number}
        listing.field.add(**named, type="TYPE_BYTES", label="LABEL_REPEATED")
        merging.field.add(**named, type="TYPE_MESSAGE", type_name=".Opaque")
    pool = descriptor_pool.DescriptorPool()
    made = pool.AddSerializedFile(file.SerializeToString()).message_types_by_name
    return tuple(message_factory.GetMessageClass(made[name]) for name in ("Listing", "Merging"))
