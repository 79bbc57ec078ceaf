"""Inferring columns from the values of records."""

from typing import Any

from ruleweir.records.json.documents import is_unicode
from ruleweir.records.schema.columns import (
    DEEPEST,
    EXACT,
    LONGEST_NAME,
    MOST_COLUMNS,
    OWN_NAMES,
    Column,
    Schema,
)
from ruleweir.records.schema.fitting import scalar_kind, whole_number


class Learner:
    """A copy of a schema that grows to fit records. Columns are only added or widened."""

    def __init__(self, schema: Schema, *, adds: bool) -> None:
        self.schema = Schema(schema.root.copy(), schema.widenings)
        self.changed = False
        leaves = schema.root.leaves()
        self._nulls = sum(leaf.kind == "null" for leaf in leaves)
        self._columns = len(leaves) - self._nulls
        self._most = MOST_COLUMNS if adds else 0
        self._taken: dict[int, tuple[Column, set[str]]] = {}

    def learn(self, document: dict[str, Any]) -> None:
        self._learn_fields(self.schema.root, document, 1)

    def _learn_fields(self, struct: Column, document: dict[str, Any], depth: int) -> None:
        for key, value in document.items():
            column = struct.fields.get(key)
            if depth == 1 and key in OWN_NAMES:
                continue
            if column and column.kind != "null":
                self._grow(column, value, depth)
            elif value is None:
                # Known to the bulk reader, so that a key that is always null does not slow it.
                if not column and self._nulls < MOST_COLUMNS and _is_name(key, depth):
                    struct.fields[key] = Column("null")
                    self._nulls, self.changed = self._nulls + 1, True
            elif self._may_start(struct, key, depth) and (started := self._start(value, depth)):
                struct.fields[key] = started
                self._taken_in(struct).add(key.lower())

    def _may_start(self, struct: Column, key: str, depth: int) -> bool:
        if self._columns >= self._most or not _is_name(key, depth):
            return False
        return not struct.fields or key.lower() not in self._taken_in(struct)

    def _taken_in(self, struct: Column) -> set[str]:
        if id(struct) not in self._taken:
            # Holding the struct keeps its id from being used again.
            self._taken[id(struct)] = (struct, set(struct.spellings()))
        return self._taken[id(struct)][1]

    def _start(self, value: Any, depth: int) -> Column | None:
        """A column for a first value, unless the value gives Parquet nothing to write."""
        if not isinstance(value, dict | list):
            if not (kind := scalar_kind(value)):
                return None
            self._columns, self.changed = self._columns + 1, True
            return Column(kind, pinned=kind == "long" and abs(value) > EXACT)
        if depth >= DEEPEST:
            return None
        before = (self._columns, self._nulls, self.changed)
        column = Column("struct" if isinstance(value, dict) else "list")
        self._grow(column, value, depth)
        if self._columns > before[0]:
            return column
        self._columns, self._nulls, self.changed = before
        return None

    def _grow(self, column: Column, value: Any, depth: int) -> None:
        if column.kind == "struct" and isinstance(value, dict):
            self._learn_fields(column, value, depth + 1)
        elif column.kind == "list" and isinstance(value, list):
            for item in value:
                if column.element:
                    self._grow(column.element, item, depth + 1)
                else:
                    column.element = self._start(item, depth + 1)
        elif column.kind == "map" and column.element and isinstance(value, dict):
            for item in value.values():
                self._grow(column.element, item, depth + 1)
        elif column.kind == "timestamp" and not column.sent_as and type(value) in (str, int):
            column.sent_as, self.changed = "text" if type(value) is str else "number", True
        elif column.kind == "long" and not column.pinned:
            kind = scalar_kind(value)
            if kind == "double" and whole_number(column, value) is None:
                column.kind, column.sent_as, self.changed = "double", "", True
                self.schema.widenings += 1
            elif kind == "double" and not column.sent_as:
                column.sent_as, self.changed = "double", True
            elif kind == "long" and abs(value) > EXACT:
                column.pinned = self.changed = True


def _is_name(key: str, depth: int) -> bool:
    reserved = depth == 1 and key.lower() in OWN_NAMES
    return 0 < len(key) <= LONGEST_NAME and not reserved and "\0" not in key and is_unicode(key)
