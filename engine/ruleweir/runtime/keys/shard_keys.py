"""The deduplicator and the throttlers of one shard. Only a rule that has any imports NumPy."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from ruleweir.model import ShardId
from ruleweir.model.ports import Spool
from ruleweir.rules.actions import ActionSpec
from ruleweir.rules.rule import Rule
from ruleweir.runtime.services import Services

if TYPE_CHECKING:
    from ruleweir.runtime.keys.dedupe import Deduplicator
    from ruleweir.runtime.keys.throttle import Throttler


class ShardKeys:
    """Makes them when they are first needed, and again after each edit of the rule."""

    def __init__(
        self,
        services: Services,
        shard_id: ShardId,
        unbatched_from: Callable[[], int],
        others_settled_until: Callable[[], int | None],
    ) -> None:
        self._services, self._id = services, shard_id
        self._unbatched_from, self._others_settled_until = unbatched_from, others_settled_until
        self._deduplicator: Deduplicator | None = None
        self._throttlers: list[tuple[ActionSpec, Throttler]] = []

    def deduplicator(self, rule: Rule, spool: Spool) -> "Deduplicator | None":
        if not rule.dedupe:
            self._deduplicator = None
        elif not (self._deduplicator and self._deduplicator.rule is rule):
            from ruleweir.runtime.keys.dedupe import Deduplicator

            first, settled_until = self._unbatched_from(), self._others_settled_until
            self._deduplicator = Deduplicator(
                self._services, rule, spool, self._id, first, settled_until
            )
        return self._deduplicator

    def throttler(self, rule: Rule, spec: ActionSpec) -> "Throttler | None":
        if not spec.throttle:
            return None
        if known := next((made for one, made in self._throttlers if one is spec), None):
            return known
        from ruleweir.runtime.keys.throttle import Throttler

        made = Throttler(self._services, Throttler.scope_of(rule.key, rule.actions, spec), spec)
        current = [pair for pair in self._throttlers if any(pair[0] is s for s in rule.actions)]
        self._throttlers = [*current, (spec, made)]
        return made
