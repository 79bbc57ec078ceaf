"""`hdfs://`, through a worker process that actions with the same cluster and user share."""

import os
import pickle
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, count, pairwise
from typing import Any

import orjson

from ruleweir.action import Unavailable
from ruleweir_actions.storage.filesystem import Attributes, Entry
from ruleweir_actions.storage.hadoop import classify_error, is_expired_ticket
from ruleweir_actions.storage.location import Location
from ruleweir_actions.storage.settings import FileSettings

_Reply = tuple[str | None, Any]
_ENDED: _Reply = ("the HDFS client's process ended", None)


class _Worker:
    def __init__(self, authority: str, options: str, user: str) -> None:
        module = "ruleweir_actions.storage.hdfs_worker"
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, authority, options],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | ({"HADOOP_USER_NAME": user} if user else {}),
        )
        self.ended = False
        self._numbers = count()
        self._calls: dict[int, Future[_Reply]] = {}
        self._lock = threading.Lock()
        # A full pipe blocks its writer, and that must not be a caller who has a time limit.
        self._sender = ThreadPoolExecutor(1, "hdfs-requests")
        self._listener = threading.Thread(target=self._listen, name="hdfs-replies", daemon=True)
        self._listener.start()

    def ask(self, name: str, arguments: tuple[Any, ...]) -> Future[_Reply]:
        call: Future[_Reply] = Future()
        with self._lock:
            if self.ended:
                call.set_result(_ENDED)
            else:
                self._calls[number := next(self._numbers)] = call
                self._sender.submit(self._send, (number, name, arguments))
        return call

    def end(self) -> None:
        self._process.kill()
        self._listener.join(timeout=5)

    def _send(self, request: object) -> None:
        assert self._process.stdin
        with suppress(OSError):
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()

    def _listen(self) -> None:
        assert self._process.stdout
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                number, error, value = pickle.load(self._process.stdout)
                self._calls.pop(number).set_result((error, value))
        self._process.kill()
        with self._lock:
            self.ended = True
        for call in self._calls.values():
            call.set_result(_ENDED)
        self._sender.shutdown(cancel_futures=True)
        with suppress(OSError), self._process:
            pass  # Closes the pipes and reaps the process.


_workers: dict[tuple[str, str, str], _Worker] = {}
_users: Counter[tuple[str, str, str]] = Counter()
_registry = threading.Lock()


class HdfsFiles:
    # Closing a file often sleeps half a second for the DataNode's report. Overlap those sleeps.
    ahead = 15

    renames_atomically = True

    def __init__(self, location: Location, settings: FileSettings) -> None:
        self._location = location
        self._seconds = settings.io_timeout / 1000
        self._has_keytab = bool(settings.kerberos_keytab)
        given = {
            "config_dir": settings.hadoop_conf_dir,
            "principal": settings.kerberos_principal,
            "keytab": settings.kerberos_keytab,
            "user": settings.user,
        }
        options = orjson.dumps({name: str(value) for name, value in given.items() if value})
        self._key = (location.authority, options.decode(), settings.user)
        with _registry:
            _users[self._key] += 1
        self._worker()  # Now, so that the first batch need not wait for it to start.

    def write(self, name: str, pieces: Iterable[bytes]) -> None:
        first = True
        for piece, following in pairwise(chain(pieces, [None])):
            self._call("write", self._location.of(name), piece, first, following is None)
            first = False

    def size(self, name: str) -> int | None:
        size: int | None = self._call("size", self._location.of(name))
        return size

    def rename(self, name: str, new_name: str) -> bool:
        return bool(self._call("rename", self._location.of(name), self._location.of(new_name)))

    def replace(self, name: str, new_name: str) -> None:
        self._call("replace", self._location.of(name), self._location.of(new_name))

    def attributes(self, name: str) -> Attributes | None:
        found = self._call("attributes", self._location.of(name))
        return Attributes(*found) if found else None

    def set_attributes(self, name: str, attributes: Attributes) -> None:
        self._call("set_attributes", self._location.of(name), *attributes)

    def touch(self, name: str) -> None:
        self._call("touch", self._location.of(name))

    def read(self, name: str, offset: int, length: int) -> bytes:
        if (data := self._call("read", self._location.of(name), offset, length)) is None:
            raise FileNotFoundError(name)
        return bytes(data)

    def entries(self, directory: str = "", prefix: str = "") -> list[Entry]:
        found = self._call("entries", self._location.of(directory), prefix)
        return [Entry.within(directory, *one) for one in found]

    def remove_directory(self, name: str) -> bool:
        return bool(self._call("remove_directory", self._location.of(name)))

    def delete(self, name: str) -> None:
        self._call("delete", self._location.of(name))

    def close(self) -> None:
        with _registry:
            _users[self._key] -= 1
            worker = None if _users[self._key] else _workers.pop(self._key, None)
        if worker:
            worker.end()

    def _worker(self) -> _Worker:
        with _registry:
            worker = _workers.get(self._key)
            if worker is None or worker.ended:
                worker = _workers[self._key] = _Worker(*self._key)
        return worker

    def _call(self, name: str, *arguments: Any) -> Any:
        worker = self._worker()
        try:
            error, value = worker.ask(name, arguments).result(self._seconds)
        except TimeoutError:
            worker.end()
            raise Unavailable(f"{self._location.url()}: no answer in {self._seconds:g} s") from None
        if error:
            if self._has_keytab and is_expired_ticket(error):
                worker.end()  # While Kerberos holds the old ticket, it hides why renewing failed.
            raise classify_error(self._location.url(), error, has_keytab=self._has_keytab)
        return value
