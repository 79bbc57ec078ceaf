"""The text in which a search of the rules looks."""

import re
from collections.abc import Iterator
from typing import Any

from ruleweir.adapters.store.changes import encode
from ruleweir.language.secrets import mask_definition

_KEYS_ARE_DATA = ("labels", "payload", "properties", "schema", "select")


def searched_text(definition: dict[str, Any], timing: str) -> str:
    """Return a rule's values and its timing, one on each line. Settings' names are left out."""
    return "\n".join(map(_plain, (*_values(mask_definition(definition)), timing)))


def search_pattern(text: str) -> str:
    """Return a LIKE pattern for the rules whose `searched_text` contains this text."""
    return "%" + re.sub("[/%_]", r"/\g<0>", _plain(text)) + "%"


def _values(value: Any, *, with_keys: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value if with_keys else ()
        for key, inner in value.items():
            yield from _values(inner, with_keys=with_keys or key.lower() in _KEYS_ARE_DATA)
    elif isinstance(value, list):
        for inner in value:
            yield from _values(inner, with_keys=with_keys)
    else:
        yield value if isinstance(value, str) else encode(value)


def _plain(text: str) -> str:
    # JSON's escapes keep out the NUL character, which PostgreSQL refuses.
    return encode(" ".join(text.split()))[1:-1].casefold()
