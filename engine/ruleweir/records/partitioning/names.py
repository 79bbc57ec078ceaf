"""How partition directories are spelt.

Hive finds a partition only under the very name that it would have given it. Datasets from
Ruleweir's first release have an earlier spelling, which keeps the case of a name and escapes more.
"""

import re
from collections.abc import Sequence
from urllib.parse import unquote

NULL = "__HIVE_DEFAULT_PARTITION__"
LONGEST_VALUE = 180
_ESCAPED_BY_HIVE = re.compile(r"""[\x00-\x1f\x7f"#%'*/:=?\\{\[\]^]""")
_ESCAPED_EARLIER = re.compile(r"[+}<>|]|^N(?=ULL$)", re.IGNORECASE)
_EARLIER_ESCAPES = re.compile(r"%(?:2B|7D|3C|3E|7C)|^%[46]E(?=(?i:ULL)$)")


def step(name: str, value: str | None) -> str:
    """One directory's name, as Hive spells it."""
    return f"{name.lower()}={NULL if value is None else _ESCAPED_BY_HIVE.sub(_percent, value)}"


def values_in(path: str) -> dict[str, str | None]:
    """The partition values in a path of either spelling, by their names in lower case."""
    steps = (one.partition("=") for one in path.split("/"))
    return {
        name.lower(): None if value == NULL else unquote(value)
        for name, sign, value in steps
        if sign
    }


def can_name_a_directory(value: str) -> bool:
    """Whether readers would get this very value back from a directory, in either spelling."""
    longest = _ESCAPED_EARLIER.sub(_percent, _ESCAPED_BY_HIVE.sub(_percent, value))
    return value not in ("", NULL) and len(longest.encode()) <= LONGEST_VALUE


def in_hive_spelling(directory: str) -> str:
    """A path of partition directories in either spelling, as Hive spells it."""
    steps = (one.partition("=") for one in directory.split("/"))
    return "/".join(
        f"{name.lower()}={_EARLIER_ESCAPES.sub(lambda found: unquote(found[0]), value)}"
        if sign
        else name
        for name, sign, value in steps
    )


def in_earlier_spelling(directory: str, names: Sequence[str]) -> str:
    """The same path as the first release spelt it. `names` are as the rule writes them."""
    written = {name.lower(): name for name in names}
    steps = (one.partition("=") for one in directory.split("/"))
    return "/".join(
        f"{written.get(name, name)}{sign}{_ESCAPED_EARLIER.sub(_percent, value)}"
        for name, sign, value in steps
    )


def _percent(found: re.Match[str]) -> str:
    return f"%{ord(found[0]):02X}"
