"""Where one batch ends and the next begins."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate

from ruleweir.core.clock_steps import is_ahead
from ruleweir.model import Arrival

LARGEST_IMMEDIATE_RUN = 10_000


@dataclass(frozen=True)
class WindowPolicy:
    """The limits that close a window. With none, only a flush or a trigger does."""

    immediate: bool = False
    count: int | None = None
    interval: int | None = None
    origin: int = 0
    max_wait: int | None = None
    max_bytes: int | None = None


@dataclass(frozen=True)
class ClosedWindow:
    """A window that has closed: the range of messages that becomes a batch."""

    first: int
    messages: int
    closed_at: int
    cause: str
    opened_at: int


class Window:
    """The open window of a spool. It holds totals, never messages.

    Call `add` with arrivals in their order, then `next_closed` until it returns None. Call that
    again after more arrivals, after `flush`, and at the `deadline`.
    """

    def __init__(self, policy: WindowPolicy, first: int) -> None:
        self.policy = policy
        self.first = first
        self.seen = first
        """The number of the first message that has not been added."""
        self._count = LARGEST_IMMEDIATE_RUN if policy.immediate else policy.count
        self._waiting: deque[Arrival] = deque()
        self._messages = self._bytes = self._opened_at = self._latest = 0
        self._flush: tuple[int, str] = (0, "")
        self._closed_at = self._last_close = 0

    @property
    def opened_at(self) -> int | None:
        return self._opened_at if self._messages else None

    def add(self, arrivals: Iterable[Arrival]) -> None:
        for arrival in arrivals:
            self._waiting.append(arrival)
            self.seen += arrival.messages

    def flush(self, end: int, cause: str) -> None:
        """Leave no message before number `end` waiting."""
        self._flush = (end, cause)

    def deadline(self) -> tuple[int, str] | None:
        """When the clock closes the open window, and why."""
        if not self._messages:
            return None
        policy, deadlines = self.policy, []
        if policy.interval:
            periods = (self._opened_at - policy.origin) // policy.interval + 1
            deadlines.append((policy.origin + periods * policy.interval, "time"))
        if policy.max_wait:
            deadlines.append((self._opened_at + policy.max_wait, "maxWait"))
        return min(deadlines, default=None)

    def next_closed(self, now: int, spooled: int) -> ClosedWindow | None:
        """The next batch, if one is complete. `spooled` is how many messages exist."""
        while self._waiting:
            deadline = self.deadline()
            if deadline and self._waiting[0].at >= deadline[0]:
                return self._close(*deadline)
            if cause := self._absorb():
                return self._close(self._latest, cause)
            if self._flush_is_due():
                return self._close(now, self._flush[1])
        if not self._messages:
            return None
        if self._flush_is_due():
            return self._close(now, self._flush[1])
        if self.policy.immediate:
            return self._close(self._latest, "immediate")
        if self.seen < spooled:
            return None  # What is still unread may belong to this window.
        deadline = self.deadline()
        if deadline and is_ahead(self._opened_at, now):
            return self._close(now, deadline[1])  # It opened while the clock was ahead.
        return self._close(*deadline) if deadline and now >= deadline[0] else None

    def _flush_is_due(self) -> bool:
        return self.first < self._flush[0] <= self.first + self._messages

    def _absorb(self) -> str | None:
        """Take what fits of the next arrival. Returns the limit that was reached, if any."""
        arrival, cause = self._waiting.popleft(), None
        taken = arrival.messages
        if self._count and self._messages + taken >= self._count:
            taken = self._count - self._messages
            cause = "immediate" if self.policy.immediate else "count"
        if self.policy.max_bytes and arrival.sizes:
            totals = list(accumulate(arrival.sizes[:taken], initial=self._bytes))
            if (reached := bisect_left(totals, self.policy.max_bytes)) <= taken:
                taken, cause = reached, "maxBytes"
            self._bytes = totals[taken]
        if taken < arrival.messages:
            rest = Arrival(arrival.messages - taken, arrival.at, arrival.sizes[taken:])
            self._waiting.appendleft(rest)
        if not self._messages:
            # A group whose fsync straddled a boundary joins the next window, not the closed one.
            late = 0 < self._closed_at - arrival.at < (self.policy.interval or 0)
            self._opened_at = self._closed_at if late else arrival.at
        self._messages += taken
        self._latest = arrival.at
        return cause

    def _start(self) -> int:
        """A time window opens on its boundary, and any other with its first message."""
        if not (interval := self.policy.interval):
            return self._opened_at
        boundary = self._opened_at - (self._opened_at - self.policy.origin) % interval
        return max(boundary, min(self._last_close, self._opened_at))

    def _close(self, at: int, cause: str) -> ClosedWindow:
        closed = ClosedWindow(self.first, self._messages, at, cause, min(self._start(), at))
        self._last_close = at
        self.first += self._messages
        self._messages = self._bytes = 0
        if cause == "time":
            self._closed_at = at
        return closed
