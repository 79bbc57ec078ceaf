"""Recognising a message of which another node has a copy.

A row holds the identities of a few thousand messages. Almost no message is a redelivery, so
usually only the other nodes' redeliveries, which are as few, need to be looked at.
"""

from array import array

from ruleweir.adapters.store.database import Queries
from ruleweir.adapters.store.nodes import settled_until
from ruleweir.model import REMEMBERED, Identified, ShardId

_MARGIN_MS = 60_000
_OF_OTHERS = "FROM identities WHERE rule = ? AND shard = ? AND node <> ?"
_REDELIVERED = f"SELECT redelivered {_OF_OTHERS} AND redelivered IS NOT NULL"
# A few rows at a time: a lost node makes the others keep all of theirs.
_KEPT = f"""
    SELECT node, first, kept {_OF_OTHERS} AND (node, first) > (?, ?) ORDER BY node, first LIMIT 200
"""
_CLAIM = """
    INSERT INTO identities (rule, shard, node, first, at, kept, redelivered)
    VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (rule, shard, node, first)
    DO UPDATE SET at = excluded.at, kept = excluded.kept, redelivered = excluded.redelivered
"""
_FORGET = """
    DELETE FROM identities WHERE rule = ? AND (shard, node, first) IN (
        SELECT shard, node, first FROM (
            SELECT shard, node, first, sum(length(kept)) OVER (
                PARTITION BY shard, node ORDER BY first DESC
                ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
            ) AS newer
            FROM identities WHERE rule = ? AND at < ?
        ) AS ranked WHERE newer >= ?
    )
"""


class IdentityQueries(Queries):
    def settle(self, rule: str, shard_id: ShardId, messages: Identified) -> list[int]:
        """Claim messages for a node, and return the numbers of those that another has claimed.

        A match counts if either copy was redelivered. Asking again gives the same answer.
        """
        numbers, identities, redelivered = messages
        suspects = {identities[at] for at in redelivered} - {0}
        place = (rule, shard_id.shard, shard_id.node)
        mine, taken = set(identities) - {0}, set[int]()
        if not mine:
            return []
        with self.database.writing() as connection:
            for packed in connection.column(_REDELIVERED, *place):
                taken |= mine.intersection(array("Q", packed))
            after = ("", -1)
            while suspects and (page := connection.rows(_KEPT, *place, *after)):
                for _, _, packed in page:
                    taken |= suspects.intersection(array("Q", packed))
                after = page[-1][:2]
            kept, again = (array("Q", some - taken).tobytes() for some in (mine, suspects))
            connection.run(_CLAIM, *place, numbers[0], self.database.clock(), kept, again or None)
        return [n for n, one in zip(numbers, identities, strict=True) if one in taken]

    def forget_identities(self) -> None:
        """Delete the identities that are too old to match any message that is still pending."""
        rules = self._column("SELECT DISTINCT rule FROM identities")
        for rule in rules:
            with self.database.writing() as connection:
                before = (settled_until(connection, rule) or self.database.clock()) - _MARGIN_MS
                connection.run(_FORGET, rule, rule, before, 8 * REMEMBERED)
