"""What the runtime asks of the outside world. Plain methods block; call them in a worker."""

import asyncio
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from datetime import datetime
from pathlib import Path
from typing import IO, Any, Protocol

from ruleweir.model import (
    Arrival,
    Binding,
    Change,
    Chunk,
    Command,
    DeadLetter,
    Event,
    Group,
    Identified,
    LeasedState,
    LetterQuery,
    Node,
    Notice,
    NoticeKey,
    Outgoing,
    Position,
    Run,
    RunStatus,
    ShardId,
    SpoolTotals,
    StoredProgress,
    StoredRule,
    Topology,
    Worker,
)
from ruleweir.model.claims import Claim, Claimant, KeyScope
from ruleweir.model.rates import Flow

PREFETCH = 10_000
"""The most messages that a session holds unacknowledged."""

Clock = Callable[[], int]
"""Milliseconds since the Unix epoch."""


class Session(Protocol):
    """One connection to the broker. After an error, `check` tells whether it is of more use."""

    async def declare(self, topology: Topology) -> list[str]:
        """Declare what is missing, and name it in plain words. What exists is used as it is."""

    async def declare_marker(self, marker: Binding) -> bool:
        """Make an exchange that lasts as long as this binding of it. False if not permitted."""

    async def has_exchange(self, name: str) -> bool:
        """True also if the broker will not say."""

    async def declare_shards(self, topology: Topology) -> None:
        """Apart from `declare`, so that no message takes an old way and a new one at once."""

    async def unbind(self, binding: Binding) -> None: ...

    async def subscribe(
        self, queue: str, start: int | str | datetime | None = None, prefetch: int = PREFETCH
    ) -> None:
        """`start` is where to begin in a stream."""

    async def receive(self) -> Group | None:
        """All that has come since the last call. None once unsubscribed and drained."""

    async def ack(self, group: Group) -> None: ...

    async def confirm_acks(self) -> None:
        """Returns once the broker has every acknowledgement that was sent before the call."""

    async def count(self, queue: str) -> int:
        """How many messages wait in a queue."""

    async def is_drained(self, queue: str) -> bool:
        """Whether the queue is empty, and nothing from it waits to be received."""

    def unsubscribe(self) -> None:
        """Ask for no more. What is on its way still comes from `receive`."""

    async def linger(self, seconds: float, enough: int) -> None:
        """Let deliveries gather for that long, or until there are enough or no more fit."""

    def hold(self) -> None:
        """Keep the connection alive while `receive` is not called."""

    def check(self) -> None:
        """Raises `Unavailable` if the connection or the subscription is lost."""


class Broker(Protocol):
    def connect(self, name: str) -> AbstractAsyncContextManager[Session]: ...

    async def publish(
        self, exchange: str, messages: Sequence[Outgoing], *, mandatory: bool
    ) -> None: ...

    async def close(self) -> None: ...


class Spool(Protocol):
    """One rule's durable messages, numbered from 0 without gaps."""

    @property
    def totals(self) -> SpoolTotals: ...

    @property
    def size(self) -> int:
        """Bytes on disk."""

    def size_from(self, number: int) -> int:
        """About how many of those bytes hold the messages from `number` on."""

    def disk_is_full(self) -> bool: ...

    def check_writable(self) -> None:
        """After a failed write, raises `Unavailable` until one of that size succeeds."""

    def begin_subscription(self) -> None:
        """From now on, earlier messages may be redelivered unless they were confirmed."""

    @property
    def awaits_confirmation(self) -> bool:
        """This subscription has brought messages without an id since the last `confirm`."""

    def confirm(self, end: int) -> None:
        """The broker has this subscription's acknowledgements, up to that message number."""

    def append(
        self,
        group: Group,
        now: int,
        filtered: int = 0,
        position: Position | None = None,
        duplicates: int = 0,
    ) -> int:
        """Make a group durable, less the redeliveries that are already here.

        Returns how many redeliveries it has kept although they may be copies.
        """

    def append_again(
        self, group: Group, letter_ids: Sequence[int], now: int, filtered: int = 0
    ) -> None:
        """Make dead letters pending once more, less those that a recent call has taken."""

    def recent_arrivals(self, first: int) -> list[Arrival]:
        """Like `arrivals`, with no sizes. It never blocks, and is empty unless it knows them."""

    def arrivals(self, first: int, *, sized: bool) -> list[Arrival]:
        """When the next messages came, from number `first`."""

    def read(self, first: int, end: int) -> Iterator[Chunk]:
        """The messages in a half-open range. Damaged ones are left out."""

    def identified(self, first: int, end: int) -> Iterator[Identified]: ...

    def arrived_at(self, number: int) -> int | None: ...

    def damage_note(self) -> str:
        """Why a message could not be read, and where its bytes are kept."""

    def release(self, below: int, held: Sequence[tuple[int, int]], *, idle: bool) -> None:
        """Free the messages before `below`, except the ranges that are still held."""

    def close(self) -> None: ...


class SharedState(Protocol):
    """Durable JSON values that all rules share. The calls block."""

    def load(self, key: str) -> tuple[int, Any]:
        """The version and the value; `(0, None)` if there is none."""

    def save(self, key: str, version: int, value: Any) -> bool:
        """Store the successor of `version`. False if someone else did so first."""

    def lock(self, key: str, cancelled: threading.Event) -> AbstractContextManager[None]:
        """Held by one thread of one process at a time. A crash releases it."""

    @property
    def directory(self) -> Path:
        """The state directory, for work that needs scratch files with names."""

    def scratch(self) -> IO[bytes]:
        """A temporary file on the state directory's disk. It is gone once it is closed."""


class Store(SharedState, Protocol):
    node: str
    is_shared: bool
    """Other nodes may use it."""

    def commit(self, change: Change) -> asyncio.Future[None]:
        """Changes become durable in the order of the calls. An outage only delays them."""

    def latest(self) -> tuple[int, int, int]:
        """The newest revision of a rule, command id and event number."""

    def rules_since(self, revision: int) -> tuple[int, list[StoredRule]]:
        """The newest revision, and the rules that were saved after the given one."""

    def revise_rules(
        self, keys: Iterable[str], revise: Callable[[str, StoredRule | None], StoredRule | None]
    ) -> list[StoredRule]:
        """Read and replace rules in one transaction. Returns those that changed."""

    def save_file_faults(self, faults: dict[str, str]) -> None:
        """Replace the record of which rule files are refused, and why."""

    def stored_progress(self, keys: Sequence[str]) -> dict[tuple[str, int], StoredProgress]:
        """By rule and shard, on this node."""

    def roster(self) -> tuple[list[Node], list[Worker]]: ...

    def leave(self, worker: Worker) -> None: ...

    def expire_workers(self) -> list[Worker]:
        """Free the leases of those that have been silent for too long."""

    def free_leases(self, keys: Sequence[str]) -> list[str]: ...

    def claim(self, keys: Sequence[str]) -> dict[str, LeasedState]: ...

    def settle(self, rule: str, shard_id: ShardId, messages: Identified) -> list[int]:
        """The numbers of the messages that another node has a copy of, and has claimed."""

    def settled_until(self, rule: str, but: ShardId) -> int | None: ...

    def forget_identities(self) -> None: ...

    def keys_after(self, scope: KeyScope, after: int) -> tuple[int, bytes]:
        """The id of the last of the next few claims, and their keys."""

    def claim_of(self, scope: KeyScope, claimant: Claimant) -> Claim | None:
        """The stored claim that covers the claimant's first message."""

    def add_claim(
        self, scope: KeyScope, claimant: Claimant, after: int, decide: Callable[[int, bytes], Claim]
    ) -> tuple[int, Claim]:
        """In one transaction, read as `keys_after` does to the end, decide, and store the claim."""

    def forget_claims(self) -> None: ...

    def own_flows(self, now: int) -> dict[str, Flow]:
        """Return what each rule has ever received on this node, and its lag there now."""

    def add_flows(self, since: int, until: int, flows: Mapping[str, Flow]) -> None: ...

    def run(self, run_id: str) -> Run | None: ...

    def history(
        self, rule: str | None, limit: int, *, status: RunStatus | None = None, before: str = ""
    ) -> list[Run]:
        """List runs, newest first, from below the id `before`."""

    def newest_run_id(self) -> str: ...

    def commands(self) -> list[Command]: ...

    def cursor(self, name: str) -> int: ...

    def events_after(self, number: int, limit: int) -> tuple[int, list[Event]]:
        """The next events, `limit` or a few more, and the number to go on from."""

    def event_groups(self, after: int, limit: int) -> dict[int, list[Event]]:
        """The same, by the number that each few share."""

    def forget_runs(
        self, rules: list[str] | None, before: str, at_least: int, at_most: int
    ) -> None:
        """Of each rule's ended runs keep those from the id `before` on, within the two counts."""

    def forget_logs(self, most_bytes: int) -> None:
        """Delete the oldest logs of each rule that has more than this."""

    def forget_events(self, before: int) -> int:
        """Returns how many groups of events were too old and had never been published."""

    def rule(self, key: str) -> StoredRule | None: ...

    def rule_named(self, name: str, *, or_formerly: bool = False) -> StoredRule | None: ...

    def dead_letters(self, query: LetterQuery, limit: int) -> dict[int, DeadLetter]: ...

    def load_all(self, prefix: str) -> dict[str, Any]: ...

    def dead_bytes(self, rule: str) -> int: ...

    def notices(self, rules: Sequence[str]) -> dict[str, dict[NoticeKey, Notice]]: ...

    def save_notices(
        self, cleared: Set[NoticeKey], reported: Mapping[NoticeKey, Notice]
    ) -> dict[NoticeKey, Notice]:
        """Remove the cleared notices, then add the reports. Returns those that begin to show."""
