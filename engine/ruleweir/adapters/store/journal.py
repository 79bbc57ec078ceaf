"""Group commit: one thread turns every change that waits into one transaction."""

import asyncio
import queue
import threading
from contextlib import suppress

from ruleweir import log
from ruleweir.adapters.store import changes
from ruleweir.adapters.store.connection import Connection
from ruleweir.adapters.store.database import Database
from ruleweir.adapters.store.waiting_room import WaitingRoom
from ruleweir.core.retries import backoff
from ruleweir.errors import Unavailable
from ruleweir.model import Change

_LOOK_FOR_ROOM_SECONDS = 1
_RENEW = "UPDATE workers SET written = ?, seen_at = ? WHERE id = ? AND written < ?"
_Waiting = tuple[Change, asyncio.Future[None]]


class Journal:
    """The writer of changes, in order. Once one fails, so do all later ones, which build on it."""

    def __init__(self, database: Database, node: str) -> None:
        self._database = database
        self._node = node
        self._written = 0
        self._gathered: list[_Waiting] = []
        self._queue: queue.SimpleQueue[list[_Waiting] | None] = queue.SimpleQueue()
        self._closing = threading.Event()
        self._failure: Exception | None = None
        self._waiting_room = WaitingRoom[asyncio.Future[None]](database.room)
        self._thread = threading.Thread(target=self._serve, name="store", daemon=True)
        self._thread.start()

    def commit(self, change: Change) -> asyncio.Future[None]:
        """The changes of one turn of the event loop reach the writer together."""
        loop = asyncio.get_running_loop()
        if not self._gathered:
            loop.call_soon(self._hand_over)
        self._gathered.append((change, written := loop.create_future()))
        return written

    def _hand_over(self) -> None:
        gathered, self._gathered = self._gathered, []
        self._queue.put(gathered)

    def close(self) -> None:
        self._closing.set()
        self._hand_over()
        self._queue.put(None)
        self._thread.join(timeout=2)

    def _serve(self) -> None:
        while True:
            taken: list[list[_Waiting] | None] = []
            with suppress(queue.Empty):
                timeout = None if self._waiting_room.is_empty else _LOOK_FOR_ROOM_SECONDS
                taken.append(self._queue.get(timeout=timeout))
            while not self._queue.empty():
                taken.append(self._queue.get())
            waiting = [item for some in taken for item in some or ()]
            if not self._failure:
                # If the letters cannot be read, the write meets the same fault and deals with it.
                with suppress(Exception):
                    waiting = self._waiting_room.admit(waiting, lambda written: not written.done())
                group = [change for change, _ in waiting]
                if news := self._waiting_room.news():
                    group.append(news)
                self._failure = self._write(group) if group else None
            if waiting:
                loop = waiting[0][1].get_loop()
                if not loop.is_closed():
                    loop.call_soon_threadsafe(_settle, waiting, self._failure)
            if None in taken:
                return

    def _write(self, group: list[Change]) -> Exception | None:
        database, failures = self._database, 0
        self._written += 1
        while True:
            try:
                with database.writing() as connection:
                    if self._renew(connection):
                        changes.write(connection, group, self._node, database.worker)
            except Unavailable as outage:
                if not failures:
                    log.warning("store.unavailable", reason=outage)
                failures += 1
                if self._closing.wait(backoff(failures, 2)):
                    return outage
            except Exception as error:
                return error
            else:
                if failures:
                    log.info("store.recovered")
                return None

    def _renew(self, connection: Connection) -> bool:
        """Renew the lease. False if this group is in the store: only the answer to it was lost."""
        database = self._database
        if not (database.is_shared and database.worker):
            return True
        number = self._written
        return bool(connection.run(_RENEW, number, database.clock(), database.worker, number))


def _settle(waiting: list[_Waiting], failure: Exception | None) -> None:
    for _, written in waiting:
        if written.done():
            continue
        if failure:
            written.set_exception(failure)
        else:
            written.set_result(None)
