"""Keeps calls from crowding into threads while more threads would only share the same CPU."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

_LOOK_SECONDS = 0.02
_BUSY = 0.5
# Well above a crowd's wait for the cores. Each call let in early makes that wait longer.
_LONGEST_COUNTED = 2


class ThreadLimit:
    """A call stops counting once it seems to be waiting, so hung ones cannot hold up the rest."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._inside: dict[object, float] = {}
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._is_watching = False

    @property
    def is_full(self) -> bool:
        return len(self._inside) >= self._width

    def enter(self, call: object) -> None:
        self._inside[call] = time.monotonic()

    def leave(self, call: object) -> None:
        self._inside.pop(call, None)
        while self._waiting and not self.is_full:
            if not (call := self._waiting.popleft()).done():
                call.set_result(None)
                self.enter(call)

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        call: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        try:
            if self.is_full:
                self._waiting.append(call)
                if not self._is_watching:
                    self._look(time.monotonic(), time.process_time())
                await call
            else:
                self.enter(call)
            yield
        finally:
            self.leave(call)

    def _look(self, since: float, cpu_before: float) -> None:
        now, cpu = time.monotonic(), time.process_time()
        is_idle = self._is_watching and cpu - cpu_before < _BUSY * (now - since)
        before = since if is_idle else now - _LONGEST_COUNTED
        for call in [call for call, began in self._inside.items() if began <= before]:
            self.leave(call)
        self._is_watching = bool(self._waiting)
        if self._is_watching:
            asyncio.get_running_loop().call_later(_LOOK_SECONDS, self._look, time.monotonic(), cpu)
