"""Ending the loops that the rules do not show: a message that has come too far is not spooled."""

from ruleweir.model import MOST_HOPS, Group, any_has_hops, hops_of
from ruleweir.model.ports import Spool
from ruleweir.runtime.ingest.filtering import refusal
from ruleweir.runtime.workplace import Workplace

_REASON = f"it has come through more than {MOST_HOPS} hops, so it is probably in a loop"
_NOTICE = (
    f"Messages that had come through more than {MOST_HOPS} hops were kept as dead letters. Rules "
    "probably feed each other through the broker's bindings. End the loop, and then replay or "
    "purge them."
)


async def within_hop_limit(place: Workplace, spool: Spool, group: Group) -> Group:
    """The messages that may be spooled next. The others are dead letters when this returns."""
    services, fewest = place.services, 0
    if any_has_hops(group.envelopes):
        counts = list(map(hops_of, group.envelopes))
        fewest = min(counts)
        if max(counts) > MOST_HOPS:
            looping = {at: _REASON for at, hops in enumerate(counts) if hops > MOST_HOPS}
            await services.commit(refusal(place.rule.key, group, looping, services.clock()))
            services.notices.report(place.rule.key, "hop-limit", _NOTICE, count=len(looping))
            place.knows_dead_bytes = False
            group = group.only([at for at in range(len(counts)) if at not in looping])
    if group.bodies:
        place.hops.note(spool.totals.spooled, fewest)
    return group
