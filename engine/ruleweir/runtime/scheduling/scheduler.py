"""One loop for every rule's clock, and the delivery of events to the rules that hear them."""

import asyncio
import heapq
from collections import defaultdict
from collections.abc import Awaitable, Collection, Iterable, Mapping, Sequence
from itertools import count, islice

from ruleweir.model import Change, Event, Subject
from ruleweir.runtime.scheduling.schedule import Schedule
from ruleweir.runtime.services import Services, pause

_RULES_AT_ONCE = 250
# The clock may jump while we sleep.
_LONGEST_SLEEP = 0.5


class Scheduler:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._up_since = services.clock()
        self._alarms: list[tuple[int, int, Schedule]] = []
        self._armed: dict[Schedule, int] = {}
        self._order = count()
        self._listeners: dict[tuple[str, str], set[Schedule]] = defaultdict(set)
        self._topics: dict[Schedule, set[tuple[str, str]]] = {}
        self._stirred: dict[Schedule, None] = {}
        self._wake = asyncio.Event()

    def listen(self, schedule: Schedule, subjects: Iterable[Subject]) -> None:
        for topic in self._topics.pop(schedule, ()):
            self._listeners[topic].discard(schedule)
        if topics := {subject.topic for subject in subjects}:
            self._topics[schedule] = topics
        for topic in topics:
            self._listeners[topic].add(schedule)

    @property
    def has_listeners(self) -> bool:
        return bool(self._topics)

    def is_heard(self, events: Iterable[Event]) -> bool:
        return bool(self._topics) and any(map(self._listeners_of, events))

    def wake(self) -> None:
        self._wake.set()

    def stir(self, schedule: Schedule) -> None:
        """Have it looked at, and its decisions recorded, soon."""
        self._stirred[schedule] = None
        self._wake.set()

    def drop(self, schedule: Schedule) -> None:
        self.listen(schedule, ())
        self._armed.pop(schedule, None)
        self._stirred.pop(schedule, None)

    def dispatch(self, groups: Mapping[int, Sequence[Event]]) -> Awaitable[None]:
        """What the events cause is recorded in the change that marks them as heard."""
        now, last = self._services.clock(), max(groups)
        touched: dict[Schedule, None] = {}
        for number, events in groups.items() if self._topics else ():
            for event in events:
                for schedule in self._listeners_of(event):
                    if number > schedule.heard:
                        schedule.agenda.hear(event, now)
                        touched[schedule] = None
        return self.settle(touched, Change(heard=self.note_heard(last, touched)))

    def _listeners_of(self, event: Event) -> Collection[Schedule]:
        if not event.formerly:
            return self._listeners.get(event.subject.topic, ())
        return {one: None for each in event.subjects for one in self._listeners.get(each.topic, ())}

    def note_heard(self, number: int, among: Iterable[Schedule] | None = None) -> dict[str, int]:
        """By default every listener has had the events up to this one. Returns what to record."""
        behind = [one for one in (self._topics if among is None else among) if one.heard < number]
        for schedule in behind:
            schedule.heard = number
        return {schedule.agenda.rule: number for schedule in behind}

    def settle(self, schedules: Iterable[Schedule], change: Change) -> Awaitable[None]:
        now = self._services.clock()
        for schedule in schedules:
            schedule.record(change, now)
        recorded = self._services.commit(change)
        for schedule in schedules:
            schedule.launch(recorded)
            self._arm(schedule)
        return recorded

    async def run(self) -> None:
        while True:
            self._wake.clear()
            now = self._services.clock()
            if schedules := self._take_due(now):
                for schedule in schedules:
                    schedule.agenda.tick(now, self._up_since)
                await self.settle(schedules, Change())
            else:
                left = (self._alarms[0][0] - now) / 1000 if self._alarms else None
                await pause(self._wake, left and min(left, _LONGEST_SLEEP))

    def _take_due(self, now: int) -> list[Schedule]:
        taken = dict.fromkeys(islice(self._stirred, _RULES_AT_ONCE // 2))
        for schedule in taken:
            del self._stirred[schedule]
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
