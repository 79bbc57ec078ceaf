"""Queries about dead letters."""

from typing import Any

from ruleweir.adapters.store.changes import drop_dead_letters
from ruleweir.adapters.store.connection import all_of
from ruleweir.adapters.store.database import Queries
from ruleweir.model import DeadLetter, LetterQuery

_PAGE_BYTES = 32 * 2**20
_PURGED_AT_ONCE = 1000


def _matching(query: LetterQuery) -> tuple[str, list[Any]]:
    return all_of(
        {
            "id > ?": query.after,
            "rule = ?": query.rule,
            "run = ?": query.run or None,
            "id IN ?": query.ids or None,
            "id <= ?": query.last or None,
        }
    )


class LetterQueries(Queries):
    def dead_letters(
        self, query: LetterQuery, limit: int, *, body_bytes: int | None = None
    ) -> dict[int, DeadLetter]:
        """Return dead letters by id, oldest first. Large bodies make a page shorter."""
        body, cut = ("body", ()) if body_bytes is None else ("substr(body, 1, ?)", (body_bytes,))
        columns = ", ".join(body if name == "body" else name for name in DeadLetter._fields)
        where, values = _matching(query)
        sizes = f"SELECT id, length({body}) FROM dead_letters WHERE {where} ORDER BY id LIMIT ?"
        with self.database.reading() as connection:
            # The sizes come first, since PostgreSQL's driver holds a whole reply in memory.
            ids, weight = [], 0
            for id_, size in connection.rows(sizes, *cut, *values, limit):
                if weight < _PAGE_BYTES:
                    ids.append(id_)
                    weight += size or 0
            chosen = f"SELECT id, {columns} FROM dead_letters WHERE id IN ? ORDER BY id"
            found = {row[0]: DeadLetter(*row[1:]) for row in connection.rows(chosen, *cut, ids)}
        return {id_: letter._replace(body=letter.body or b"") for id_, letter in found.items()}

    def count_dead_letters(self, query: LetterQuery) -> tuple[int, int]:
        """How many there are, and the last id among them."""
        where, values = _matching(query)
        statement = f"SELECT count(*), max(id) FROM dead_letters WHERE {where}"
        count, last = self._rows(statement, *values)[0]
        return count, last or 0

    def dead_bytes(self, rule: str) -> int:
        return sum(self._column("SELECT dead_bytes FROM progress WHERE rule = ?", rule))

    def purge_dead_letters(self, query: LetterQuery) -> int:
        """Delete as many as fit in one short transaction, and return how many."""
        where, values = _matching(query)
        statement = f"SELECT id FROM dead_letters WHERE {where} LIMIT {_PURGED_AT_ONCE}"
        with self.database.writing() as connection:
            ids = connection.column(statement, *values)
            drop_dead_letters(connection, ids, self.node)
        return len(ids)
