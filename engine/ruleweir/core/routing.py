"""Routing keys: those of events, and which bindings they match."""

import re
from functools import lru_cache

from ruleweir.model import Event, rule_key

EVENTS_EXCHANGE = "ruleweir.events"
"""Where events are published, unless the engine is told otherwise."""


def event_key(event: Event) -> str:
    return _routing_key(event.kind, event.dataset or event.program, event.status)


@lru_cache(maxsize=65_536)
def _routing_key(kind: str, name: str, status: str) -> str:
    """`status.<program>.<STATUS>`, `partition.<dataset>` or `absence.<rule>`."""
    word = re.sub(r"[.*#\s]", "_", rule_key(name)).encode()[:200].decode(errors="ignore")
    return ".".join(filter(None, (kind, word, status)))


def routes(kind: str, bound: str, key: str) -> bool:
    """Whether an exchange of this kind sends a message with `key` to a binding with `bound`."""
    if kind == "topic":
        return _matches(bound.split("."), key.split("."))
    return kind == "fanout" or (kind == "direct" and bound == key)


def _matches(pattern: list[str], words: list[str]) -> bool:
    ends = {0}
    for part in pattern:
        if part == "#":
            ends = set(range(min(ends, default=len(words) + 1), len(words) + 1))
        else:
            ends = {at + 1 for at in ends if at < len(words) and part in ("*", words[at])}
    return len(words) in ends
