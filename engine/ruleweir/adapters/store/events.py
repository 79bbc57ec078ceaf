"""Queries about events."""

import msgspec

from ruleweir.adapters.store.changes import add_events
from ruleweir.adapters.store.database import Queries
from ruleweir.model import Event

_decode = msgspec.json.Decoder(list[Event]).decode
_FORGOTTEN_AT_ONCE = 200
_ROWS_AT_ONCE = 50
_AFTER = f"SELECT number, record FROM events WHERE number > ? ORDER BY number LIMIT {_ROWS_AT_ONCE}"
_IS_SPENT = "(number <= ? AND report IS NULL OR at < ?)"


class EventQueries(Queries):
    def report(self, event: Event) -> bool:
        """Store an outside program's report. Return False if it is a repeat."""
        with self.database.writing() as connection:
            return add_events(connection, [event])

    def cursor(self, name: str) -> int:
        return int(self._value("SELECT number FROM cursors WHERE name = ?", name))

    def events_after(self, number: int, limit: int) -> tuple[int, list[Event]]:
        groups = self.event_groups(number, limit)
        return max(groups, default=number), [event for some in groups.values() for event in some]

    def event_groups(self, after: int, limit: int) -> dict[int, list[Event]]:
        groups, count = {}, 0
        with self.database.reading() as connection:
            while count < limit:
                rows = connection.rows(_AFTER, after)
                for after, record in rows:
                    if count < limit:
                        groups[after] = _decode(record)
                        count += len(groups[after])
                if len(rows) < _ROWS_AT_ONCE:
                    break
        return groups

    def forget_events(self, before: int) -> int:
        """Delete delivered events. Reports stay until `before`, so that repeats are recognised."""
        published = self.cursor("published")
        heard = self._value("SELECT min(heard) FROM agendas")
        delivered = published if heard is None else min(published, heard)
        query = (
            f"SELECT number FROM events WHERE {_IS_SPENT} AND number > ? ORDER BY number LIMIT ?"
        )
        forget = f"DELETE FROM events WHERE {_IS_SPENT} AND number BETWEEN ? AND ?"
        last = unpublished = 0
        while True:
            numbers = self._column(query, delivered, before, last, _FORGOTTEN_AT_ONCE)
            if not numbers:
                return unpublished
            with self.database.writing() as connection:
                connection.run(forget, delivered, before, numbers[0], numbers[-1])
            last, unpublished = numbers[-1], unpublished + sum(one > published for one in numbers)
