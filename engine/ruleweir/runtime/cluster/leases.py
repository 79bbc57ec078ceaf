"""Taking and giving up leases, so that each rule's agenda is with the worker that it suits."""

import asyncio
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from ruleweir import log
from ruleweir.core.placement import favourite, takers
from ruleweir.model import OUTBOX, Change, LeasedState, Worker
from ruleweir.runtime.cluster.heartbeat import Membership
from ruleweir.runtime.live_rule import LiveRule
from ruleweir.runtime.services import Services

_CLAIMED_AT_ONCE = 2000


class Leases:
    def __init__(
        self, services: Services, membership: Membership, live: Mapping[str, list[LiveRule]]
    ) -> None:
        self.has_outbox = asyncio.Event()
        """Whoever takes that lease keeps it for life."""
        self._services = services
        self._membership = membership
        self._live = live
        self._workers: list[Worker] = []
        self._unsettled: set[str] = set()
        self._is_outbox_settled = False

    def reconsider(self, keys: Iterable[str]) -> None:
        self._unsettled.update(keys)

    def others_can_take(self, key: str) -> bool:
        return bool(takers(key, self._membership.others))

    def see(self, workers: list[Worker]) -> bool:
        """Returns whether they have changed in a way that moves leases."""
        workers = sorted(
            (replace(one, seen_at=0, status=replace(one.status, unready=())) for one in workers),
            key=lambda one: one.id,
        )
        if changed := workers != self._workers:
            self._workers = workers
            self.reconsider(self._live)
            self._is_outbox_settled = False
        return changed

    async def settle(self) -> dict[str, LeasedState]:
        """Returns the leases that it took, to be passed to their rules."""
        services, change, wanted = self._services, Change(), []
        is_draining = self._membership.is_draining
        for key in list(self._unsettled):
            live = next((one for one in self._live.get(key, ()) if one.shard == 0), None)
            chosen = favourite(key, self._workers)
            # With no other to take it, a rule whose new text cannot be loaded runs as it was.
            suits = chosen.id == services.worker.id if chosen else not is_draining
            if live is None or suits == live.has_lease:
                self._unsettled.discard(key)
            elif suits:
                wanted.append(key)
            elif live.release_lease(change):
                change.released.append(key)
        if change:
            await services.commit(change)
            log.info("leases.released", rules=len(change.released))
        if not (self._is_outbox_settled or self.has_outbox.is_set() or is_draining):
            await self._settle_outbox()
        free = wanted and await services.in_worker(services.store.free_leases, wanted)
        if not free:
            return {}
        taken = await services.in_worker(services.store.claim, free[:_CLAIMED_AT_ONCE])
        if taken and services.store.is_shared:
            log.info("leases.taken", rules=len(taken))
        return taken

    async def _settle_outbox(self) -> None:
        """If a worker that we see holds it, we will also see that worker go."""
        services, store = self._services, self._services.store
        # A worker that has fallen silent is out of our sight some time before its leases end.
        _, listed = await services.in_worker(store.roster)
        free = await services.in_worker(store.free_leases, [OUTBOX])
        taken = await services.in_worker(store.claim, free) if free else {}
        if taken:
            self.has_outbox.set()
        self._is_outbox_settled = {one.id for one in listed} <= {one.id for one in self._workers}
