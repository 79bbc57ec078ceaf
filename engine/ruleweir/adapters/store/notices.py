"""Queries about notices."""

from collections.abc import Mapping, Sequence, Set

from msgspec.structs import astuple

from ruleweir.adapters.store.connection import Connection, all_of, portions
from ruleweir.adapters.store.database import Queries
from ruleweir.model import ENGINE, OTHERS, Notice, NoticeKey

MOST_OF_A_KIND = 20
MOST_OF_A_RULE = 100
_COLUMNS = ", ".join((*NoticeKey._fields, *Notice.__struct_fields__))
_DELETED = "SELECT key FROM rules WHERE status = 'Deleted' AND key IN ?"
_DROP = "DELETE FROM notices WHERE rule = ? AND kind = ? AND subject = ?"

_OfRule = dict[NoticeKey, Notice]


class NoticeQueries(Queries):
    def notices(self, rules: Sequence[str]) -> dict[str, _OfRule]:
        """Return each rule's notices, oldest first, including the dismissed ones."""
        with self.database.reading() as connection:
            return _read(connection, rules)

    def rules_with_notices(self, limit: int) -> list[str]:
        """The keys of the rules, other than retired ones, with a notice that is not dismissed."""
        query = """SELECT DISTINCT rule FROM notices WHERE rule > ? AND dismissed_count IS NULL
            AND rule NOT IN (SELECT key FROM rules WHERE status IN ('Archived', 'Removed'))
            ORDER BY rule LIMIT ?"""
        return self._column(query, ENGINE, limit)

    def save_notices(
        self, cleared: Set[NoticeKey], reported: Mapping[NoticeKey, Notice]
    ) -> dict[NoticeKey, Notice]:
        """Remove the cleared notices, then add the reports. Returns those that begin to show."""
        rules = list({key.rule for key in (*cleared, *reported)})
        if not reported and all(map(cleared.isdisjoint, self.notices(rules).values())):
            return {}
        with self.database.writing() as connection:
            before = _read(connection, rules)
            after = {rule: _without(before[rule], cleared) for rule in rules}
            deleted = {key for some in portions(rules) for key in connection.column(_DELETED, some)}
            new = {}
            for wanted, report in reported.items():
                if wanted.rule not in deleted:
                    own = after[wanted.rule]
                    old = own.get(key := _place_for(wanted, own))
                    own[key] = old.followed_by(report) if old else report
                    was_showing = old is not None and old.dismissed_count is None
                    if own[key].dismissed_count is None and not was_showing:
                        new[key] = own[key]
            for rule in rules:
                _replace(connection, before[rule], after[rule])
        return new

    def dismiss_notices(self, rule: str, kind: str | None, subject: str | None) -> int:
        """Dismiss notices, and return how many were showing. None means any kind or subject."""
        where, values = all_of({"rule = ?": rule, "kind = ?": kind, "subject = ?": subject})
        statement = "UPDATE notices SET dismissed_count = count WHERE dismissed_count IS NULL"
        with self.database.writing() as connection:
            return connection.run(f"{statement} AND {where}", *values)


def _read(connection: Connection, rules: Sequence[str]) -> dict[str, _OfRule]:
    found: dict[str, _OfRule] = {rule: {} for rule in rules}
    query = f"SELECT {_COLUMNS} FROM notices WHERE rule IN ? ORDER BY first_at, kind, subject"
    for some in portions(rules):
        for rule, kind, subject, *rest in connection.rows(query, some):
            found[rule][NoticeKey(rule, kind, subject)] = Notice(*rest)
    return found


def _without(notices: _OfRule, cleared: Set[NoticeKey]) -> _OfRule:
    """Remove the cleared notices. A kind's overflow notice goes with the last of that kind."""
    kept = {key: notice for key, notice in notices.items() if key not in cleared}
    ended = {key.kind for key in notices.keys() & cleared}
    ended -= {key.kind for key in kept if key.subject != OTHERS}
    return {key: notice for key, notice in kept.items() if key.kind not in ended}


def _place_for(key: NoticeKey, notices: _OfRule) -> NoticeKey:
    if key in notices:
        return key
    overflow = key._replace(subject=OTHERS)
    if len(notices) >= MOST_OF_A_RULE:
        return overflow if overflow in notices else overflow._replace(kind=OTHERS)
    return overflow if sum(one.kind == key.kind for one in notices) >= MOST_OF_A_KIND else key


def _replace(connection: Connection, before: _OfRule, after: _OfRule) -> None:
    for key, notice in before.items():
        if after.get(key) != notice:
            connection.run(_DROP, *key)
    rows = [(*key, *astuple(notice)) for key, notice in after.items() if before.get(key) != notice]
    connection.run_many(f"INSERT INTO notices ({_COLUMNS}) VALUES {{}}", rows)
