"""Queries about what runs have printed."""

import msgspec

from ruleweir.adapters.store.database import Queries
from ruleweir.model import Attempt, LogChunk

_attempt = msgspec.json.Decoder(Attempt).decode
_OVERGROWN = "SELECT rule FROM run_logs GROUP BY rule HAVING sum(size) > ?"
_SURPLUS = """
    SELECT id FROM (
        SELECT id, sum(size) OVER (ORDER BY id DESC) AS since FROM run_logs WHERE rule = ?
    ) AS sums
    WHERE since > ? ORDER BY id
"""
_FORGOTTEN_AT_ONCE = 256


class LogQueries(Queries):
    def logs(self, run_id: str, after: int, limit: int) -> dict[int, LogChunk]:
        """The next pieces of a run's log, by their numbers, which only grow."""
        query = "SELECT id, rule, attempt, text FROM run_logs WHERE run = ? AND id > ?"
        with self.database.reading() as connection:
            rows = connection.rows(f"{query} ORDER BY id LIMIT ?", run_id, after, limit)
        return {id_: LogChunk(run_id, rule, _attempt(one), text) for id_, rule, one, text in rows}

    def forget_logs(self, most_bytes: int) -> None:
        with self.database.reading() as connection:
            rules = connection.column(_OVERGROWN, most_bytes)
            ids = [id_ for rule in rules for id_ in connection.column(_SURPLUS, rule, most_bytes)]
        for start in range(0, len(ids), _FORGOTTEN_AT_ONCE):
            with self.database.writing() as connection:
                some = ids[start : start + _FORGOTTEN_AT_ONCE]
                connection.run("DELETE FROM run_logs WHERE id IN ?", some)
