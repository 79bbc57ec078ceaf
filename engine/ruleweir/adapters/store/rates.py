"""Queries about the last day's rates and lag."""

from collections.abc import Mapping

from ruleweir.adapters.store.database import Queries
from ruleweir.adapters.store.nodes import decode_gauge
from ruleweir.adapters.store.tables import HAS_SPOOL
from ruleweir.model.rates import ALL_RULES, KEPT_MS, STEP_MS, Flow, RateStep, steps_of_day

_OWN_SHARDS = f"""
    SELECT rule, batched, unspooled, gauge FROM progress
    WHERE node = ? AND ({HAS_SPOOL} OR unspooled <> 0)
"""


def _keep(column: str, better: str) -> str:
    new, old = f"excluded.{column}", f"rates.{column}"
    return f"{column} = CASE WHEN {new} {better} {old} THEN {new} ELSE {old} END"


_ADD = f"""
    INSERT INTO rates (step, rule, since, until, received, lag_ms) VALUES {{}}
    ON CONFLICT (step, rule) DO UPDATE SET received = rates.received + excluded.received,
        {_keep("since", "<")}, {_keep("until", ">")}, {_keep("lag_ms", ">")}
"""
_STEPS = "SELECT step, since, until, received, lag_ms FROM rates WHERE step IN ? AND rule = ?"


class RateQueries(Queries):
    """Each node adds its own flow to a step's rows. A rule has none for a step in which it idled.

    The key begins with the step, so that a write touches only the table's last few pages.
    """

    def own_flows(self, now: int) -> dict[str, Flow]:
        """Return what each rule has ever received on this node, and its lag there now."""
        with self.database.reading(once=True) as connection:
            rows = connection.rows(_OWN_SHARDS, self.node)
        flows: dict[str, Flow] = {}
        for rule, batched, unspooled, record in rows:
            gauge, others = decode_gauge(record), flows.get(rule, Flow())
            received = max(gauge.spooled, batched) + unspooled + gauge.duplicates + gauge.filtered
            lag = now - (gauge.oldest_at or now)
            flows[rule] = Flow(others.received + received, max(others.lag_ms, lag))
        return flows

    def add_flows(self, since: int, until: int, flows: Mapping[str, Flow]) -> None:
        """Add to the step that holds `until`, and forget the steps that are over a day older."""
        step = until // STEP_MS
        rows = [(step, rule, since, until, *flow) for rule, flow in flows.items()]
        with self.database.writing() as connection:
            connection.run_many(_ADD, rows)
            connection.run("DELETE FROM rates WHERE step < ?", step - KEPT_MS // STEP_MS)

    def rate_steps(self, rule: str, now: int) -> dict[int, RateStep]:
        """Return the last day's steps in which an engine was up, by their start, oldest first."""
        steps = steps_of_day(now)
        with self.database.reading() as connection:
            watched = connection.rows(_STEPS, steps, ALL_RULES)
            flows = {row[0]: Flow(*row[3:]) for row in connection.rows(_STEPS, steps, rule)}
        return {
            step * STEP_MS: RateStep(since, until, flows.get(step, Flow()))
            for step, since, until, *_ in sorted(watched)
        }
