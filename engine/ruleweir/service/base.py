"""The base class that every part of the service shares."""

import time
from collections.abc import Callable

from ruleweir.adapters.state import StateDirectory
from ruleweir.adapters.store.rules import RuleSnapshot
from ruleweir.adapters.store.store import SqlStore
from ruleweir.errors import NotFound, Refused
from ruleweir.model import StoredRule, Worker, rule_key

LARGEST_PAGE = 1000


class ServiceBase:
    """The store, the state directory and the look-ups that every part of the service uses."""

    def __init__(
        self,
        state: StateDirectory,
        store: SqlStore,
        clock: Callable[[], int] | None = None,
        *,
        reads_spools: bool = False,
        nudge: Callable[[], object] | None = None,
    ) -> None:
        """Without `reads_spools`, message counts may be up to half a second old.

        `nudge` makes an engine in this process look for requests now. Any thread may call it.
        """
        self._nudge = nudge
        self.state = state
        self.store = store
        self.clock = clock or store.database.clock
        self.reads_spools = reads_spools

    def await_request(self, request: int, seconds: float) -> bool:
        """Wait until the engine has carried out a request. After False, it is still queued."""
        deadline = time.monotonic() + seconds
        if self._nudge:
            self._nudge()
        while self.store.has_command(request):
            if time.monotonic() > deadline or not self._living(self.store.roster()[1]):
                return False
            time.sleep(0.02)
        return True

    def rule_and_anchor(self, name: str) -> tuple[StoredRule, int]:
        """Return a rule, and the moment that its periods are counted from."""
        rule, _, _, state, *_ = self._find(name)
        return rule, state.anchor if state.version == rule.version else rule.changed_at

    def _living(self, workers: list[Worker]) -> list[Worker]:
        if not self.store.is_shared:
            return workers if self.state.engine_is_up() else []
        return [worker for worker in workers if worker.is_alive(self.clock())]

    def _find(self, name: str) -> RuleSnapshot:
        for snapshot in self.store.snapshots(named=name):
            return snapshot
        if renamed := self.store.rule_named(name, or_formerly=True):
            raise NotFound(f'"{name}" has been renamed to "{renamed.name}". Use that name.')
        from ruleweir.language.rule_model import shown, suggest

        names = self.store.names_near(rule_key(name))
        fix = suggest(name, names) if names else "No rule has been loaded."
        raise NotFound(f"{shown(name)} is not a rule. {fix[:300]}")

    def _require(self, snapshot: RuleSnapshot, *statuses: str, to: str) -> None:
        rule = snapshot.rule
        if rule.status not in statuses:
            fix = "Resume it first." if rule.paused else f"Only a {statuses[0].lower()} rule can."
            raise Refused(f'"{rule.name}" is {rule.status.lower()}, so it cannot {to}. {fix}')


def page_size(limit: int) -> int:
    if not 1 <= limit <= LARGEST_PAGE:
        raise Refused(
            f"a page holds 1 to {LARGEST_PAGE} items. Give a limit in that range, and use the "
            "cursor to get the next page."
        )
    return limit
