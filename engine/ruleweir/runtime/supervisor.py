"""Follows the store, and keeps a live rule for each shard that this process serves."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from ruleweir import log
from ruleweir.core.placement import serves
from ruleweir.errors import InvalidRule, Unavailable
from ruleweir.model import Change, Command, StoredProgress, StoredRule, WorkerStatus
from ruleweir.rules.rule import Rule
from ruleweir.rules.stored import rule_of
from ruleweir.runtime.batching.shard_spool import SpoolOpener
from ruleweir.runtime.cluster.commands import Mailbox
from ruleweir.runtime.cluster.heartbeat import Gauges, Membership
from ruleweir.runtime.cluster.leases import Leases
from ruleweir.runtime.cluster.refused_rules import RefusedRules
from ruleweir.runtime.live_rule import LiveRule
from ruleweir.runtime.retrying import RetryLoop
from ruleweir.runtime.scheduling.event_feed import EventFeed, Groups, Listeners
from ruleweir.runtime.scheduling.scheduler import Scheduler
from ruleweir.runtime.services import Services, pause

_POLL_SECONDS = 0.2
_RULES_AT_ONCE = 200
_MOST_UNREADY = 100


class _News(NamedTuple):
    revision: int
    rules: list[tuple[StoredRule, Rule | InvalidRule]]
    progress: dict[tuple[str, int], StoredProgress]
    commands: list[Command] | None
    newest_command: int
    newest_event: int
    events: Groups | None


class Supervisor:
    def __init__(
        self,
        services: Services,
        listeners: Listeners,
        open_spool: SpoolOpener,
        is_asked_to_drain: Callable[[], bool],
    ) -> None:
        self._services = services
        self._listeners = listeners
        self._open_spool = open_spool
        self._scheduler = Scheduler(services)
        self._live: dict[str, list[LiveRule]] = {}
        """The shards of each rule that this process serves, in order."""
        self._spooling: set[LiveRule] = set()
        self._parsed: dict[str, tuple[object, Rule]] = {}
        self._refused = RefusedRules()
        self._mailbox = Mailbox(self._live)
        self.events = EventFeed(services, self._scheduler, listeners)
        self.membership = Membership(services, is_asked_to_drain, self._status, self._gauges)
        self.leases = Leases(services, self.membership, self._live)
        self._revision = 0
        self._started = False
        self._nudged = listeners.any_heard
        self._tasks: list[asyncio.Task[None]] = []

    def unready(self) -> list[str]:
        """The running rules that are not subscribed."""
        names = {live.stored.name for live in self._spooling if not live.ready}
        return sorted(names | self._refused.names_that_should_run())

    async def start(self) -> None:
        services = self._services
        await self.events.start()
        await self.membership.look_around()
        self._tasks = [services.spawn(self.membership.run())]
        while await self._catch_up():
            pass
        self._tasks += [services.spawn(self._poll()), services.spawn(self._scheduler.run())]

    def nudge(self) -> None:
        """Look at the store and the clock now."""
        self._nudged.set()
        self._scheduler.wake()

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        stopping = [live.stop() for shards in self._live.values() for live in shards]
        await asyncio.gather(*filter(None, stopping))

    def _status(self) -> WorkerStatus:
        return replace(self._lease_status(), unready=tuple(self.unready()[:_MOST_UNREADY]))

    def _lease_status(self) -> WorkerStatus:
        """The part of this worker's status that decides which leases it should hold."""
        return WorkerStatus(self._started, self.membership.is_draining, self._refused.keys)

    async def _gauges(self) -> Gauges:
        readers = {
            (live.stored.key, live.shard): read for live in self._spooling if (read := live.gauge())
        }
        if not readers:
            return {}
        return await self._services.in_worker(
            lambda: {key: read() for key, read in readers.items()}
        )

    async def _poll(self) -> None:
        def say_once(outage: Exception) -> None:
            if retries.failures == 1:
                log.warning("store.unavailable", reason=outage)

        async def look() -> bool:
            await pause(self._nudged, _POLL_SECONDS)
            self._nudged.clear()
            while await self._catch_up():
                pass
            return True

        retries = RetryLoop(say_once, 1, Unavailable)
        await retries.run(look)

    async def _catch_up(self) -> bool:
        """Returns whether there is more to do at once."""
        news = await self._services.in_worker(self._read_news)
        self._revision = news.revision
        for count, (stored, rule) in enumerate(news.rules, 1):
            self._take_up(stored, rule, news.progress)
            if count % _RULES_AT_ONCE == 0:
                await asyncio.sleep(0)
        self._started = True
        if await self._settle_leases([stored.key for stored, _ in news.rules]):
            return True
        if news.commands is not None:
            self._mailbox.hand_out(news.commands, news.newest_command)
        await self.events.dispatch(news.events, news.newest_event)
        return self.events.dispatched < news.newest_event

    async def _settle_leases(self, changed: list[str]) -> bool:
        """Returns whether any was taken. Its commands and events are then still to be read."""
        services = self._services
        own = replace(services.worker, status=self._lease_status())
        if self.leases.see([*self.membership.others, own]) or changed:
            services.commit(self._refused.review(self.leases.others_can_take))
            for live in self._spooling:
                live.set_draining(
                    self.membership.is_draining or self._refused.is_left_to_others(live.stored.key)
                )
        self.leases.reconsider(changed)
        taken = await self.leases.settle()
        self.events.rewind_for(taken.values())
        for key, lease in taken.items():
            self._live[key][0].take_lease(lease)
            self._mailbox.look_again()
        return bool(taken)

    def _take_up(
        self,
        stored: StoredRule,
        rule: Rule | InvalidRule,
        progress: dict[tuple[str, int], StoredProgress],
    ) -> None:
        key, services = stored.key, self._services
        if isinstance(rule, InvalidRule):
            self._refused.add(stored, rule)
            return
        self._refused.discard(key)
        services.lineage.note(stored, rule.plan.trigger if rule.plan else None)
        shards = self._live.setdefault(key, [])
        for live in shards:
            live.update(stored, rule)
        for shard in self._shards(stored)[len(shards) :]:
            if (key, shard) in progress or self._refused.is_stranded(key):
                # At once: the rule may report a new problem before this loop ends.
                services.commit(Change(problems={(key, shard): ""}))
            own = progress.get((key, shard)) or StoredProgress(0, [])
            shards.append(
                LiveRule(
                    services,
                    self._scheduler,
                    self._listeners,
                    self.membership,
                    self._open_spool,
                    stored,
                    rule,
                    shard,
                    own,
                )
            )
            self._mailbox.look_again()
        if stored.has_spool:
            self._spooling.update(shards)

    def _shards(self, stored: StoredRule) -> list[int]:
        share = self._services.worker.share
        return [shard for shard in range(stored.shards) if serves(share, stored.key, shard)]

    def _read_news(self) -> _News:
        store = self._services.store
        self.membership.look_for_drain()
        revision, command, event = store.latest()
        # Rules are read last, so that every rule which these concern is known.
        commands = store.commands() if self._mailbox.is_worth_reading(command) else None
        events = self.events.read(event, rules_changed=revision > self._revision)
        if revision <= self._revision and commands is None and events is None:
            return _News(self._revision, [], {}, None, command, event, None)
        revision, changed = store.rules_since(self._revision)
        own = [(stored, shards) for stored in changed if (shards := self._shards(stored))]
        new = [one.key for one, shards in own if len(self._live.get(one.key, ())) < len(shards)]
        rules = [(stored, self._parse(stored)) for stored, _ in own]
        return _News(revision, rules, store.stored_progress(new), commands, command, event, events)

    def _parse(self, stored: StoredRule) -> Rule | InvalidRule:
        """The same version gives the same object, which is how an edit is told from the rest."""
        edition = (stored.version, stored.base, stored.name, stored.former_names)
        if self._parsed.get(stored.key, (0,))[0] != edition:
            try:
                rule = rule_of(stored)
            except InvalidRule as invalid:
                return invalid
            self._parsed[stored.key] = (edition, rule)
        return self._parsed[stored.key][1]
