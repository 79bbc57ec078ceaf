"""The version of a rule that one of its shards is carrying out."""

import asyncio

from ruleweir.core.policies import Policy
from ruleweir.rules.rule import Rule


class CurrentRule:
    """A rule as it is now. The parts of a live rule read it here, and so follow its edits."""

    def __init__(self, rule: Rule, shard: int) -> None:
        self.rule = rule
        self.shard = shard
        self.shards = 1
        """How many shards the rule has on each node."""
        self.edited = asyncio.Event()
        """Set when this version is replaced. Each version has an event of its own."""

    @property
    def outage_timeout(self) -> int:
        """How long a run without messages, or a `failover` action, waits for an outage to end."""
        return self.rule.plan.policy.timeout if self.rule.plan else Policy.timeout

    def replace(self, rule: Rule) -> None:
        self.edited.set()
        self.rule, self.edited = rule, asyncio.Event()
