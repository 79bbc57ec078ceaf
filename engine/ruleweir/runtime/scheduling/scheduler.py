"""One loop for every rule's clock."""

import asyncio
import heapq
from collections.abc import Awaitable, Collection
from itertools import count, islice

from ruleweir import log
from ruleweir.core.clock_steps import is_ahead
from ruleweir.model import Change
from ruleweir.runtime.scheduling.schedule import Schedule
from ruleweir.runtime.services import Services, pause

_RULES_AT_ONCE = 250
# The clock may jump while we sleep.
_LONGEST_SLEEP = 0.5


class Scheduler:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._up_since = self._last_seen = services.clock()
        self._schedules: set[Schedule] = set()
        self._alarms: list[tuple[int, int, Schedule]] = []
        self._armed: dict[Schedule, int] = {}
        self._order = count()
        self._to_look_at: dict[Schedule, None] = {}
        self._wake = asyncio.Event()

    def wake(self) -> None:
        self._wake.set()

    def look_at(self, schedule: Schedule) -> None:
        """Have it looked at, and its decisions recorded, soon."""
        self._schedules.add(schedule)
        self._to_look_at[schedule] = None
        self._wake.set()

    def drop(self, schedule: Schedule) -> None:
        self._schedules.discard(schedule)
        self._armed.pop(schedule, None)
        self._to_look_at.pop(schedule, None)

    def settle(self, schedules: Collection[Schedule], change: Change) -> Awaitable[None]:
        """Commit a change with what the schedules have decided, and set their next alarms."""
        recorded = Schedule.commit_and_launch(self._services, schedules, change)
        for schedule in schedules:
            self._arm(schedule)
        return recorded

    async def run(self) -> None:
        while True:
            self._wake.clear()
            now = self._services.clock()
            if is_ahead(self._last_seen, now):
                self._follow_clock_back(now)
            self._last_seen = now
            if schedules := self._take_due(now):
                for schedule in schedules:
                    schedule.agenda.tick(now, self._up_since)
                await self.settle(schedules, Change())
            else:
                left = (self._alarms[0][0] - now) / 1000 if self._alarms else _LONGEST_SLEEP
                await pause(self._wake, min(left, _LONGEST_SLEEP))

    def _follow_clock_back(self, now: int) -> None:
        """Have every schedule looked at, since its alarm was set by a clock that was ahead."""
        log.warning("clock.went_back", seconds=(self._last_seen - now) // 1000)
        self._up_since = min(self._up_since, now)
        self._to_look_at.update(dict.fromkeys(self._schedules))

    def _take_due(self, now: int) -> list[Schedule]:
        taken = dict.fromkeys(islice(self._to_look_at, _RULES_AT_ONCE // 2))
        for schedule in taken:
            del self._to_look_at[schedule]
        while self._alarms and self._alarms[0][0] <= now and len(taken) < _RULES_AT_ONCE:
            at, _, schedule = heapq.heappop(self._alarms)
            if self._armed.get(schedule) == at:
                del self._armed[schedule]
                taken[schedule] = None
        return list(taken)

    def _arm(self, schedule: Schedule) -> None:
        """An alarm that turns out to be early costs only a look."""
        at = schedule.agenda.wake_at
        if at is not None and at < self._armed.get(schedule, at + 1):
            self._armed[schedule] = at
            heapq.heappush(self._alarms, (at, next(self._order), schedule))
            if self._alarms[0][2] is schedule:
                self._wake.set()
