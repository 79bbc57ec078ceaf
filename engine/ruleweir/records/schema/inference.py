"""Inferring columns from the values of records."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ruleweir.records.json.documents import Number, is_unicode
from ruleweir.records.schema.columns import (
    DEEPEST,
    EXACT,
    LONGEST_NAME,
    MOST_COLUMNS,
    MOST_NESTED,
    OWN_NAMES,
    Column,
    Kind,
    Schema,
)
from ruleweir.records.schema.fitting import scalar_kind, whole_number
from ruleweir.records.schema.survey import by_kind, keys_are_data, kind_of

_KIND_OF_VALUES = {"double": "long", "map": "struct"}


class Learner:
    """A copy of a schema that grows to fit records. Columns are only added or widened.

    A new column gets the type that most of its values have, among the records of one call.
    """

    def __init__(self, schema: Schema, *, adds: bool) -> None:
        self.schema = Schema(schema.root.copy(), schema.widenings)
        self.changed = False
        self.doubts = False
        """Whether a column that it added has met values that might call for another type."""
        self._adds = adds
        self._added: dict[int, Column] = {}
        """By `id`. Holding a column keeps its id from being used again."""
        root = self.schema.root
        self._nulls = sum(leaf.kind == "null" for leaf in root.leaves())
        self._sizes = {
            name: sum(leaf.kind != "null" for leaf in column.leaves())
            for name, column in root.fields.items()
            if column.kind != "null"
        }
        """How many columns each top-level field has."""
        self._nested = sum(size - 1 for size in self._sizes.values() if size)
        self._field = ""
        """The top-level field that is being learned."""

    def learn(self, records: Sequence[dict[str, Any]]) -> None:
        self._learn_fields(self.schema.root, records, 1)

    def _learn_fields(self, struct: Column, objects: Sequence[dict[str, Any]], depth: int) -> None:
        by_key = defaultdict(list)
        for one in objects:
            for key, value in one.items():
                by_key[key].append(value)
        taken = None
        for key, values in by_key.items():
            if depth == 1:
                if key in OWN_NAMES:
                    continue
                self._field = key
            column = struct.fields.get(key)
            if column and column.kind != "null":
                self._grow(column, values, depth)
                continue
            if not _is_name(key, depth):
                continue
            taken = set(struct.spellings()) if taken is None else taken
            if key.lower() not in taken and (started := self._start(values, depth)):
                struct.fields[key] = started
                taken.add(key.lower())
                self.doubts |= id(struct) in self._added
            elif not column and self._nulls < MOST_COLUMNS and None in values:
                # Known to the bulk reader, so that a key that is always null does not slow it.
                struct.fields[key] = Column("null")
                self._nulls, self.changed = self._nulls + 1, True

    def _has_room(self) -> bool:
        """A top-level field's first column has a limit of its own, which no object can use up."""
        if size := self._sizes.get(self._field):
            return self._adds and size < MOST_COLUMNS and self._nested < MOST_NESTED
        return self._adds and len(self._sizes) < MOST_COLUMNS

    def _start(self, values: list[Any], depth: int) -> Column | None:
        """A column for a field's first values, unless they give Parquet nothing to write."""
        groups = by_kind(values) if self._has_room() else []
        for kind, members in groups:
            if kind in ("struct", "list"):
                column = self._start_nested(kind, members, depth)
            else:
                column = self._start_scalar(kind, members)
            if column:
                self._added[id(column)], self.changed = column, True
                self.doubts |= len(groups) > 1
                return column
        return None

    def _start_scalar(self, kind: Kind, values: list[Any]) -> Column:
        self._nested += self._field in self._sizes
        self._sizes[self._field] = self._sizes.get(self._field, 0) + 1
        if kind != "long":
            return Column(kind)
        column = Column("long")
        large = sum(map(_is_large, values))
        fractions = sum(type(one) is Number and whole_number(column, one) is None for one in values)
        self.doubts |= bool(large and fractions)
        if large and large >= fractions:
            return Column("long", pinned=True)
        if fractions or type(values[0]) is Number:
            return Column("double")
        self._grow_long(column, values)
        return column

    def _start_nested(self, kind: Kind, values: list[Any], depth: int) -> Column | None:
        if depth >= DEEPEST:
            return None
        if kind == "list":
            element = self._start([item for one in values for item in one], depth + 1)
            return element and Column("list", element=element)
        if keys_are_data(values):
            element = self._start([item for one in values for item in one.values()], depth + 1)
            return element and Column("map", key=Column("string"), element=element)
        before, struct = (self._nulls, self.changed), Column("struct")
        self._learn_fields(struct, values, depth + 1)
        if struct.written():
            return struct
        self._nulls, self.changed = before
        return None

    def _grow(self, column: Column, values: list[Any], depth: int) -> None:
        objects = (one for one in values if isinstance(one, dict))
        if column.kind == "struct":
            self._learn_fields(column, list(objects), depth + 1)
        elif column.element and column.key:
            items = [item for one in objects for item in one.values()]
            self._grow(column.element, items, depth + 1)
        elif column.element:
            items = [item for one in values if isinstance(one, list) for item in one]
            self._grow(column.element, items, depth + 1)
        elif column.kind in ("timestamp", "date") and not column.sent_as:
            if (
                first := next((one for one in values if type(one) in (str, int)), None)
            ) is not None:
                column.sent_as, self.changed = "text" if type(first) is str else "number", True
        elif column.kind == "long":
            self._grow_long(column, values)
        if id(column) in self._added and not self.doubts:
            self.doubts = any(_contradicts(column, value) for value in values)

    def _grow_long(self, column: Column, values: list[Any]) -> None:
        for value in values:
            if column.pinned or column.kind != "long":
                return
            if _is_large(value):
                column.pinned = self.changed = True
            elif scalar_kind(value) != "double":
                continue
            elif whole_number(column, value) is None:
                column.kind, column.sent_as, self.changed = "double", "", True
                self.schema.widenings += id(column) not in self._added
            elif not column.sent_as:
                column.sent_as, self.changed = "double", True


def _contradicts(column: Column, value: Any) -> bool:
    if kind_of(value) not in (None, _KIND_OF_VALUES.get(column.kind, column.kind)):
        return True
    return _is_large(value) if column.kind == "double" else column.pinned and type(value) is Number


def _is_large(value: Any) -> bool:
    """Whether it is an integer that a long holds and a double does not."""
    return type(value) is int and abs(value) > EXACT and scalar_kind(value) == "long"


def _is_name(key: str, depth: int) -> bool:
    reserved = depth == 1 and key.lower() in OWN_NAMES
    return 0 < len(key) <= LONGEST_NAME and not reserved and "\0" not in key and is_unicode(key)
