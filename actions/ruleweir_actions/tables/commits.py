"""Committing each batch exactly once, by marks that the table itself keeps."""

import random
import secrets
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from ruleweir.action import Cancelled, Context, NeedsAttention
from ruleweir_actions.tables.format import Conflict, DataFile, Snapshot, TableFormat

T = TypeVar("T")
_MOST_CONFLICTS = 30


class Ticket(msgspec.Struct, frozen=True, array_like=True):
    """A batch's proof of commit: it is committed if the table's mark has reached its number."""

    mark: str
    number: int

    def is_committed(self, snapshot: Snapshot) -> bool:
        return (snapshot.mark(self.mark) or 0) >= self.number


class Tickets:
    """Gives out tickets under as few marks as there are batches under way at once.

    A mark is used again only once its last batch is committed, and never after a restart. So no
    batch can overtake another on the same mark, however long that one is parked.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._free: list[Ticket] = []
        self._open: set[Ticket] = set()

    def issue(self) -> Ticket:
        with self._lock:
            new = Ticket(f"ruleweir.batch.{secrets.token_hex(8)}", 1)
            ticket = self._free.pop() if self._free else new
            self._open.add(ticket)
        return ticket

    def is_open(self, ticket: Ticket) -> bool:
        """Whether this process issued it, and its batch still waits to be committed."""
        return ticket in self._open

    def abandon(self, ticket: Ticket) -> None:
        """Give up a batch's ticket, and its mark with it."""
        self._open.discard(ticket)

    def settle(self, ticket: Ticket) -> None:
        """Take note that this ticket's batch is committed, or has nothing to commit."""
        with self._lock:
            if ticket in self._open:
                self._open.remove(ticket)
                self._free.append(Ticket(ticket.mark, ticket.number + 1))


class TablePlan(msgspec.Struct, frozen=True, omit_defaults=True):
    """What `prepare` stores for `commit`."""

    identity: str
    ticket: Ticket
    table: str = ""
    """The id of the table that the files were written for."""
    files: list[DataFile] = []
    types: dict[str, str] = {}
    """The type of each column in the files, by its path."""
    prepared_at: int = 0
    sweep: bool = False
    """An earlier attempt may have left files behind."""
    replaces: list[str] = []
    """Under `replace`, the tags of the rows that these take the place of."""
    read_at: int = 0
    """When the partitions were read from which the rows were made."""
    notes: dict[str, Any] = {}


def existing(table: TableFormat) -> Snapshot:
    if not (snapshot := table.load()):
        raise NeedsAttention(f"{table.url()} holds no table yet. The first rows will create it.")
    return snapshot


def despite_conflicts(context: Context, attempt: Callable[[], T]) -> T:
    """Repeat an attempt, which loads the table anew, while other writers get in before it."""
    for conflicts in range(_MOST_CONFLICTS):
        try:
            return attempt()
        except Conflict:
            if context.cancelled.wait(random.uniform(0, 0.01 * conflicts)):
                raise Cancelled("the attempt was cancelled") from None
    return attempt()
