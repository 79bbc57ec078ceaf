"""Writes the log to standard error from a thread, so that a reader who stops holds up nothing."""

import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress

_MOST_WAITING = 4 * 2**20
_PIECE = 2**16
_STALLED_SECONDS = 1
_STANDARD_ERROR = 2


class LogWriter:
    """A buffer before standard error. It drops lines only while nothing at all is being read."""

    def __init__(self, say_dropped: Callable[[int], str]) -> None:
        self._say_dropped = say_dropped
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def write(self, lines: list[str]) -> None:
        data = ("\n".join(lines) + "\n").encode(errors="backslashreplace")
        with self._changed:
            if not self._wait_until_below(_MOST_WAITING):
                self._dropped += len(lines)
                return
            if not self._unwritten:
                self._moved_at = time.monotonic()
            self._add(data)
            self._changed.notify_all()
            if not self._started:
                self._start()

    def drain(self) -> None:
        """Wait until all is written, or the reader has stopped."""
        with self._changed:
            self._wait_until_below(1)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._waiting: list[bytes] = []
        self._unwritten = self._dropped = 0
        self._moved_at = 0.0
        self._started = False

    def _add(self, data: bytes) -> None:
        self._waiting.append(data)
        self._unwritten += len(data)

    def _wait_until_below(self, size: int) -> bool:
        while self._unwritten >= size:
            if (left := self._moved_at + _STALLED_SECONDS - time.monotonic()) <= 0:
                return False
            self._changed.wait(left)
        return True

    def _start(self) -> None:
        # A thread inherits the mask. Signals must go to the main thread, which may wait for them.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        threading.Thread(target=self._run, name="log", daemon=True).start()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self._started = True

    def _run(self) -> None:
        while True:
            with self._changed:
                if self._dropped:
                    self._add(f"{self._say_dropped(self._dropped)}\n".encode())
                    self._dropped = 0
                if not self._waiting:
                    self._changed.wait()
                rest, self._waiting = memoryview(b"".join(self._waiting)), []
            while rest:
                written = len(rest)
                with suppress(OSError):  # Nobody will ever read a closed pipe or terminal.
                    written = os.write(_STANDARD_ERROR, rest[:_PIECE])
                rest = rest[written:]
                with self._changed:
                    self._unwritten -= written
                    self._moved_at = time.monotonic()
                    self._changed.notify_all()
