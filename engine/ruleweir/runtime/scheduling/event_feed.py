"""Feeds the store's events to the rules that listen, each event once."""

import asyncio
import time
from collections.abc import Iterable

from ruleweir.model import Change, Event, LeasedState
from ruleweir.runtime.scheduling.scheduler import Scheduler
from ruleweir.runtime.services import Services

_AT_ONCE = 2000
_NOTE_HEARD_SECONDS = 30

Groups = dict[int, list[Event]]


class EventFeed:
    def __init__(self, services: Services, scheduler: Scheduler) -> None:
        self.came = asyncio.Event()
        """Set whenever events are recorded, by any process."""
        self.dispatched = 0
        """The number of the last event that every rule here has had."""
        self._services = services
        self._scheduler = scheduler
        self._noted_at = time.monotonic()

    async def start(self) -> None:
        services = self._services
        self.dispatched = (await services.in_worker(services.store.latest))[2]

    def read(self, newest: int, *, rules_changed: bool) -> Groups | None:
        """It blocks. None if there are no new events, or nothing can be listening."""
        if newest > self.dispatched and (rules_changed or self._scheduler.has_listeners):
            return self._services.store.event_groups(self.dispatched, _AT_ONCE)
        return None

    async def dispatch(self, groups: Groups | None, newest: int) -> None:
        if newest > self.dispatched:
            self.came.set()
            if groups:
                await self._scheduler.dispatch(groups)
            self.dispatched = max(groups or (), default=newest)
        if time.monotonic() - self._noted_at > _NOTE_HEARD_SECONDS:
            self._noted_at = time.monotonic()
            self._note_heard()

    def rewind_for(self, taken: Iterable[LeasedState]) -> None:
        """Rules that come from another holder need the events that they missed."""
        behind = [held.heard for held in taken if held.heard is not None]
        if min(behind, default=self.dispatched) < self.dispatched:
            self._note_heard()  # First, so that no rule that is already here has one twice.
            self.dispatched = min(behind)

    def _note_heard(self) -> None:
        self._services.commit(Change(heard=self._scheduler.note_heard(self.dispatched)))
