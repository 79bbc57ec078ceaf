"""The messages that one shard of a rule has on this node."""

import asyncio
from collections.abc import Callable

from ruleweir.core.hops import SpooledHops
from ruleweir.core.windows import Window, WindowPolicy
from ruleweir.model import Run, ShardId
from ruleweir.model.ports import Spool
from ruleweir.runtime.current_rule import CurrentRule
from ruleweir.runtime.ingest.replay import Replays
from ruleweir.runtime.keys.shard_keys import ShardKeys
from ruleweir.runtime.services import Services

_GAUGE_LAG_MS = 2000
SpoolOpener = Callable[[str, int, int], Spool]
"""Opens a spool, given its rule, its shard, and how many of its messages are in runs."""


class ShardSpool:
    """A shard's spool, and the open window over those of its messages that are in no run yet."""

    def __init__(self, services: Services, current: CurrentRule, batched: int) -> None:
        self.id = ShardId(services.store.node, current.shard)
        self.spool: Spool | None = None
        """None until the rule has an input."""
        self.window = Window(WindowPolicy(), batched)
        self.hops = SpooledHops()
        self.replays = Replays(services)
        self.keys = ShardKeys(services, self.id, lambda: self.window.first, self.settled_until)
        self.changed = asyncio.Event()
        self._services, self._current = services, current

    async def open(self, opener: SpoolOpener, policy: WindowPolicy) -> None:
        key = self._current.rule.key
        self.spool = await self._services.in_worker(opener, key, self.id.shard, self.window.first)
        self.replays.begin(self.spool)
        self.set_policy(policy)

    @property
    def unbatched(self) -> int:
        return self.spool.totals.spooled - self.window.first if self.spool else 0

    @property
    def is_one_of_many(self) -> bool:
        """Other shards or nodes may have messages of this rule."""
        return self.spool is not None and (
            self._current.shards > 1 or self._services.store.is_shared
        )

    def settled_until(self) -> int | None:
        """Those others have done, or parked, all that they took before then. It blocks."""
        if not self.is_one_of_many:
            return None
        reported = self._services.store.settled_until(self._current.rule.key, self.id)
        lately = self._services.clock() - _GAUGE_LAG_MS if self._current.shards > 1 else None
        return min(filter(None, (reported, lately)), default=None)

    def set_policy(self, policy: WindowPolicy) -> None:
        """A new policy applies to all that is not yet in a run."""
        if policy != self.window.policy:
            self.window = Window(policy, self.window.first)

    def take_all(self) -> tuple[int, int]:
        """Close the window for a run that a trigger makes: its first message, and how many."""
        first, messages = self.window.first, self.unbatched
        self.window = Window(self.window.policy, first + messages)
        self.changed.set()
        return first, messages

    def give_back(self, run: Run) -> bool:
        """Return a run's messages to the open window, unless a later batch has been sealed."""
        if is_latest := run.first + run.messages == self.window.first:
            self.window = Window(self.window.policy, run.first)
        return is_latest
