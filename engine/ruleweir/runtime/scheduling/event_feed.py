"""Feeds the store's events to the rules that listen, each event once."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Collection, Iterable

from ruleweir.model import ANY_PROGRAM, Change, Event, LeasedState, Subject
from ruleweir.runtime.scheduling.schedule import Schedule
from ruleweir.runtime.scheduling.scheduler import Scheduler
from ruleweir.runtime.services import Services

_AT_ONCE = 2000
_NOTE_HEARD_SECONDS = 30

Groups = dict[int, list[Event]]


class Listeners:
    """The schedules in this process that wait for events, by topic."""

    def __init__(self) -> None:
        self.any_recorded = asyncio.Event()
        """Set whenever events are recorded, by any process."""
        self.any_heard = asyncio.Event()
        """Set when this process records an event that a schedule here waits for."""
        self.topics: dict[Schedule, set[tuple[str, str]]] = {}
        self._by_topic: dict[tuple[str, str], set[Schedule]] = defaultdict(set)

    def listen(self, schedule: Schedule, subjects: Iterable[Subject]) -> None:
        for topic in self.topics.pop(schedule, ()):
            self._by_topic[topic].discard(schedule)
        if topics := {subject.topic for subject in subjects}:
            self.topics[schedule] = topics
        for topic in topics:
            self._by_topic[topic].add(schedule)

    def of(self, event: Event) -> Collection[Schedule]:
        if not (event.formerly or self._by_topic.get(ANY_PROGRAM)):
            return self._by_topic.get(event.subject.topic, ())
        topics = [each.topic for each in event.subjects] + [ANY_PROGRAM] * (event.kind == "status")
        return {one: None for topic in topics for one in self._by_topic.get(topic, ())}

    def on_events(self, events: list[Event]) -> None:
        self.any_recorded.set()
        if self.topics and any(map(self.of, events)):
            self.any_heard.set()


class EventFeed:
    def __init__(self, services: Services, scheduler: Scheduler, listeners: Listeners) -> None:
        self.dispatched = 0
        """The number of the last event that every rule here has had."""
        self._services = services
        self._scheduler = scheduler
        self._listeners = listeners
        self._noted_at = time.monotonic()

    async def start(self) -> None:
        services = self._services
        self.dispatched = (await services.in_worker(services.store.latest))[2]

    def read(self, newest: int, *, rules_changed: bool) -> Groups | None:
        """It blocks. None if there are no new events, or nothing can be listening."""
        if newest > self.dispatched and (rules_changed or self._listeners.topics):
            return self._services.store.event_groups(self.dispatched, _AT_ONCE)
        return None

    async def dispatch(self, groups: Groups | None, newest: int) -> None:
        if newest > self.dispatched:
            self._listeners.any_recorded.set()
            if groups:
                await self._deliver(groups)
            self.dispatched = max(groups or (), default=newest)
        if time.monotonic() - self._noted_at > _NOTE_HEARD_SECONDS:
            self._noted_at = time.monotonic()
            self._note_heard()

    def rewind_for(self, taken: Iterable[LeasedState]) -> None:
        """Rules that come from another holder need the events that they missed."""
        behind = [lease.heard for lease in taken if lease.heard is not None]
        if min(behind, default=self.dispatched) < self.dispatched:
            self._note_heard()  # First, so that no rule that is already here has one twice.
            self.dispatched = min(behind)

    def _deliver(self, groups: Groups) -> Awaitable[None]:
        """What the events cause is recorded in the change that marks them as heard."""
        now = self._services.clock()
        touched: dict[Schedule, None] = {}
        for number, events in groups.items() if self._listeners.topics else ():
            for event in events:
                for schedule in self._listeners.of(event):
                    if number > schedule.heard:
                        schedule.agenda.hear(event, now)
                        touched[schedule] = None
        return self._scheduler.settle(touched, _mark_heard(touched, max(groups)))

    def _note_heard(self) -> None:
        self._services.commit(_mark_heard(self._listeners.topics, self.dispatched))


def _mark_heard(schedules: Iterable[Schedule], number: int) -> Change:
    behind = [one for one in schedules if one.heard < number]
    for schedule in behind:
        schedule.heard = number
    return Change(heard={schedule.agenda.rule: number for schedule in behind})
