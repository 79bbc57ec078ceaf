"""Takes outside programs' reports from their queue."""

import secrets

from ruleweir import log
from ruleweir.errors import InvalidRule, Unavailable
from ruleweir.model import REPORTS, Change, DeadLetter, Group, Topology, envelope
from ruleweir.rules.reports import read_report
from ruleweir.runtime.ingest.consumer import consume
from ruleweir.runtime.retrying import RetryLoop
from ruleweir.runtime.services import Services

_PREFETCH = 500
_FULL = "refused reports fill --dead-limit. Purge the dead letters of (reports)."


async def take_reports(services: Services, queue: str) -> None:
    async def has_room() -> bool:
        return await services.in_worker(services.store.dead_bytes, REPORTS) < services.dead_limit

    async def keep(group: Group) -> None:
        await services.commit(await services.in_worker(_read, services, group))

    async def serve() -> bool:
        if not await has_room():
            raise Unavailable(_FULL)
        async with services.broker.connect("reports") as session:
            await session.declare(Topology(queue, "quorum"))
            await session.subscribe(queue, prefetch=_PREFETCH)
            log.info("reports.subscribed", queue=queue)
            retries.succeeded()
            await consume(session, session.receive, keep, has_room)
        return True

    def warn_once(error: Exception) -> None:
        if retries.failures == 1:
            log.warning("reports.trouble", queue=queue, reason=error)

    retries = RetryLoop(warn_once)
    await retries.run(serve)


def _read(services: Services, group: Group) -> Change:
    change, refused, now = Change(), [], services.clock()
    for wrapping, body in zip(*group, strict=True):
        try:
            change.events.append(
                read_report(body, envelope.message_id(wrapping) or secrets.token_hex(12), now)
            )
        except InvalidRule as invalid:
            reason = "; ".join(map(str, invalid.faults))[:1000]
            log.warning("report.refused", reason=reason)
            refused.append(DeadLetter(REPORTS, "", 0, reason, body, wrapping, now))
    change.dead_letters.append(refused)
    return change
