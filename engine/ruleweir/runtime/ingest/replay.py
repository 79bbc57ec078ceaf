"""Putting dead letters back into their rule's spool."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache

import msgspec

from ruleweir.model import (
    Change,
    Command,
    Counters,
    DeadLetter,
    Finished,
    Group,
    LetterQuery,
    Refusal,
    Run,
    note_of,
)
from ruleweir.model.ports import Spool, Store
from ruleweir.model.refusals import notes_a_row
from ruleweir.runtime.ingest.admission import Admission
from ruleweir.runtime.ingest.filtering import Sorted, sort_group
from ruleweir.runtime.services import Services

_PAGE = 2000
_TELLING_REASONS = {
    "HttpAction": re.compile(r"\S+ answered \d{3}\b"),
    "CommandAction": re.compile(r".*\b(?:exit code|exited with(?: code)?) 65\b"),
    "SqlAction": re.compile(
        r"the table has no column |two keys match the column |none of its keys matches a column"
        r"|.*\b(?:violates [\w -]+ constraint|constraint failed)"
    ),
}
"""For letters that were stored with no note: the reasons that only one type of action gives."""


class Replays:
    """Replays one rule's dead letters, and finds the replayed messages in its runs."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._end: float = math.inf
        """No spooled message from this number on is a replayed one."""

    def begin(self, spool: Spool) -> None:
        """Call this as the spool is opened. Only what it holds by then has to be searched."""
        self._end = spool.totals.spooled

    async def replay(
        self, admission: Admission, command: Command, on_page: Callable[[], None]
    ) -> None:
        """After a crash the command is obeyed again, and the spool recognises what it has taken."""
        services, spool = self._services, admission.spool
        query = msgspec.convert(command.arguments, LetterQuery)
        while page := await services.in_worker(services.store.dead_letters, query, _PAGE):
            query = msgspec.structs.replace(query, after=max(page))
            ids = [id_ for id_, letter in page.items() if letter.has_its_bytes]
            group = await services.in_worker(_as_group, services.store, [page[id_] for id_ in ids])
            outcome = Sorted(list(range(len(ids))), {})
            if (rule := admission.current.rule).when:
                outcome = await services.in_worker(sort_group, group, rule.when, rule.reader())
                outcome = _with_rows(outcome, group)
            gone = [id_ for at, id_ in enumerate(ids) if at not in outcome.unreadable]
            taken, group = [ids[at] for at in outcome.passed], group.only(outcome.passed)
            filtered = len(gone) - len(taken)
            if watch := admission.absence_watch():
                await watch.hear(group)
                taken, group = [], Group([], [])
            self._end = math.inf  # A run may take them before the append returns here.
            await services.in_worker(spool.append_again, group, taken, services.clock(), filtered)
            self._end = spool.totals.spooled
            moved = Counters(command.rule, dead_letters=-len(gone), unspooled=-len(gone))
            await services.commit(Change(progress=[moved], dead_letters_gone=gone))
            on_page()
        await services.commit(Change(handled=[command.id]))

    async def numbers_in(self, spool: Spool | None, run: Run) -> Mapping[bytes, Sequence[int]]:
        """The numbers of a run's replayed messages, by their notes.

        A batch is searched only if it may hold some: if it was spooled before this process opened
        the spool, or before the end of a replay.
        """
        if not (run.messages and spool):
            return {}
        end = int(min(run.first + run.messages, self._end))

        def search() -> Mapping[bytes, Sequence[int]]:
            found = defaultdict(list)
            for chunk in spool.read(run.first, end):
                for number, note in zip(chunk.numbers, map(note_of, chunk.envelopes), strict=True):
                    if note:
                        found[note].append(number)
            return found

        return await self._services.in_worker(search) if run.first < end else {}


def _with_rows(outcome: Sorted, group: Group) -> Sorted:
    """The rule's `when` is about messages, so a row that a transform made always passes."""
    rows = {at for at, one in enumerate(group.envelopes) if notes_a_row(note_of(one))}
    unreadable = {at: why for at, why in outcome.unreadable.items() if at not in rows}
    return outcome._replace(passed=sorted({*outcome.passed, *rows}), unreadable=unreadable)


def _as_group(store: Store, letters: Sequence[DeadLetter]) -> Group:
    """A letter with no note gets one from its run's history, if its reason shows the action."""
    run_of = cache(store.run)

    def noted(letter: DeadLetter) -> bytes:
        if note_of(letter.envelope) or not (letter.run and (run := run_of(letter.run))):
            return letter.envelope
        for at, stage in enumerate(run.stages):
            if stage.type in _TELLING_REASONS and _TELLING_REASONS[stage.type].match(letter.reason):
                finished = tuple(Finished(one.digest, one.likeness) for one in run.stages[:at])
                return letter.envelope + Refusal(stage.type, at, finished).encoded()
        return letter.envelope

    return Group(list(map(noted, letters)), [letter.body for letter in letters])
