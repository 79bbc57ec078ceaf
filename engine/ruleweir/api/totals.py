"""The message counts of all rules that have an input, added up."""

import threading
import time

from msgspec import Struct
from msgspec.structs import replace

from ruleweir.api.backlog import Backlog
from ruleweir.model import to_iso
from ruleweir.service import Service

_RULES_AT_ONCE = 500
# A sum is kept for this many times the CPU time that it took, however many callers there are.
_KEPT_FOR = 20


class Totals(Struct, frozen=True):
    time: str
    """The store's time when the counts were read."""
    rules: int
    """How many rules have an input."""
    received: int
    pending: int
    parked: int
    dead_letters: int
    queued: int | None = None
    """Waiting at the broker. None until a queue has been counted."""
    uncounted: int = 0
    """The rules that `queued` does not cover yet."""
    has_dead_letters: bool = False
    """Whether any are stored now. `dead_letters` also counts those that were purged."""


class TotalsCache:
    """Adds up the rules' message counts, and reuses the sum so that callers cost little CPU."""

    def __init__(self, service: Service, backlog: Backlog) -> None:
        self._service = service
        self._backlog = backlog
        self._revision = 0
        self._versions: dict[str, int] = {}
        """The version of each rule that has an input."""
        self._kept: Totals | None = None
        self._kept_until = 0.0
        self._lock = threading.Lock()

    def totals(self) -> Totals:
        with self._lock:
            self._follow_rules()
            if self._kept is None or time.monotonic() >= self._kept_until:
                began = time.thread_time()
                self._kept = self._add_up()
                self._kept_until = time.monotonic() + _KEPT_FOR * (time.thread_time() - began)
            queued, uncounted = self._backlog.of_all(dict(self._versions))
            return replace(self._kept, queued=queued, uncounted=uncounted)

    def _follow_rules(self) -> None:
        self._revision, changed = self._service.store.rules_since(self._revision)
        for rule in changed:
            if rule.has_spool and rule.status != "Deleted":
                self._versions[rule.key] = rule.version
            else:
                self._versions.pop(rule.key, None)

    def _add_up(self) -> Totals:
        service, keys = self._service, list(self._versions)
        now, parts = service.clock(), range(0, len(keys), _RULES_AT_ONCE)
        snapshots = [service.store.snapshots(*keys[at : at + _RULES_AT_ONCE]) for at in parts]
        statuses = [one for some in snapshots for one in service.statuses_of(some)]
        return Totals(
            time=to_iso(now),
            rules=len(statuses),
            received=sum(one.received for one in statuses),
            pending=sum(one.pending for one in statuses),
            parked=sum(one.parked for one in statuses),
            dead_letters=sum(one.dead_letters for one in statuses),
            has_dead_letters=any(one.counters.dead_bytes for some in snapshots for one in some),
        )
