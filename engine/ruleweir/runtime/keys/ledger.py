"""A process's copy of the keys of one `dedupe` or `throttle`, kept in step with the store."""

import threading
from collections.abc import Callable
from weakref import WeakValueDictionary

from ruleweir.core.key_index import MOST_KEYS, KeyIndex, Keys
from ruleweir.model.claims import Claim, Claimant, KeyScope
from ruleweir.runtime.services import Services

_FORGOTTEN = (
    f'keys were forgotten before their time, because a "dedupe" or "throttle" holds at most '
    f"{MOST_KEYS:,}. Their repeats are let through. Shorten the period."
)
_SHARED: "WeakValueDictionary[tuple[str, KeyScope], Ledger]" = WeakValueDictionary()


class Ledger:
    """The store's log of claims decides who was first with a key. This indexes it. Calls block."""

    def __init__(self, services: Services, scope: KeyScope) -> None:
        self.index = KeyIndex()
        self.era = 0
        """It rises whenever keys come from another author than the last ones did."""
        self.lock = threading.Lock()
        """Held from asking for an earlier claim until the new one is made."""
        self._services, self._scope = services, scope
        self._author: object = None
        self._last_id = 0
        self._is_loaded = False

    @classmethod
    def of(cls, services: Services, scope: KeyScope) -> "Ledger":
        """Return the ledger that this process's shards share, for as long as any of them has it."""
        return _SHARED.setdefault((services.worker.id, scope), cls(services, scope))

    def load(self) -> None:
        """Read the log for the first time, outside the transaction that others would wait for."""
        if self._is_loaded:
            return
        with self.lock:
            read = self._services.store.keys_after
            while (page := read(self._scope, self._last_id))[0] > self._last_id:
                self._take(page[1], None)
                self._last_id = page[0]
            self._is_loaded = True

    def earlier_claim(self, claimant: Claimant) -> Claim | None:
        return self._services.store.claim_of(self._scope, claimant)

    def claim(
        self, claimant: Claimant, decide: Callable[[], Claim], author: object = None
    ) -> Claim:
        """Store what `decide` makes of the index, which then has every earlier claim's keys."""

        def caught_up(last_id: int, keys: bytes) -> Claim:
            self._take(keys, None)
            self._last_id = last_id
            return decide()

        id_, claim = self._services.store.add_claim(self._scope, claimant, self._last_id, caught_up)
        self._take(claim.keys, author)
        self._last_id = id_
        return claim

    def has_only_keys_of(self, author: object, *, since: int) -> bool:
        """Whether all the keys that came since that era were this author's."""
        return self.era == since and self._author is author

    def _take(self, keys: bytes, author: object) -> None:
        if not keys:
            return
        before = self.index.forgotten_early
        self.index.add(Keys.decoded(keys))
        if author is not self._author:
            self.era, self._author = self.era + 1, author
        if count := self.index.forgotten_early - before:
            self._services.notices.report(
                self._scope.rule, "too-many-keys", _FORGOTTEN, count=count
            )
