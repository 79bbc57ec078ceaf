"""The keys of `dedupe` and `throttle`: a log of claims, each with up to many thousands of keys."""

from collections.abc import Callable

import msgspec

from ruleweir.adapters.store.changes import encode, write
from ruleweir.adapters.store.connection import Connection
from ruleweir.adapters.store.database import Queries
from ruleweir.adapters.store.nodes import settled_until
from ruleweir.adapters.store.tables import IS_OPEN
from ruleweir.model import Change, Counters
from ruleweir.model.claims import Claim, Claimant, Drops, KeyScope

_MARGIN_MS = 60_000
_PAGE_ROWS, _PAGE_BYTES = 2000, 8 * 2**20
_drops = msgspec.json.Decoder(Drops).decode
_IN_SCOPE = "FROM key_claims WHERE rule = ? AND scope = ?"
_SIZES = f"SELECT id, length(keys) {_IN_SCOPE} AND id > ? ORDER BY id LIMIT {_PAGE_ROWS}"
_KEYS = f"SELECT keys {_IN_SCOPE} AND id > ? AND id <= ?"
_NEXT_OF_OWNER = f"""
    SELECT first, keys, expires_at, last, drops, throttled {_IN_SCOPE} AND owner = ? AND last >= ?
    ORDER BY last LIMIT 1
"""
_ADD = """
    INSERT INTO key_claims
    (rule, scope, owner, run, first, last, keys, expires_at, drops, throttled)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id
"""
_EXPIRED_RULES = "SELECT DISTINCT rule FROM key_claims WHERE expires_at < ?"
_FORGET = f"""
    DELETE FROM key_claims WHERE id IN (
        SELECT id FROM key_claims WHERE rule = ? AND expires_at < ?
        AND run NOT IN (SELECT id FROM runs WHERE rule = ? AND {IS_OPEN}) LIMIT 200
    )
"""


class ClaimQueries(Queries):
    def keys_after(self, scope: KeyScope, after: int) -> tuple[int, bytes]:
        """Return the keys of the next few claims, after the id of the last of them."""
        with self.database.reading() as connection:
            return _page(connection, scope, after)

    def claim_of(self, scope: KeyScope, claimant: Claimant) -> Claim | None:
        with self.database.reading(once=True) as connection:
            rows = connection.rows(_NEXT_OF_OWNER, *scope, claimant.owner, claimant.first)
        if not rows or rows[0][0] > claimant.first:
            return None
        _, keys, expires_at, last, drops, throttled = rows[0]
        return Claim(keys, expires_at, last + 1, _drops(drops), throttled)

    def add_claim(
        self, scope: KeyScope, claimant: Claimant, after: int, decide: Callable[[int, bytes], Claim]
    ) -> tuple[int, Claim]:
        """Store and number what `decide` makes of the latest id and the keys since `after`."""
        with self.database.writing() as connection:
            pages = []
            while (page := _page(connection, scope, after))[0] > after:
                after = page[0]
                pages.append(page[1])
            claim = decide(after, b"".join(pages))
            connection.run(
                f"DELETE {_IN_SCOPE} AND owner = ? AND last = ?",
                *(*scope, claimant.owner, claim.end - 1),
            )
            id_ = connection.value(
                _ADD,
                *(*scope, *claimant, claim.end - 1),
                *(claim.keys, claim.expires_at, encode(claim.drops), claim.throttled),
            )
            if claim.throttled:
                counted = Change(progress=[Counters(scope.rule, throttled=claim.throttled)])
                write(connection, [counted], self.node)
        return id_, claim

    def forget_claims(self) -> None:
        """Delete the claims that are too old to matter to any message that is still pending."""
        now = self.database.clock()
        with self.database.reading() as connection:
            rules = connection.column(_EXPIRED_RULES, now - _MARGIN_MS)
            limits = {rule: min(settled_until(connection, rule) or now, now) for rule in rules}
        for rule, limit in limits.items():
            deleted = True
            while deleted:
                with self.database.writing() as connection:
                    deleted = bool(connection.run(_FORGET, rule, limit - _MARGIN_MS, rule))


def _page(connection: Connection, scope: KeyScope, after: int) -> tuple[int, bytes]:
    last, total = after, 0
    for id_, size in connection.rows(_SIZES, *scope, after):
        if total < _PAGE_BYTES:
            last, total = id_, total + size
    return last, b"".join(connection.column(_KEYS, *scope, after, last)) if total else b""
