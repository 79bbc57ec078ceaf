"""A rule's `dedupe`, for one shard.

A key is durable from the moment that its message is in the spool, since it can be read from there.
So the intake may drop any message whose keys are all spooled or claimed. Before a run's first
action, its keys are claimed in the store, which finds the rest: the records that another shard or
node had first, and those that share their message with new ones.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_hexdigest

from ruleweir.core.key_index import KeyIndex, Keys, repeated
from ruleweir.errors import Unavailable
from ruleweir.model import Chunk, Group, Position, Refusal, Run, ShardId, note_of
from ruleweir.model.claims import Claim, Claimant, Drops, KeyScope
from ruleweir.model.ports import Spool
from ruleweir.rules.rule import Rule
from ruleweir.runtime.keys.ledger import Ledger
from ruleweir.runtime.keys.record_keys import RecordKeys
from ruleweir.runtime.services import Services

_CLAIMED_AT_ONCE = 50_000
_MOST_AHEAD = 1_000_000
"""Of how many spooled messages the keys are kept at hand. The rest are read again."""
_KEYLESS = (
    'No record of a batch had the key that "dedupe" names, so none of them could be dropped. '
    "Check the spelling of the key."
)


class Screened(NamedTuple):
    """A group of deliveries, less the messages that hold nothing new."""

    group: Group
    duplicates: int
    unreadable: dict[int, str]
    """By position in the group as it was delivered."""
    keys: Keys
    """The new keys."""
    era: int | None
    """The ledger's era at the search. None unless each message has one record, with a key."""


class _Ahead(NamedTuple):
    """The keys of spooled messages, one each, which were all new in that era of the ledger."""

    first: int
    keys: Keys
    era: int


class Deduplicator:
    """The intake calls `screen` and then `append`. Each run calls `settle`."""

    def __init__(
        self,
        services: Services,
        rule: Rule,
        spool: Spool,
        shard_id: ShardId,
        unbatched_from: int,
        others_settled_until: Callable[[], int | None],
    ) -> None:
        assert rule.dedupe
        self.rule = rule
        self._services, self._spool, self._span = services, spool, rule.dedupe.span
        self._owner = f"{shard_id.node}/{shard_id.shard}"
        self._others_settled_until = others_settled_until
        self._ledger = Ledger.of(services, self.scope_of(rule))
        self._unclaimed = KeyIndex()
        self._unread_from: int | None = unbatched_from
        self._ahead: deque[_Ahead] = deque()
        self._author = object()
        self._turn = asyncio.Lock()

    @staticmethod
    def scope_of(rule: Rule) -> KeyScope:
        """A rule keeps its keys through any edit but one of `key`."""
        assert rule.dedupe
        name = xxh3_64_hexdigest("\n".join(part.text for part in rule.dedupe.key).encode())
        return KeyScope(rule.key, f"dedupe:{name}")

    def screen(self, group: Group, now: int) -> Screened:
        """It blocks."""
        if self._unread_from is not None:
            self._recall(self._unread_from)
        size, era = len(group.bodies), self._ledger.era
        chunk = Chunk(list(range(size)), group.bodies, group.envelopes, [now] * size)
        found = RecordKeys.read(self.rule, chunk)
        # In this order, since a key leaves the first only once it is in the second.
        repeats = repeated(found.keys, self._span, (self._unclaimed, self._ledger.index))
        duplicates = found.drops(repeats).messages
        if gone := {*duplicates, *found.unreadable}:
            group = group.only([at for at in range(size) if at not in gone])
        keys = found.keys.only(~repeats) if repeats.any() else found.keys
        is_simple = not found.several and keys.size == len(group.bodies)
        return Screened(group, len(duplicates), found.unreadable, keys, era if is_simple else None)

    def append(self, screened: Screened, now: int, filtered: int, position: Position | None) -> int:
        """As `Spool.append`. Only once the messages are durable do their keys count as seen."""
        spool, (group, duplicates, *_) = self._spool, screened
        before = spool.totals
        unsure = spool.append(group, now, filtered, position, duplicates)
        after = spool.totals
        # The numbers are not known if the spool dropped a redelivery, or took a replay meanwhile.
        grown = (after.spooled - before.spooled, after.duplicates - before.duplicates)
        if grown == (len(group.bodies), duplicates):
            self._remember(screened, before.spooled)
        return unsure

    def _remember(self, screened: Screened, first: int) -> None:
        self._unclaimed.add(screened.keys)
        if screened.era is not None and screened.keys.size:
            with suppress(IndexError):
                if first - self._ahead[0].first > _MOST_AHEAD:
                    return
            self._ahead.append(_Ahead(first, screened.keys, screened.era))

    async def settle(self, run: Run) -> Drops:
        """Claim a run's keys, and return what it must drop. Asking again gives the same answer."""
        async with self._turn:  # Runs come here in order, so the first of two copies is kept.
            return await self._services.in_worker(self._settle, run)

    def _recall(self, first: int) -> None:
        """Find the keys from before this start. Without the store, `settle` finds the repeats."""
        with suppress(Unavailable):
            self._ledger.load()
        for chunk in self._spool.read(first, self._spool.totals.spooled):
            keys = RecordKeys.read(self.rule, chunk).keys
            indexes = (self._unclaimed, self._ledger.index)
            self._unclaimed.add(keys.only(~repeated(keys, self._span, indexes)))
        self._unread_from = None

    def _settle(self, run: Run) -> Drops:
        self._ledger.load()
        drops, at, end = Drops(), run.first, run.first + run.messages
        while at < end:
            claimant = Claimant(self._owner, run.id, at)
            with self._ledger.lock:
                claim = self._ledger.earlier_claim(claimant) or self._claim(claimant, run)
            # A claim may have been made for a run that was replaced, and had other bounds.
            drops.messages.extend(n for n in claim.drops.messages if at <= n < end)
            drops.records.update((n, p) for n, p in claim.drops.records.items() if at <= n < end)
            at = claim.end
        return drops

    def _claim(self, claimant: Claimant, run: Run) -> Claim:
        ledger, end = self._ledger, min(claimant.first + _CLAIMED_AT_ONCE, run.first + run.messages)
        replayed: dict[int, tuple[int, ...]] = {}
        found, era = self._at_hand(claimant.first, end) or self._read(claimant.first, end, replayed)
        if run.dead:  # They are copies of another node's messages, whose keys that node claims.
            edges = np.array(run.dead).ravel()
            found = found.only(edges.searchsorted(found.numbers, "right") % 2 == 0)
        if found.keys.size:
            self._services.notices.clear(run.rule, "no-dedupe-key")
        elif found.with_keyless:
            self._services.notices.report(run.rule, "no-dedupe-key", _KEYLESS)
        times = found.keys.times if found.keys.size else np.zeros(1, np.int64)
        oldest, newest = int(times.min()), int(times.max())
        ledger.index.horizon = min(oldest, self._others_settled_until() or oldest) - self._span

        def decide() -> Claim:
            keys, drops = found.keys, Drops()
            if era is None or not ledger.has_only_keys_of(self._author, since=era):
                repeats = repeated(keys, self._span, [ledger.index])
                keys, drops = keys.only(~repeats), found.drops(repeats)
            drops.records.update(replayed)
            return Claim(keys.encoded(), newest + self._span, end, drops)

        claim = ledger.claim(claimant, decide, None if era is None else self._author)
        self._unclaimed.horizon = newest
        return claim

    def _at_hand(self, first: int, end: int) -> tuple[RecordKeys, int] | None:
        """The keys that the intake has read, if it has them all, and the era of the oldest."""
        ahead, parts, at = self._ahead, [], first
        while ahead and ahead[0].first + ahead[0].keys.size <= first:
            ahead.popleft()
        era = ahead[0].era if ahead else 0
        while at < end and ahead and ahead[0].first <= at:
            part = ahead[0]
            parts.append(part.keys.only(slice(at - part.first, end - part.first)))
            if (at := part.first + part.keys.size) <= end:
                ahead.popleft()
        if at < end:
            return None
        return RecordKeys(Keys.joined(parts), np.arange(first, end), {}, set(), {}), era

    def _read(
        self, first: int, end: int, replayed: dict[int, tuple[int, ...]]
    ) -> tuple[RecordKeys, None]:
        """A dead letter that an action refused has claimed its keys, and keeps that answer."""
        parts = []
        for chunk in self._spool.read(first, end):
            if any(notes := list(map(note_of, chunk.envelopes))):
                for number, refusal in zip(chunk.numbers, map(Refusal.decoded, notes), strict=True):
                    if refusal and refusal.dropped:
                        replayed[number] = refusal.dropped
                chunk = chunk.only([at for at, note in enumerate(notes) if not note])
            parts.append(RecordKeys.read(self.rule, chunk))
        return RecordKeys.joined(parts), None
