"""The store: one SQL database."""

import asyncio
import tempfile
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import IO

import msgspec

from ruleweir.adapters.state import StateDirectory
from ruleweir.adapters.store.changes import encode
from ruleweir.adapters.store.claims import ClaimQueries
from ruleweir.adapters.store.database import Database
from ruleweir.adapters.store.events import EventQueries
from ruleweir.adapters.store.identities import IdentityQueries
from ruleweir.adapters.store.journal import Journal
from ruleweir.adapters.store.letters import LetterQueries
from ruleweir.adapters.store.logs import LogQueries
from ruleweir.adapters.store.nodes import NodeQueries
from ruleweir.adapters.store.notices import NoticeQueries
from ruleweir.adapters.store.rates import RateQueries
from ruleweir.adapters.store.rules import RuleQueries
from ruleweir.adapters.store.runs import RunQueries
from ruleweir.adapters.store.shared_state import SharedStateQueries
from ruleweir.adapters.store.sqlite import Sqlite
from ruleweir.model import LOCAL, Change, Command

_command = msgspec.json.Decoder(Command).decode
_LATEST = """
    SELECT (SELECT coalesce(max(revision), 0) FROM rules),
        (SELECT coalesce(max(id), 0) FROM commands),
        (SELECT coalesce(max(number), 0) FROM events)
"""


def open_store(state: StateDirectory, url: str = "") -> "SqlStore":
    """Open the store that a state directory belongs to. With a URL, a new directory joins it."""
    if (membership := state.membership(url)) is None:
        return SqlStore(Sqlite(state.store_file), state.path)
    from ruleweir.adapters.store.postgres import Postgres

    store = SqlStore(Postgres(membership.url), state.path, membership.node)
    try:
        state.confirm(membership, store.identity())
    except BaseException:
        store.close()
        raise
    return store


class SqlStore(
    RuleQueries,
    RunQueries,
    EventQueries,
    LetterQueries,
    LogQueries,
    SharedStateQueries,
    NodeQueries,
    IdentityQueries,
    ClaimQueries,
    NoticeQueries,
    RateQueries,
):
    """The `Store` port on SQLite or PostgreSQL. Each base class has the queries of one subject."""

    def __init__(self, database: Database, directory: Path, node: str = LOCAL) -> None:
        self.database = database
        self.node = node
        self.is_shared = database.is_shared
        self.directory = directory.absolute()
        try:
            database.upgrade()
        except BaseException:
            database.close()
            raise

    @cached_property
    def _journal(self) -> Journal:
        return Journal(self.database, self.node)

    def close(self) -> None:
        if "_journal" in vars(self):
            self._journal.close()
        self.database.close()

    def identity(self) -> str:
        """Return the id that was drawn when the store was made. A backup has the same."""
        return str(self.load("store")[1])

    def commit(self, change: Change) -> asyncio.Future[None]:
        return self._journal.commit(change)

    def latest(self) -> tuple[int, int, int]:
        revision, command, event = self._rows(_LATEST)[0]
        return revision, command, event

    def has_command(self, request: int) -> bool:
        query = "SELECT id FROM commands WHERE id = ? OR request = ? LIMIT 1"
        return bool(self._value(query, request, request))

    def send(self, commands: Sequence[Command]) -> int:
        """Queue commands for the engine, and return one request id for them all."""
        add = "INSERT INTO commands (node, request, record) VALUES (?, ?, ?) RETURNING id"
        request = 0
        with self.database.writing() as connection:
            for command in commands:
                sent = connection.value(add, command.node, request, encode(command))
                request = request or sent
        return request

    def commands(self) -> list[Command]:
        """Return the commands for this node, and those for whoever holds a rule's lease."""
        query = "SELECT id, record FROM commands WHERE node IN ('', ?) ORDER BY id"
        rows = self._rows(query, self.node)
        return [msgspec.structs.replace(_command(record), id=id_) for id_, record in rows]

    def lock(self, key: str, cancelled: threading.Event) -> AbstractContextManager[None]:
        return self.database.lock(key, cancelled)

    def scratch(self) -> IO[bytes]:
        return tempfile.TemporaryFile(dir=self.directory)
