"""The nodes that share a store, their processes, and what each has spooled."""

from typing import NamedTuple

from msgspec import Struct

LOCAL = "local"
"""The id of the one node of a SQLite store."""
LEASE_MS = 15_000
"""A worker that has been silent for this long loses what it holds."""
OUTBOX = ""
"""The key of the lease for publishing events. No rule can have it."""


class ShardId(NamedTuple):
    """The node and shard number that identify one spool of a rule."""

    node: str
    shard: int = 0


class Share(NamedTuple):
    """Which of a node's processes this is."""

    number: int = 0
    of: int = 1


class Node(Struct, frozen=True):
    """A state directory. Whichever machine runs an engine on it is that node."""

    id: str
    host: str
    path: str
    seen_at: int = 0
    stopped: bool = False
    """Whether it last stopped cleanly, so that what the store says of its spools is exact."""


class WorkerStatus(Struct, frozen=True, omit_defaults=True):
    """What a worker tells the other workers about itself."""

    started: bool = False
    draining: bool = False
    refuses: frozenset[str] = frozenset()
    """The keys of the rules that it cannot load."""
    unready: tuple[str, ...] = ()


class Worker(Struct, frozen=True):
    """One engine process, from its start to its end. Its leases end with it."""

    id: str
    node: str
    share: Share
    seen_at: int = 0
    status: WorkerStatus = WorkerStatus()

    def is_alive(self, now: int) -> bool:
        """Whether its lease still holds, by the store's clock."""
        return now - self.seen_at <= LEASE_MS


class Gauge(Struct, frozen=True, omit_defaults=True):
    """The figures of one spool, as its node last reported them."""

    spooled: int = 0
    duplicates: int = 0
    filtered: int = 0
    size: int = 0
    oldest_at: int | None = None
    """The arrival time of the oldest message that is neither done nor parked."""
    opened_at: int | None = None
    closes_at: int | None = None
    closes_with: int | None = None
    """The open window's deadline, and the count that closes it."""
