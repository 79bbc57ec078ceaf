"""Lets a few runs into their actions at once, in the order that they were made."""

import asyncio
from collections import deque
from collections.abc import Callable


class RunSlot(asyncio.Event):
    """It is set when it comes."""

    def __init__(self, leave: Callable[["RunSlot"], None]) -> None:
        super().__init__()
        self._leave: Callable[[RunSlot], None] | None = leave

    def leave(self) -> None:
        if leave := self._leave:
            self._leave = None
            leave(self)


class RunOrder:
    def __init__(self, width: int) -> None:
        self._width = width
        self._inside: set[RunSlot] = set()
        self._waiting: deque[RunSlot] = deque()

    def join(self, *, first: bool = False) -> RunSlot:
        ticket = RunSlot(self._leave)
        (self._waiting.appendleft if first else self._waiting.append)(ticket)
        self._admit()
        return ticket

    def _leave(self, ticket: RunSlot) -> None:
        if ticket in self._inside:
            self._inside.remove(ticket)
        else:
            self._waiting.remove(ticket)
        self._admit()

    def resize(self, width: int) -> None:
        self._width = width
        self._admit()

    def _admit(self) -> None:
        while self._waiting and len(self._inside) < self._width:
            ticket = self._waiting.popleft()
            self._inside.add(ticket)
            ticket.set()
