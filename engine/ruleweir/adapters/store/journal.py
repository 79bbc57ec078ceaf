"""Group commit: one thread turns every change that waits into one transaction."""

import asyncio
import queue
import threading
import time
from contextlib import suppress

from ruleweir import log
from ruleweir.adapters.store import changes
from ruleweir.adapters.store.connection import Connection
from ruleweir.adapters.store.database import Database
from ruleweir.adapters.store.waiting_room import WaitingRoom
from ruleweir.core.retries import backoff
from ruleweir.errors import Unavailable
from ruleweir.model import Change

_LARGE_BATCH, _LINGER_SECONDS = 200, 0.006
_LOOK_FOR_ROOM_SECONDS = 1
_RENEW = "UPDATE workers SET written = ?, seen_at = ? WHERE id = ? AND written < ?"
_Waiting = tuple[Change, asyncio.Future[None]]


class Journal:
    """The writer of changes, in order. Once one fails, so do all later ones, which build on it."""

    def __init__(self, database: Database, node: str) -> None:
        self._database = database
        self._node = node
        self._written = 0
        self._large_at = 0.0
        self._queue: queue.SimpleQueue[_Waiting | None] = queue.SimpleQueue()
        self._closing = threading.Event()
        self._failure: Exception | None = None
        self._waiting_room = WaitingRoom[asyncio.Future[None]](database.room)
        self._thread = threading.Thread(target=self._serve, name="store", daemon=True)
        self._thread.start()

    def commit(self, change: Change) -> asyncio.Future[None]:
        written = asyncio.get_running_loop().create_future()
        self._queue.put((change, written))
        return written

    def close(self) -> None:
        self._closing.set()
        self._queue.put(None)
        self._thread.join(timeout=2)

    def _serve(self) -> None:
        while True:
            taken: list[_Waiting | None] = []
            with suppress(queue.Empty):
                timeout = None if self._waiting_room.is_empty else _LOOK_FOR_ROOM_SECONDS
                taken.append(self._queue.get(timeout=timeout))
            if taken and (seconds := self._linger_seconds(taken[0])):
                time.sleep(seconds)
            while not self._queue.empty():
                taken.append(self._queue.get())
            waiting = [item for item in taken if item]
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

    def _linger_seconds(self, first: _Waiting | None) -> float:
        """Return how long to wait for more changes to share the next transaction.

        A transaction costs as much CPU as a few hundred messages, so waiting pays only while
        batches of that size follow each other closely.
        """
        now, change = time.monotonic(), first[0] if first else Change()
        if any(run.messages >= _LARGE_BATCH for run in (*change.new_runs, *change.runs)):
            self._large_at, before = now, self._large_at
            return _LINGER_SECONDS if now - before < 10 * _LINGER_SECONDS else 0
        return 0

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
