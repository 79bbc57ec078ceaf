"""Connections that are kept between transactions."""

import threading
from collections.abc import Callable

from ruleweir.adapters.store.connection import Connection


class Pool:
    """A pool that connects only when asked, so that an outage shows at once, with its cause."""

    def __init__(self, connect: Callable[[], Connection], most_idle: int) -> None:
        self.connect = connect
        self._most_idle = most_idle
        self._idle: list[Connection] = []
        self._generation = 0
        self._lock = threading.Lock()

    def take(self) -> tuple[Connection, int]:
        """Return a connection, and the generation number to pass to `give_back`."""
        with self._lock:
            generation = self._generation
            if self._idle:
                return self._idle.pop(), generation
        return self.connect(), generation

    def give_back(self, connection: Connection, generation: int) -> None:
        with self._lock:
            if generation == self._generation and len(self._idle) < self._most_idle:
                self._idle.append(connection)
                return
        connection.driver.close()

    def clear(self) -> None:
        """Close the idle connections now, and those in use as they come back."""
        with self._lock:
            idle, self._idle = self._idle, []
            self._generation += 1
        for connection in idle:
            connection.driver.close()

    def close(self) -> None:
        self._most_idle = 0
        self.clear()
