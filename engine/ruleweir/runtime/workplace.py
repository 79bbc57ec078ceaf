"""What the runs of one rule share."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from ruleweir.action import Partition
from ruleweir.core.hops import SpooledHops
from ruleweir.language.secrets import mask, seal
from ruleweir.model import Event, Run, ShardId
from ruleweir.model.ports import Spool
from ruleweir.rules.rule import Rule
from ruleweir.runtime.current_rule import CurrentRule
from ruleweir.runtime.health import Health
from ruleweir.runtime.ingest.replay import Replays
from ruleweir.runtime.runs.instances import Instances
from ruleweir.runtime.runs.state_lock import StateLock
from ruleweir.runtime.services import Services

_GAUGE_LAG_MS = 2000


@dataclass
class Workplace:
    services: Services
    current: CurrentRule
    health: Health
    instances: Instances
    state_lock: StateLock
    replays: Replays
    spool: Spool | None = None
    give_back: Callable[[Run], bool] = lambda run: False
    """Returns a run's messages to the open window, if no later batch has been fixed."""
    is_behind: Callable[[Run], bool] = lambda run: False
    hops: SpooledHops = field(default_factory=SpooledHops)
    troubled: set[str] = field(default_factory=set)
    """The runs whose last attempt failed."""

    @property
    def rule(self) -> Rule:
        return self.current.rule

    @property
    def shard(self) -> int:
        return self.current.shard

    @property
    def shards(self) -> int:
        return self.current.shards

    @property
    def edited(self) -> asyncio.Event:
        return self.current.edited

    @property
    def seat(self) -> ShardId:
        return ShardId(self.services.store.node, self.shard)

    @property
    def is_one_of_many(self) -> bool:
        """Other shards or nodes may have messages of this rule."""
        return self.spool is not None and (self.shards > 1 or self.services.store.is_shared)

    def settled_until(self) -> int | None:
        """Those others have done, or parked, all that they took before then. It blocks."""
        if not self.is_one_of_many:
            return None
        reported = self.services.store.settled_until(self.rule.key, self.seat)
        lately = self.services.clock() - _GAUGE_LAG_MS if self.shards > 1 else None
        return min(filter(None, (reported, lately)), default=None)

    def hops_of(self, run: Run) -> int:
        """How many hops led to a run. One that the clock made is in no loop."""
        if run.tick is not None:
            return 0
        if events := run.given.events:
            return min(int(event.about.get("hops", 0)) for event in events)
        return self.hops.fewest(run.first, run.messages)

    def _about(self, run: Run) -> dict[str, Any]:
        hops = self.hops_of(run)
        return self.rule.about | {"hops": hops} if hops else self.rule.about

    def announce(self, run: Run, *statuses: str) -> list[Event]:
        services, rule, about = self.services, self.rule, self._about(run)
        return [
            Event(
                "status",
                services.new_id(),
                services.clock(),
                rule.name,
                status,
                "rule",
                namespace=rule.namespace,
                application=rule.application,
                version=rule.version,
                run=run.id,
                logical_time=run.logical_time,
                reason=run.reason,
                about=about,
                formerly=rule.former_names,
            )
            for status in statuses
        ]

    def announce_partitions(self, run: Run, partitions: Iterable[Partition]) -> list[Event]:
        services, rule, about = self.services, self.rule, self._about(run)
        return [
            Event(
                "partition",
                services.new_id(),
                services.clock(),
                rule.name,
                dataset=partition.dataset,
                partition=mask(partition.name),
                path=seal(partition.path),
                late=bool(partition.late),
                namespace=rule.namespace,
                run=run.id,
                logical_time=run.logical_time,
                about=about,
                formerly=rule.former_names,
            )
            for partition in partitions
        ]
