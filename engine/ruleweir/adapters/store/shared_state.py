"""Small JSON values under keys, such as schemas and tokens."""

from typing import Any

import msgspec

from ruleweir.adapters.store.changes import INDEXED_LETTERS, indexed, put_state
from ruleweir.adapters.store.database import Queries

_ONE = "SELECT version, value FROM shared_state WHERE key = ?"


class SharedStateQueries(Queries):
    def load(self, key: str) -> tuple[int, Any]:
        with self.database.reading(once=True) as connection:
            rows = connection.rows(_ONE, indexed(key))
        return (rows[0][0], msgspec.json.decode(rows[0][1])) if rows else (0, None)

    def load_all(self, prefix: str) -> dict[str, Any]:
        """Return the values whose keys have this prefix, by the rest of each key."""
        start = prefix[:INDEXED_LETTERS].partition("\0")[0]
        query = "SELECT name, value FROM shared_state WHERE key BETWEEN ? AND ?"
        found = self._rows(query, start, f"{start}\U0010ffff")
        rows = [tuple(map(msgspec.json.decode, row)) for row in found]
        return {key[len(prefix) :]: value for key, value in rows if key.startswith(prefix)}

    def save(self, key: str, version: int, value: Any) -> bool:
        with self.database.writing() as connection:
            if (connection.value(_ONE, indexed(key)) or 0) != version:
                return False
            put_state(connection, {key: value})
        return True

    def remove(self, key: str) -> bool:
        with self.database.writing() as connection:
            return bool(connection.run("DELETE FROM shared_state WHERE key = ?", indexed(key)))
