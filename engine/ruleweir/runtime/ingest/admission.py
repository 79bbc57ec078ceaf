"""Making a group of deliveries durable, so that it may be acknowledged."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from ruleweir.core.hops import SpooledHops
from ruleweir.errors import Unavailable
from ruleweir.model import MOST_HOPS, Group, Position, any_has_hops, envelope, hops_of
from ruleweir.model.ports import Spool
from ruleweir.runtime.current_rule import CurrentRule
from ruleweir.runtime.ingest.absence import AbsenceWatch
from ruleweir.runtime.ingest.filtering import refusal, sort_group
from ruleweir.runtime.ingest.pressure import DISK_FULL
from ruleweir.runtime.ingest.tail import Tail
from ruleweir.runtime.keys.shard_keys import ShardKeys
from ruleweir.runtime.services import Services

_IN_A_LOOP = f"it has come through more than {MOST_HOPS} hops, so it is probably in a loop"
_LOOP_NOTICE = (
    f"Messages that had come through more than {MOST_HOPS} hops were kept as dead letters. Rules "
    "probably feed each other through the broker's bindings. End the loop, and then replay or "
    "purge them."
)
_MAY_BE_DOUBLED = (
    "redelivered messages were kept although the rule may already have had them, so their rows may "
    "be doubled. They have no message_id, and this feed sends equal messages, so a copy cannot be "
    "told from a new event. Have the publisher give each message its own message_id."
)
_FROM_ANOTHER_NODE = (
    "Redelivered messages were kept although another node may already have had them, so their rows "
    "may be doubled. Have the publisher give each message its own message_id."
)


@dataclass(frozen=True)
class Admission:
    """A rule's way from a delivery to its spool: `when`, the hop limit, `dedupe`, and the write."""

    services: Services
    current: CurrentRule
    spool: Spool
    hops: SpooledHops
    keys: ShardKeys
    tail: Tail
    absence_watch: Callable[[], AbsenceWatch | None]
    """While the rule has one, it takes the messages in place of the spool."""

    async def admit(
        self, group: Group, position: Position | None, hold: Callable[[Exception], Awaitable[None]]
    ) -> None:
        """While the spool cannot be written, `hold` is awaited between attempts. It may raise."""
        services, rule, spool, filtered = self.services, self.current.rule, self.spool, 0
        self.tail.note(group)
        if rule.when:
            passed, unreadable = await services.in_worker(
                sort_group, group, rule.when, rule.reader()
            )
            if unreadable:
                await services.commit(refusal(rule.key, group, unreadable, services.clock()))
            filtered, group = len(group.bodies) - len(passed) - len(unreadable), group.only(passed)
        group = await self._within_hop_limit(group)
        if watch := self.absence_watch():
            await watch.hear(group)
            group = Group([], [])
            if not filtered and position is None:
                return
        append = partial(spool.append, group, filtered=filtered, position=position)
        if deduplicator := self.keys.deduplicator(rule, spool):
            screened = await services.in_worker(deduplicator.screen, group, services.clock())
            if screened.unreadable:
                await services.commit(
                    refusal(rule.key, group, screened.unreadable, services.clock())
                )
            append = partial(deduplicator.append, screened, filtered=filtered, position=position)
        recognised = spool.totals.duplicates
        while True:
            try:
                if spool.disk_is_full():
                    raise Unavailable(DISK_FULL)  # What is left of the disk is for the store.
                unsure = await services.in_worker(append, services.clock())
                break
            except Unavailable as outage:
                await hold(outage)
        if unsure:
            services.notices.report(rule.key, "repeating-feed", _MAY_BE_DOUBLED, count=unsure)
        if services.store.is_shared and position is None:
            await self._report_strangers(group, spool.totals.duplicates - recognised)

    async def _report_strangers(self, group: Group, recognised: int) -> None:
        """Tell of the redeliveries with no id that another node may have had first."""
        services, again = self.services, envelope.redelivered(group.envelopes)
        count = sum(not envelope.message_id(group.envelopes[at]) for at in again) - recognised
        with suppress(Unavailable):
            if count > 0 and len((await services.in_worker(services.store.roster))[0]) > 1:
                key = self.current.rule.key
                services.notices.report(key, "unknown-redelivery", _FROM_ANOTHER_NODE, count=count)

    async def _within_hop_limit(self, group: Group) -> Group:
        """The messages that are in no loop. The others are dead letters when this returns."""
        services, key, fewest = self.services, self.current.rule.key, 0
        if any_has_hops(group.envelopes):
            counts = list(map(hops_of, group.envelopes))
            fewest = min(counts)
            if looping := {at: _IN_A_LOOP for at, hops in enumerate(counts) if hops > MOST_HOPS}:
                await services.commit(refusal(key, group, looping, services.clock()))
                services.notices.report(key, "hop-limit", _LOOP_NOTICE, count=len(looping))
                group = group.only([at for at in range(len(counts)) if at not in looping])
        if group.bodies:
            self.hops.note(self.spool.totals.spooled, fewest)
        return group
