"""Making a group of deliveries durable, so that it may be acknowledged."""

from collections.abc import Awaitable, Callable

from ruleweir.errors import Unavailable
from ruleweir.model import Group, Position
from ruleweir.model.ports import Spool
from ruleweir.runtime.ingest.filtering import refusal, sort_group
from ruleweir.runtime.ingest.hop_limit import within_hop_limit
from ruleweir.runtime.ingest.pressure import DISK_FULL
from ruleweir.runtime.workplace import Workplace

_NOTHING = Group([], [])
_MAY_BE_DOUBLED = (
    "redelivered messages were kept although the rule may already have had them, so their rows may "
    "be doubled. They have no message_id, and this feed sends equal messages, so a copy cannot be "
    "told from a new event. Have the publisher give each message its own message_id."
)


async def admit(
    place: Workplace,
    spool: Spool,
    group: Group,
    position: Position | None,
    hold: Callable[[Unavailable], Awaitable[None]],
) -> None:
    """While the spool cannot take the group, `hold` is awaited between attempts. It may raise."""
    services, rule, filtered = place.services, place.rule, 0
    if rule.when:
        passed, unreadable = await services.in_worker(sort_group, group, rule.when)
        if unreadable:
            await services.commit(refusal(rule.key, group, unreadable, services.clock()))
            place.knows_dead_bytes = False
        filtered, group = len(group.bodies) - len(passed) - len(unreadable), group.only(passed)
    group = await within_hop_limit(place, spool, group)
    if place.watch:
        await place.watch(group)
        group = _NOTHING
        if not filtered and position is None:
            return
    while True:
        try:
            if spool.disk_is_full():
                raise Unavailable(DISK_FULL)  # What is left of the disk is for the store.
            now = services.clock()
            unsure = await services.in_worker(spool.append, group, now, filtered, position)
            break
        except Unavailable as outage:
            await hold(outage)
    if unsure:
        services.notices.report(rule.key, "repeating-feed", _MAY_BE_DOUBLED, count=unsure)
