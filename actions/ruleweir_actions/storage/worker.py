"""A process for a client that takes its user from the environment, and cannot be interrupted."""

import os
import pickle
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from typing import Any

from ruleweir.action import Unavailable

_Reply = tuple[str | None, Any]
_ENDED: _Reply = ("the client's process ended", None)


class _Worker:
    def __init__(self, command: tuple[str, ...], variables: tuple[tuple[str, str], ...]) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | dict(variables),
        )
        self.ended = False
        self._numbers = count()
        self._calls: dict[int, Future[_Reply]] = {}
        self._lock = threading.Lock()
        # A full pipe blocks its writer, and that must not be a caller who has a time limit.
        self._sender = ThreadPoolExecutor(1, "worker-requests")
        self._listener = threading.Thread(target=self._listen, name="worker-replies", daemon=True)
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


_workers: dict[object, _Worker] = {}
_users: Counter[object] = Counter()
_registry = threading.Lock()


class SharedWorker:
    """The process that runs a module with these arguments and variables. Equal ones are shared."""

    def __init__(self, command: Sequence[str], variables: Mapping[str, str]) -> None:
        self._key = (tuple(command), tuple(variables.items()))
        with _registry:
            _users[self._key] += 1
        self._worker()  # Now, so that the first batch need not wait for it to start.

    def call(self, where: str, name: str, arguments: tuple[Any, ...], seconds: float) -> _Reply:
        """Return an error's text or None, and the value. A call that hangs ends the process."""
        worker = self._worker()
        try:
            return worker.ask(name, arguments).result(seconds)
        except TimeoutError:
            worker.end()
            raise Unavailable(f"{where}: no answer in {seconds:g} s") from None

    def restart(self) -> None:
        self._worker().end()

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
