"""Recording each rule's rate and lag, for the console's charts of the last day."""

import asyncio
import time
from contextlib import suppress

from ruleweir.errors import RuleweirError
from ruleweir.model.ports import Clock, Store
from ruleweir.model.rates import ALL_RULES, STEP_MS, Flow
from ruleweir.runtime.services import Services

_SHORTEST_SECONDS, _LONGEST_SECONDS = 5, 60
# The next sample waits this many times the CPU time of the last, so many rules cost no more.
_REST = 1000


class RateRecorder:
    """Stores how the counts that this node reports have grown. It adds no work for a message."""

    def __init__(self, store: Store, clock: Clock) -> None:
        self._store = store
        self._clock = clock
        self._since = clock()
        self._before = store.own_flows(self._since)

    def sample(self) -> None:
        """Store the flow since the last sample. This blocks."""
        now = self._clock()
        after = self._store.own_flows(now)
        flows = {
            rule: Flow(received, flow.lag_ms)
            for rule, flow in after.items()
            if (received := flow.received - self._before.get(rule, Flow()).received) or flow.lag_ms
        }
        elapsed = now - self._since
        if not flows and 0 <= elapsed < _LONGEST_SECONDS * 1000:
            return
        # After a sleep, an outage or a change of the clock, nobody knows when the messages came.
        if 0 < elapsed <= STEP_MS:
            flows[ALL_RULES] = Flow(
                sum(flow.received for flow in flows.values()),
                max((flow.lag_ms for flow in flows.values()), default=0),
            )
            self._store.add_flows(self._since, now, flows)
        self._since, self._before = now, after


async def record_rates(services: Services, recorder: RateRecorder) -> None:
    def timed_sample() -> float:
        began = time.thread_time()
        with suppress(RuleweirError):  # The heartbeat reports it, and the next sample catches up.
            recorder.sample()
        return time.thread_time() - began

    cost = 0.0
    while True:
        await asyncio.sleep(min(max(_REST * cost, _SHORTEST_SECONDS), _LONGEST_SECONDS))
        cost = await services.in_worker(timed_sample)
