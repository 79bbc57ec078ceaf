"""Dead letters: reading, replaying and purging them."""

from collections.abc import Iterator, Sequence

import msgspec

from ruleweir.errors import NotFound, Refused
from ruleweir.model import REPORTS, Command, DeadLetter, LetterQuery, envelope, to_iso
from ruleweir.model.previews import preview
from ruleweir.replies import LetterCount, LetterView, Page, Receipt
from ruleweir.service.base import LARGEST_PAGE, ServiceBase, page_size

REPORTS_NAME = "(reports)"
_PREVIEW_BYTES = 200


class LetterService(ServiceBase):
    def count_letters(
        self, name: str | None, *, run: str = "", ids: Sequence[int] = (), last: int = 0
    ) -> LetterCount:
        query = LetterQuery(self._letters_key(name), run, tuple(ids), last=last)
        return LetterCount(*self.store.count_dead_letters(query))

    def dead_letters(
        self,
        name: str | None = None,
        *,
        run: str = "",
        ids: Sequence[int] = (),
        whole: bool = False,
        cursor: str = "",
        limit: int = 20,
    ) -> Page[LetterView]:
        """List dead letters, oldest first. With `whole`, a page may be short, or the last empty."""
        if cursor and not (cursor.isdecimal() and len(cursor) < 19):
            raise Refused(
                f'"{cursor}" is not a cursor of this list. Use the one that the last page gave.'
            )
        query = LetterQuery(self._letters_key(name), run, tuple(ids), after=int(cursor or 0))
        cut = None if whole else _PREVIEW_BYTES
        found = self.store.dead_letters(query, page_size(limit) + 1, body_bytes=cut)
        views = self._views(found, cut=not whole)[:limit]
        return Page(views, str(views[-1].id) if len(found) > limit or (whole and views) else None)

    def iter_dead_letters(
        self, name: str | None = None, *, run: str = "", ids: Sequence[int] = ()
    ) -> Iterator[LetterView]:
        query, _ = self._choose(name, run, ids, 0)
        while page := self.store.dead_letters(query, LARGEST_PAGE):
            yield from self._views(page, cut=False)
            query = msgspec.structs.replace(query, after=max(page))

    def dead_letter(self, letter_id: int) -> LetterView:
        return next(self.iter_dead_letters(ids=[letter_id]))

    def replay(
        self, name: str, *, run: str = "", ids: Sequence[int] = (), last: int = 0
    ) -> Receipt:
        """Send dead letters through the current rule, less the actions that had finished them."""
        if name == REPORTS_NAME:
            raise Refused("a refused report cannot be replayed. Correct it and send it again.")
        snapshot, (query, count) = self._find(name), self._choose(name, run, ids, last)
        self._require(snapshot, "Running", "Paused", "Stopped", to="take messages")
        command = Command(snapshot.rule.key, "replay", msgspec.to_builtins(query))
        return Receipt(self.store.send([command]), count=count)

    def purge(self, name: str, *, run: str = "", ids: Sequence[int] = (), last: int = 0) -> int:
        """Delete dead letters for good. The rule's message counts still include them."""
        (query, _), total = self._choose(name, run, ids, last), 0
        while purged := self.store.purge_dead_letters(query):
            total += purged
        return total

    def _choose(
        self, name: str | None, run: str, ids: Sequence[int], last: int
    ) -> tuple[LetterQuery, int]:
        """Return a query for the letters that match now, but no later ones, and their count."""
        found = self.count_letters(name, run=run, ids=ids, last=last)
        if ids and found.count < len(set(ids)):
            raise NotFound("there is no such dead letter. `ruleweir dead list` shows their ids.")
        query = LetterQuery(self._letters_key(name), run, tuple(ids), last=found.last or -1)
        return query, found.count

    def _letters_key(self, name: str | None) -> str | None:
        if name is None:
            return None
        return REPORTS if name == REPORTS_NAME else self._find(name).rule.key

    def _views(self, letters: dict[int, DeadLetter], *, cut: bool) -> list[LetterView]:
        names = self.store.rule_names({one.rule for one in letters.values()}) | {
            REPORTS: REPORTS_NAME
        }
        return [
            LetterView(
                id_,
                names[letter.rule],
                letter.run,
                letter.reason,
                to_iso(letter.arrived_at) if letter.has_its_bytes else None,
                envelope.exchange(letter.envelope),
                envelope.routing_key(letter.envelope),
                envelope.properties(letter.envelope),
                *preview(letter.body, cut=cut),
                action=refusal.action if refusal else None,
                action_index=refusal.position if refusal else None,
            )
            for id_, letter in letters.items()
            for refusal in [letter.refusal]
        ]
