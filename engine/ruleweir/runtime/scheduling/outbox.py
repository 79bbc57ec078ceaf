"""Publishes recorded events to a topic exchange, at least once and in order."""

import asyncio

import msgspec

from ruleweir import log
from ruleweir.core.routing import event_key
from ruleweir.model import Change, Event, Outgoing, envelope, with_hops
from ruleweir.runtime.retrying import RetryLoop
from ruleweir.runtime.services import Services

_PAGE = 6000
_GATHER_SECONDS = 0.1


async def relay_events(
    services: Services, exchange: str, has_lease: asyncio.Event, news: asyncio.Event
) -> None:
    """`news` is set whenever events are recorded. With no exchange, they are only passed."""
    cursor: int | None = None

    async def relay_page() -> bool:
        nonlocal cursor
        news.clear()
        if cursor is None:
            cursor = await services.in_worker(services.store.cursor, "published")
        number, events = await services.in_worker(services.store.events_after, cursor, _PAGE)
        if exchange:
            # Even with nothing to send, so that subscribers find the exchange to bind to.
            messages = [_message(event) for event in events if event.is_public]
            await services.broker.publish(exchange, messages, mandatory=False)
        if retries.failures:
            log.info("events.recovered", exchange=exchange)
        if events:
            services.commit(Change(cursors={"published": (cursor := number)}))
        if len(events) < _PAGE:
            await asyncio.sleep(_GATHER_SECONDS)
            await news.wait()
        return True

    def report(error: Exception) -> None:
        if retries.failures == 1:
            log.warning("events.trouble", exchange=exchange, reason=error)

    retries = RetryLoop(report)
    await has_lease.wait()
    await retries.run(relay_page)


def _message(event: Event) -> Outgoing:
    body = msgspec.json.encode(event.public())
    return Outgoing(
        event_key(event),
        body,
        with_hops(envelope.json_properties(event.id), event.about.get("hops", 0)),
    )
