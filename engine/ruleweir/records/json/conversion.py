"""From JSON bodies to Arrow tables.

Arrow first tries to read the whole chunk at once. If that fails, msgspec picks out the bodies that
do not fit the schema. Only those are parsed, used to grow the schema, and fitted value by value.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import compress, islice, repeat
from operator import length_hint, not_
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ruleweir.errors import BadMessage
from ruleweir.records.json import documents
from ruleweir.records.json.layout import Layout
from ruleweir.records.schema.arrays import Rows
from ruleweir.records.schema.cells import MOST_IN_A_ROW
from ruleweir.records.schema.columns import RESCUED, Schema
from ruleweir.records.schema.fitting import Misfits, fit
from ruleweir.records.schema.inference import Learner
from ruleweir.records.settings import NewFields

# Each costs memory of its own, however few bytes it is.
MOST_OBJECTS = 2_000_000
_TOO_MANY_OBJECTS = f"the body holds over {MOST_OBJECTS:,} objects. Send it in parts"
_FIRST_SAMPLE = 8
# Below this many, looking at each costs less than halving again to find the odd one.
_FEW = 32
_members = msgspec.json.Decoder(list[msgspec.Raw]).decode
_Document = bytes | dict[str, Any]


def read_if_clean(bodies: list[bytes], layout: Layout) -> pa.Table | None:
    """One row for each body, or None if any of them needs a `Conversion`."""
    if not layout.senders.fields or max(map(len, bodies), default=0) > MOST_OBJECTS:
        return None
    return None if layout.rounded(bodies) else layout.read_unchecked(bodies)


class Conversion:
    """JSON bodies on their way to rows. The constructor infers `layout`, and `rows` converts."""

    def __init__(
        self,
        bodies: list[bytes],
        layout: Layout,
        lines: bool = False,
        new_fields: NewFields = "add",
        expects_clean: bool = True,
    ) -> None:
        """`expects_clean` tries the whole chunk at once. It changes the cost, never the result."""
        self.layout = layout
        """The one that was given, or a grown one with the same version that is not yet stored."""
        self.rejected: dict[int, str] = {}
        self.rescued = 0
        self.new_fields = new_fields
        self._bodies = bodies
        self._lines = lines
        self._split: dict[int, list[Any]] = {}
        """The bodies that are not one fitting object: their objects as bytes, or as fitted rows."""
        self._long_numbers: list[int] | None = None
        self._reject_crowded()
        self._expects_clean = expects_clean and not lines
        self._whole: pa.Table | None = None
        if not self._read_whole():
            self._look_closer()

    @property
    def is_clean(self) -> bool:
        return not self._split

    def rows(self) -> Iterator[Rows]:
        """The tables, in order. `rescued` is complete once all have been taken."""
        origins: Any = range(len(self._bodies))
        if self._whole is not None:
            yield Rows(self._whole, origins)
            return
        items: list[Any] = self._bodies
        if self._split:
            origins, items = self._spliced()
        for part in self.layout.cells.tables(items):
            yield Rows(self._table(items[part]), origins[part])

    def _spliced(self) -> tuple[list[int], list[Any]]:
        """Origins and items, with each split body's objects in its place."""
        origins: list[int] = []
        items: list[Any] = []
        start = 0
        for at in [*sorted(self._split), len(self._bodies)]:
            parts = self._split.get(at, [])
            origins += range(start, at)
            origins += [at] * len(parts)
            items += self._bodies[start:at]
            items += parts
            start = at + 1
        return origins, items

    def _reject_crowded(self) -> None:
        if max(map(len, self._bodies), default=0) > MOST_OBJECTS:
            for at, body in enumerate(self._bodies):
                if body.count(b"{") > MOST_OBJECTS:
                    self._reject(at, _TOO_MANY_OBJECTS)

    def _read_whole(self) -> bool:
        is_tried = self._expects_clean and not self._split and self.layout.senders.fields
        if is_tried and not self._rounded():
            self._whole, self._expects_clean = self.layout.read_unchecked(self._bodies), False
        return self._whole is not None

    def _rounded(self) -> list[int]:
        if self._long_numbers is None and self.layout.has_doubles:
            self._long_numbers = self.layout.rounded(self._bodies)
        return self._long_numbers or []

    def _infer(self, parsed: dict[int, list[dict[str, Any]]]) -> None:
        """Grow the layout, and parse the bodies that may not fit it."""
        given = self.layout
        odd, size, learner = self._misfits(self._doubtful()), _FIRST_SAMPLE, None
        # The schema inferred from a few usually fits the rest, so those are checked afterwards.
        while sample := list(islice(odd, size)):
            learner = learner or Learner(given.stored, adds=self.new_fields == "add")
            self._learn(learner, sample, parsed)
            if learner.doubts:
                self._infer_from_all(given, parsed)
                return
            if self.layout is not given and self._read_whole():
                return
            size *= 8

    def _infer_from_all(self, given: Layout, parsed: dict[int, list[dict[str, Any]]]) -> None:
        """Start again, so that every value of a new field has a say in its type."""
        self.layout, self._split = given, {at: [] for at in self.rejected}
        odd = list(self._misfits(self._doubtful()))
        self._learn(Learner(given.stored, adds=True), odd, parsed)
        still_odd = set(self._misfits(at for at in odd if at in parsed))
        for at in parsed.keys() - still_odd:
            del parsed[at]

    def _learn(
        self, learner: Learner, positions: list[int], parsed: dict[int, list[dict[str, Any]]]
    ) -> None:
        for at in positions:
            if at not in parsed:
                self._parse(at, parsed)
        learner.learn([record for at in positions for record in parsed.get(at, ())])
        if learner.changed:
            grown = Schema(learner.schema.root.copy(), learner.schema.widenings)
            self.layout, learner.changed = Layout(self.layout.version, grown), False

    def _look_closer(self) -> None:
        parsed: dict[int, list[dict[str, Any]]] = {}
        self._infer(parsed)
        if self._whole is not None:
            return
        # A body that fitted can still be too large, and more so under the grown layout.
        for at in [*self.layout.cells.suspects(self._bodies), *self._rounded()]:
            if at not in parsed and at not in self.rejected:
                self._parse(at, parsed)
        for at, objects in parsed.items():
            fitted = list(map(self._fitted, objects))
            new_field = next(filter(None, (misfits.new_field for _, misfits in fitted)), None)
            if new_field and self.new_fields == "reject":
                why = f'the field {new_field} is not in the schema, and newFields is "reject"'
                self._reject(at, why)
            elif any(self.layout.cells.of(row) > MOST_IN_A_ROW for row, _ in fitted):
                self._reject(
                    at,
                    f"the objects in its lists would fill over {MOST_IN_A_ROW:,} cells, since each "
                    "has every column of its list. Send it in parts",
                )
            else:
                self._split[at] = [row for row, _ in fitted]
                self.rescued += sum(misfits.count() for _, misfits in fitted)

    def _doubtful(self) -> Iterable[int]:
        """The bodies that need more than one check. The loop over the rest runs in C."""
        bodies = self._bodies
        if self._lines or self._split:
            return [at for at in range(len(bodies)) if at not in self._split]
        doubtful: list[int] = []
        unchecked = iter(bodies)
        while left := length_hint(unchecked):
            # When many fail, checking each of those twice costs more than the loop saves.
            if len(doubtful) > _FEW + (len(bodies) - left) // 8:
                return [*doubtful, *range(len(bodies) - left, len(bodies))]
            try:
                deque(map(self.layout.check, unchecked), maxlen=0)
            except (ValueError, RecursionError):
                doubtful.append(len(bodies) - length_hint(unchecked) - 1)
        return doubtful

    def _parse(self, at: int, parsed: dict[int, list[dict[str, Any]]]) -> None:
        try:
            parsed[at] = documents.parse(self._bodies[at], lines=self._lines)
        except BadMessage as error:
            self._reject(at, str(error))

    def _misfits(self, positions: Iterable[int]) -> Iterator[int]:
        """The bodies that do not fit. Those that hold several objects that do are split."""
        bodies, lines = self._bodies, self._lines
        for at in positions:
            body, check = bodies[at], self.layout.check
            try:
                if lines or body[:1] == b"[":
                    parts = documents.split_lines(body) if lines else [*map(bytes, _members(body))]
                    for part in parts or ([b""] if lines else []):
                        check(part)
                    self._split[at] = parts
                else:
                    check(body)
            except (ValueError, RecursionError):
                yield at

    def _reject(self, at: int, reason: str) -> None:
        self.rejected[at], self._split[at] = reason, []

    def _fitted(self, document: dict[str, Any]) -> tuple[dict[str, Any], Misfits]:
        misfits = Misfits()
        row = fit(self.layout.senders, document, "", misfits)
        row[RESCUED] = documents.dumps(misfits.rescued) if misfits.rescued else None
        return row, misfits

    def _table(self, items: list[_Document]) -> pa.Table:
        is_fitted = list(map(isinstance, items, repeat(dict)))
        if not (fitted := list(compress(items, is_fitted))):
            return self._read(items)
        table = pa.Table.from_pylist(fitted, self.layout.schema)
        if not (checked := list(compress(items, map(not_, is_fitted)))):
            return table
        # A stable sort gives each row's place in the table; its inverse puts them back in order.
        places = pc.sort_indices(pa.array(is_fitted, pa.bool_()))
        order = pc.inverse_permutation(places.cast("int64"))
        return pa.concat_tables([self._read(checked), table]).take(order)

    def _read(self, checked: list[Any]) -> pa.Table:
        if (table := self.layout.read_checked(checked)) is not None:
            return table
        if len(checked) > _FEW:
            half = len(checked) // 2
            return pa.concat_tables([self._read(checked[:half]), self._read(checked[half:])])
        fitted = [self._fitted(documents.parse(one)[0]) for one in checked]
        self.rescued += sum(misfits.count() for _, misfits in fitted)
        return pa.Table.from_pylist([row for row, _ in fitted], self.layout.schema)
