"""How a shard shows its latest deliveries to `tail`: through the store, while someone watches."""

from typing import Any

from msgspec import Struct

WATCH_MS = 10_000
"""How long one request keeps a shard's sample in the store."""


class Sample(Struct, frozen=True):
    source: str
    """It is new at each start of the shard, as is the count."""
    count: int
    """How many messages were delivered, up to the last of these."""
    messages: list[dict[str, Any]]
    """Each is a `replies.MessageView`."""
    until: int


def samples_prefix(rule: str) -> str:
    """The start of the keys of a rule's samples. No rule's name holds a line break."""
    return f"tail/{rule}\n"
