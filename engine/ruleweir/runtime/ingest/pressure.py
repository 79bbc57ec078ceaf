"""Whether a rule has room for more messages."""

from collections.abc import Callable

from ruleweir.model.ports import Spool
from ruleweir.runtime.services import Services

DISK_FULL = "the state directory's disk is full, so messages wait in the queue"


class BackPressure:
    """Dead letters and parked batches have a limit of their own, so they never crowd the spool."""

    def __init__(
        self, services: Services, rule: str, spool: Spool, parked: Callable[[], int]
    ) -> None:
        self._services, self._rule = services, rule
        self._spool, self._parked_bytes = spool, parked
        self._dead_bytes, self._changes_seen = 0, -1

    async def refresh(self, *, always: bool = False) -> None:
        """Someone else may have purged dead letters, so a rule that waits for room always looks."""
        services, changes = self._services, self._services.dead_letter_changes[self._rule]
        if always or changes != self._changes_seen:
            self._dead_bytes = await services.in_worker(services.store.dead_bytes, self._rule)
            self._changes_seen = changes

    def excess(self, share: float) -> str | None:
        """What has reached that share of its limit, in plain words."""
        services, parked = self._services, self._parked_bytes()
        if self._spool.disk_is_full():
            return DISK_FULL
        if self._spool.size - parked >= share * services.spool_limit:
            return "the spool is full, so messages wait in the queue"
        if self._dead_bytes + parked >= max(share, 1) * services.dead_limit:
            return (
                "its dead letters and parked batches fill --dead-limit, so messages wait in the "
                "queue. Replay, retry or purge them."
            )
        return None
