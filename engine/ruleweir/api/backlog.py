"""How many messages wait at the broker. It is asked only about rules that someone looks at."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from ruleweir.errors import NeedsAttention, RuleweirError
from ruleweir.replies import RuleSummary
from ruleweir.rules.stored import rule_of
from ruleweir.runtime.services import Services

_EVERY_SECONDS = 2
_IDLE_ROUNDS = 5
_PATIENCE_SECONDS = 3
_MOST_RULES = 100


class Backlog:
    """The queue lengths that `run` polls in the background, while someone keeps asking for them."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._wanted: dict[str, int] = {}
        """The rules that someone has asked about since the last poll, with their versions."""
        self._all: dict[str, int] = {}
        """Every rule and its version, while someone looks at their sum."""
        self._round: list[tuple[str, int]] = []
        """Those of `_all` that have not been counted in this round."""
        self._queues: dict[str, tuple[int, list[str]]] = {}
        self._counts: dict[str, int] = {}

    def added_to(self, summary: RuleSummary) -> RuleSummary:
        if summary.window is None:
            return summary
        if len(self._wanted) < _MOST_RULES:
            self._wanted[summary.key] = summary.version
        return replace(summary, queued=self._counts.get(summary.key))

    def of_all(self, versions: dict[str, int]) -> tuple[int | None, int]:
        """Return the sum of these rules' backlogs, and how many of them are not yet counted."""
        self._all, counts, queues = versions, self._counts, self._queues
        known = [count for count in map(counts.get, versions) if count is not None]
        without_queue = sum(key in queues and not queues[key][1] for key in versions)
        return sum(known) if known else None, len(versions) - len(known) - without_queue

    async def count_now(self, queues: list[str]) -> int | None:
        """Count the messages in these queues. Return None if the broker does not answer soon."""
        if not queues:
            return 0
        with suppress(RuleweirError, TimeoutError):
            async with (
                asyncio.timeout(_PATIENCE_SECONDS),
                self._services.broker.connect("backlog") as session,
            ):
                return sum([await session.count(queue) for queue in queues])
        return None

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_EVERY_SECONDS)
            with suppress(RuleweirError):
                if self._wanted or self._all:
                    await self._count_while_wanted()
            self._counts = {}

    async def _count_while_wanted(self) -> None:
        services, idle = self._services, 0
        async with services.broker.connect("backlog") as session:
            while idle < _IDLE_ROUNDS:
                wanted, self._wanted = self._next_in_turn() | self._wanted, {}
                idle = 0 if wanted else idle + 1
                for key, version in wanted.items():
                    if self._queues.get(key, (0,))[0] != version:
                        self._queues[key] = (
                            version,
                            await services.in_worker(self._queues_of, key),
                        )
                    if queues := self._queues[key][1]:
                        with suppress(NeedsAttention):  # This user may not count them.
                            self._counts[key] = sum([await session.count(one) for one in queues])
                    else:
                        self._counts.pop(key, None)
                await asyncio.sleep(_EVERY_SECONDS)

    def _next_in_turn(self) -> dict[str, int]:
        versions, self._all = self._all, {}
        if not versions:
            return {}
        due = self._round or list(versions.items())
        self._round = due[_MOST_RULES:]
        return dict(due[:_MOST_RULES])

    def _queues_of(self, key: str) -> list[str]:
        """Return a rule's queues. A stream keeps what has been read, so it is left out."""
        stored = self._services.store.rule(key)
        with suppress(RuleweirError):
            if stored and (source := rule_of(stored).input) and source.type != "Stream":
                return [source.topology(key, shard).queue for shard in range(stored.shards)]
        return []
