"""Takes outside programs' reports from their queue."""

import asyncio
import secrets

from ruleweir import log
from ruleweir.core.retries import backoff
from ruleweir.errors import InvalidRule, RuleweirError, Unavailable
from ruleweir.model import REPORTS, Change, DeadLetter, Group, Topology, envelope
from ruleweir.rules.reports import read_report
from ruleweir.runtime.services import Services

_PREFETCH = 500


async def take_reports(services: Services, queue: str) -> None:
    failures = 0
    while True:
        try:
            await _check_room(services)
            async with services.broker.connect("reports") as session:
                await session.declare(Topology(queue, "quorum"))
                await session.subscribe(queue, prefetch=_PREFETCH)
                log.info("reports.subscribed", queue=queue)
                failures = 0
                while (group := await session.receive()) is not None:
                    await services.commit(await services.in_worker(_read, services, group))
                    await session.ack(group)
                    try:
                        await _check_room(services)
                    except Unavailable:
                        # What is on its way is still taken: a queue may drop what is given back.
                        session.unsubscribe()
        except RuleweirError as error:
            if not failures:
                log.warning("reports.trouble", queue=queue, reason=error)
            failures += 1
            await asyncio.sleep(backoff(failures, 5))


async def _check_room(services: Services) -> None:
    if await services.in_worker(services.store.dead_bytes, REPORTS) >= services.dead_limit:
        raise Unavailable("refused reports fill --dead-limit. Purge the dead letters of (reports).")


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
