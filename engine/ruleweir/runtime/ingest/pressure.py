"""Whether a rule has room for more messages."""

from ruleweir.errors import Unavailable
from ruleweir.model.ports import Spool
from ruleweir.runtime.batching.batcher import Batcher
from ruleweir.runtime.workplace import Workplace

DISK_FULL = "the state directory's disk is full, so messages wait in the queue"


class Pressure:
    """Dead letters and parked batches have a limit of their own, so they never crowd the spool."""

    def __init__(self, place: Workplace, spool: Spool, batcher: Batcher) -> None:
        self._place = place
        self._spool = spool
        self._batcher = batcher
        self._dead_bytes = 0

    async def refresh(self, *, always: bool = False) -> None:
        """Someone else may have purged dead letters, so a rule that waits for room always looks."""
        place = self._place
        if always or not place.knows_dead_bytes:
            place.knows_dead_bytes = True
            try:
                self._dead_bytes = await place.services.in_worker(
                    place.services.store.dead_bytes, place.rule.key
                )
            except Unavailable:
                place.knows_dead_bytes = False
                raise

    def excess(self, share: float) -> str | None:
        """What has reached that share of its limit, in plain words."""
        services, parked = self._place.services, self._batcher.parked_bytes()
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
