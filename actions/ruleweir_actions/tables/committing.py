"""Adding prepared files to a table."""

import posixpath
import threading
from collections.abc import Iterable, Sequence

from ruleweir.action import Context, Expired
from ruleweir_actions.parquet.encode.encoder import Encoder
from ruleweir_actions.tables.commits import TablePlan, Ticket, Tickets, despite_conflicts
from ruleweir_actions.tables.files import discard, discard_unless_added, prefix_of
from ruleweir_actions.tables.format import Commit, Conflict, DataFile, Snapshot, TableFormat
from ruleweir_actions.tables.replacing import removal
from ruleweir_actions.tables.schema import identities_of

_SURELY_THERE_MS = 60_000


class Committer:
    """Commits the plans of one action, each exactly once."""

    def __init__(self, table: TableFormat, encoder: Encoder, tickets: Tickets) -> None:
        self._table, self._encoder, self._tickets = table, encoder, tickets
        self._lock = threading.Lock()
        self._taken_along: set[Ticket] = set()

    def append(self, context: Context, plan: TablePlan, later: Iterable[TablePlan]) -> None:
        """Add a plan's files, in one commit with those of the plans that wait behind it."""

        def attempt() -> None:
            if not (snapshot := self.due(context, plan)):
                return
            others = [
                one
                for one in ready
                if one.files
                and not (one.sweep or one.replaces)
                and self._tickets.is_open(one.ticket)
                and one.ticket not in self._taken_along
                and not _why_outdated(context, snapshot, one)
                and not one.ticket.is_committed(snapshot)
            ]
            files = [file for one in (plan, *others) for file in one.files]
            marks = {one.ticket.mark: one.ticket.number for one in (plan, *others)}
            snapshot.commit(Commit(files, marks=marks))
            self._taken_along.update(one.ticket for one in others)

        with self._lock:
            if plan.ticket not in self._taken_along:
                ready = list(later)
                despite_conflicts(context, attempt)
            self._taken_along.discard(plan.ticket)
            self._tickets.settle(plan.ticket)

    def replace(self, context: Context, plan: TablePlan) -> Sequence[DataFile] | None:
        """Return the files that were removed. None if a later reading has replaced them already."""

        def attempt() -> Sequence[DataFile] | None:
            if not (snapshot := self.due(context, plan)):
                return ()
            if not (old := removal(snapshot, self._encoder, context, plan)):
                discard(snapshot, [file.name for file in plan.files])
                return None
            marks = {plan.ticket.mark: plan.ticket.number, **old.marks}
            try:
                snapshot.commit(Commit([*plan.files, *old.added], old.removed, marks))
            except Conflict:
                discard_unless_added(self._table, old.added)
                raise
            self._tickets.settle(plan.ticket)
            return old.removed

        with self._lock:
            return despite_conflicts(context, attempt)

    def due(self, context: Context, plan: TablePlan) -> Snapshot | None:
        """Return the snapshot to commit to, or None if nothing is left to do.

        Raises `Expired` if the plan's files can no longer be added.
        """
        snapshot = self._table.load()
        if snapshot and plan.ticket.is_committed(snapshot):
            return None
        if not plan.files:
            return snapshot
        if not snapshot:
            raise Expired("the table has been dropped")
        if why := _why_outdated(context, snapshot, plan):
            self._tickets.abandon(plan.ticket)
            discard(snapshot, [file.name for file in plan.files])
            raise Expired(why)
        if plan.sweep:
            _sweep(context, snapshot, plan)
        return snapshot


def _why_outdated(context: Context, snapshot: Snapshot, plan: TablePlan) -> str:
    if plan.table != snapshot.id:
        return "the table has been dropped and made again"
    if not plan.types.items() <= identities_of(snapshot.schema).items():
        return "a column of the table has changed"
    # Another engine's clean-up takes the files of a parked batch for orphans.
    is_old = context.repeated or context.clock() - plan.prepared_at > _SURELY_THERE_MS
    if is_old and any(snapshot.storage.size(file.name) != file.size for file in plan.files):
        return "a prepared file has been deleted"
    return ""


def _sweep(context: Context, snapshot: Snapshot, plan: TablePlan) -> None:
    """Delete what earlier attempts at this batch left."""
    names = {file.name for file in plan.files}
    left = {
        entry.name
        for directory in {posixpath.dirname(name) for name in names}
        for entry in snapshot.storage.entries(directory, prefix_of(context))
    }
    discard(snapshot, sorted(left - names))
