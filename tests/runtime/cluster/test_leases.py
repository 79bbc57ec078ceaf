"""When a worker asks the store for the outbox's lease."""

from types import SimpleNamespace

from ruleweir.model import Share, Worker
from ruleweir.runtime.cluster.leases import Leases

OWN, HOLDER = (Worker(name, name, Share()) for name in ("own", "holder"))


class Store:
    """Its one lease is free once the holder is no longer listed."""

    def __init__(self):
        self.listed, self.asked = [OWN, HOLDER], 0

    def roster(self):
        return [], self.listed

    def free_leases(self, keys):
        self.asked += 1
        return [] if HOLDER in self.listed else keys

    def claim(self, keys):
        return dict.fromkeys(keys)


async def test_it_asks_when_the_workers_change_and_until_a_silent_holder_is_expired():
    async def in_worker(call, *arguments):
        return call(*arguments)

    store = Store()
    services = SimpleNamespace(store=store, worker=OWN, in_worker=in_worker)
    leases = Leases(services, SimpleNamespace(is_draining=False), {})

    async def after_five_polls(*seen):
        store.asked = 0
        for _ in range(5):
            leases.see(list(seen))
            assert await leases.settle() == {}
        return store.asked, leases.has_outbox.is_set()

    assert await after_five_polls(OWN, HOLDER) == (1, False)
    assert await after_five_polls(OWN) == (5, False)
    store.listed = [OWN]
    assert await after_five_polls(OWN) == (1, True)
    assert await after_five_polls(OWN, HOLDER) == (0, True)
