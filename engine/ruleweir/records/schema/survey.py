"""What the values of one field, taken together, say about the column that it needs."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from ruleweir.records.schema.columns import Kind
from ruleweir.records.schema.fitting import scalar_kind

_PLACEHOLDERS = frozenset({"", "-", "?", "n/a", "na", "nan", "nil", "none", "null", "unknown"})
_IDENTIFIER = re.compile(
    r"""-?\d[\d.:/ TZ+_-]*                      # A number, a date, a time or an IPv4 address
    | [0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}
    | (0x)?(?=.*\d)[0-9a-f:]{12,}               # A hash, an object id or a MAC address
    | [^@\s]+@[^@\s]+\.\w+
    | (\w+:/)?/.*                               # A URL or a path
    """,
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_SERIAL = re.compile(r"\d{4}|\d[A-Za-z]+\d+[A-Za-z]+\d")
_DIGIT = re.compile(r"\d")
_LONGEST_IDENTIFIER = 200
_FEW_KEYS, _SOME_KEYS, _MANY_KEYS, _TOO_MANY_KEYS = 3, 20, 50, 500


def by_kind(values: Sequence[Any]) -> list[tuple[Kind, list[Any]]]:
    """The values in groups, the largest first. All numbers count as `long`.

    Nulls, and empty lists and objects, say nothing of a type and are left out. In a tie the
    earlier kind wins, unless it has only placeholders such as "N/A".
    """
    groups: dict[Kind, list[Any]] = defaultdict(list)
    for value in values:
        if kind := kind_of(value):
            groups[kind].append(value)

    def rank(group: tuple[Kind, list[Any]]) -> tuple[int, bool]:
        kind, members = group
        is_filler = kind == "string" and all(one.lower() in _PLACEHOLDERS for one in members)
        return -len(members), is_filler

    return sorted(groups.items(), key=rank)


def kind_of(value: Any) -> Kind | None:
    if isinstance(value, dict | list):
        return None if not value else "struct" if isinstance(value, dict) else "list"
    kind = scalar_kind(value)
    return "long" if kind == "double" else kind


def keys_are_data(objects: Sequence[dict[str, Any]]) -> bool:
    """Whether these objects are a map, keyed by such things as ids or dates, and not a record."""
    counts = Counter(key for one in objects for key in one)

    def most_keys(matches: Any) -> bool:
        found = sum(bool(matches(key[:_LONGEST_IDENTIFIER])) for key in counts)
        return found >= 0.8 * len(counts)

    groups = by_kind([value for one in objects for value in one.values()])
    sizes = [len(members) for _, members in groups]
    # A map has one type of value, so it would rescue too much of a mixture.
    if not sizes or sizes[0] < 0.9 * sum(sizes):
        return len(counts) >= _SOME_KEYS and most_keys(_IDENTIFIER.fullmatch)
    if most_keys(_IDENTIFIER.fullmatch):
        return True
    share = counts.total() / (len(counts) * len(objects))
    """The part of all the keys that an average object has."""
    if len(objects) > 1 and share > 0.75:
        return False
    return (
        len(counts) >= _TOO_MANY_KEYS
        or (len(counts) >= _MANY_KEYS and share <= 0.1)
        or (len(counts) >= _SOME_KEYS and counts.total() < 1.2 * len(counts) and share <= 0.25)
        or (len(counts) >= _SOME_KEYS and most_keys(_DIGIT.search))
        or (len(counts) >= _FEW_KEYS and most_keys(_SERIAL.search))
    )
