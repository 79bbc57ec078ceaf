"""What the store keeps for `dedupe` and `throttle`."""

from typing import NamedTuple

from msgspec import Struct


class KeyScope(NamedTuple):
    """Names the keys of one `dedupe` or one `throttle`, which all shards and nodes share."""

    rule: str
    name: str


class Claimant(NamedTuple):
    """Who asks for keys. Whoever asks again, as after a crash, is given the same claim."""

    owner: str
    """A spool for `dedupe`, and one part of a run for `throttle`."""
    run: str
    """The claim does not expire while this run is open."""
    first: int = 0
    """The number of the first message in question."""


class Drops(Struct, frozen=True, omit_defaults=True):
    """The records that `dedupe` drops from some messages."""

    messages: list[int] = []
    """The numbers of the messages that have no record left."""
    records: dict[int, tuple[int, ...]] = {}
    """For each other message that loses records, by its number, their positions."""


class Claim(NamedTuple):
    """The keys that a claimant was the first to use, and what it had to drop."""

    keys: bytes
    expires_at: int
    end: int = 1
    """The number after that of the last message that it covers."""
    drops: Drops = Drops()
    throttled: int = 0
