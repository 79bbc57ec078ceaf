"""The loop of every consumer: receive, make durable, acknowledge."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from ruleweir.errors import Unavailable
from ruleweir.model import Group
from ruleweir.model.ports import Session


async def consume(
    session: Session,
    receive: Callable[[], Awaitable[Group | None]],
    keep: Callable[[Group], Awaitable[None]],
    wants_more: Callable[[], Awaitable[bool]],
) -> None:
    """Take all that is delivered, even unwanted: a queue may drop a message that is given back."""
    while group := await receive():
        await keep(group)  # Durable first: after the ack, the broker forgets them.
        await session.ack(group)
        del group  # Or each quiet consumer would keep its last group in memory.
        with suppress(Unavailable):  # A consumer that cannot tell wants no more.
            if await wants_more():
                continue
        session.unsubscribe()
