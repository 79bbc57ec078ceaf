"""A dataset's schema, as it is stored."""

from collections.abc import Iterator
from typing import Literal

import msgspec

RESCUED = "_rescued"
UNKNOWN = "_unknown"
METADATA = {
    "routingKey": "_routing_key",
    "messageId": "_message_id",
    "headers": "_headers",
    "arrivedAt": "_arrived_at",
}
OWN_NAMES = frozenset({RESCUED, UNKNOWN, *METADATA.values()})
"""A sender's key of one of these names is rescued."""
MOST_COLUMNS = 1000
"""The limit on inferred top-level fields, and on the inferred columns inside any one of them."""
MOST_NESTED = 5000
"""The limit on inferred columns inside all fields together, not counting the first of each."""
MOST_DECLARED = 5000
LONGEST_NAME = 1000
DEEPEST = 16
EXACT = 2**53
"""A double holds every integer up to this size."""

_Scalar = Literal["boolean", "long", "double", "string", "binary", "timestamp", "date", "decimal"]
Kind = Literal["null", "reserved", _Scalar, "struct", "list", "map"]
UNWRITTEN = ("null", "reserved")


class Column(msgspec.Struct, omit_defaults=True):
    """The type of a field, with the fields inside it. Two kinds are not written to files.

    `null` is a key that has never had a value. `reserved` is a name that must not be used: a
    partition directory has it, or another writer gave it a type that we do not write.
    """

    kind: Kind
    fields: dict[str, "Column"] = {}
    element: "Column | None" = None
    """The type of a list's items, or of a map's values."""
    key: "Column | None" = None
    pinned: bool = False
    """This long never widens: it is declared, another writer has it, or it held a large value."""
    bits: int = 64
    precision: int = 0
    scale: int = 0
    unit: str = ""
    """The unit of epoch numbers in a timestamp. If it is empty, their size decides."""
    format: str = ""
    """The `strptime` format of a timestamp or a date, if the rule gives one."""
    declared: bool = False
    """A rule declares this type, so it also takes other forms, such as "12" for a long."""
    retyped: bool = False
    """`repair` gave it this type. Files that have another are outdated, and do not overrule it."""
    sent_as: Literal["", "text", "number", "double"] = ""
    """How it is read in bulk: as a time first came, or as doubles for a long sent as 2.0."""
    since: int = 0

    def walk(self, path: str = "") -> Iterator[tuple[str, "Column"]]:
        """This column and all those inside it, each with its path."""
        yield path, self
        if self.element:
            yield from self.element.walk(f"{path}[]")
        for name, column in self.fields.items():
            yield from column.walk(f"{path}.{name}" if path else name)

    def leaves(self) -> list["Column"]:
        return [one for _, one in self.walk() if one.kind != "struct" and not one.element]

    def written(self) -> dict[str, "Column"]:
        return {name: one for name, one in self.fields.items() if one.kind not in UNWRITTEN}

    def spellings(self) -> dict[str, str]:
        """The names that are taken, by their lower case, as Spark, Hive and DuckDB match them."""
        return {name.lower(): name for name, one in self.fields.items() if one.kind != "null"}

    def sql(self) -> str:
        """Its type as Hive and Spark write it."""
        if self.kind == "struct":
            fields = (f"{quoted(name)}:{one.sql()}" for name, one in self.written().items())
            return f"struct<{','.join(fields)}>"
        if self.element:
            inner = self.element.sql()
            return f"map<{self.key.sql()},{inner}>" if self.key else f"array<{inner}>"
        if self.kind == "decimal":
            return f"decimal({self.precision},{self.scale})"
        if self.kind == "long":
            return {8: "tinyint", 16: "smallint", 32: "int", 64: "bigint"}[self.bits]
        return "float" if self.bits == 32 else self.kind

    def copy(self) -> "Column":
        return msgspec.convert(msgspec.to_builtins(self), Column)


class Schema(msgspec.Struct):
    """The columns of a dataset."""

    root: Column = msgspec.field(default_factory=lambda: Column("struct"))
    widenings: int = 0
    """How often a column has changed its type, each time leaving files to rewrite."""


def quoted(name: str) -> str:
    return f"`{name.replace('`', '``')}`"
