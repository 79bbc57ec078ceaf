"""Rates and lag over the last 24 hours."""

from ruleweir.model import to_iso
from ruleweir.model.rates import ALL_RULES, STEP_MS
from ruleweir.replies import RatePoint, Rates
from ruleweir.service.base import ServiceBase


class RateService(ServiceBase):
    def rates(self, name: str = "") -> Rates:
        """Return a rule's rate and lag for each five minutes or, with no name, those of all."""
        key, points = self._find(name).rule.key if name else ALL_RULES, []
        for start, (since, until, flow) in self.store.rate_steps(key, self.clock()).items():
            # A replayed dead letter leaves one count a moment before it enters another.
            received = max(flow.received, 0)
            rate = received * 1000 / (until - since)
            points.append(RatePoint(to_iso(start), received, rate, flow.lag_ms / 1000))
        return Rates(STEP_MS // 1000, points)
