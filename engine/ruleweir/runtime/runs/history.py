"""Forgets old history, a little at a time. Dead letters and open runs are never forgotten."""

import asyncio
from dataclasses import dataclass

from ruleweir import log
from ruleweir.core.clock_steps import LeapGuard
from ruleweir.errors import Unavailable
from ruleweir.model import first_id_at
from ruleweir.runtime.services import Services

_EVERY_SECONDS = 60
_FULL_PASS_MS = 6 * 3_600_000
_BUSY_RUNS = 1000
_ALWAYS_KEPT = 10
_LOG_BYTES_OF_A_RULE = 256 * 2**20
EVENTS_KEPT_MS = 7 * 86_400_000
"""How long a report's id is remembered, and how long an event waits for the broker."""


@dataclass(frozen=True)
class Retention:
    age: int = 30 * 86_400_000
    runs: int = 100_000


async def forget_old_history(services: Services, retention: Retention) -> None:
    last_full_pass, guard = 0, LeapGuard(services.clock())
    while True:
        await asyncio.sleep(_EVERY_SECONDS)
        if not guard.trusts(now := services.clock()):
            continue
        full = abs(now - last_full_pass) >= _FULL_PASS_MS
        last_full_pass = now if full else last_full_pass
        busy = services.take_busy_rules(min(_BUSY_RUNS, retention.runs))
        try:
            await services.in_worker(forget, services, retention, None if full else busy)
        except Unavailable as outage:
            log.warning("store.unavailable", reason=outage)


def forget(services: Services, retention: Retention, rules: list[str] | None) -> None:
    store, now = services.store, services.clock()
    store.forget_runs(rules, first_id_at(now - retention.age), _ALWAYS_KEPT, retention.runs)
    store.forget_logs(_LOG_BYTES_OF_A_RULE)
    store.forget_claims()
    if store.is_shared:
        store.forget_identities()
    if lost := store.forget_events(now - EVENTS_KEPT_MS):
        log.warning("events.expired", groups=lost, reason="the broker did not take them in a week")
