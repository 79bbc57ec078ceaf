"""Queues that hold messages and have no reader. They are counted now, since no engine may be up."""

from yarl import URL

from ruleweir.adapters.rabbitmq.broker import RabbitBroker
from ruleweir.doctor.findings import Finding
from ruleweir.language.secrets import mask
from ruleweir.rules.queues import describe_unread


async def count_unread(url: URL, queues: dict[str, str], notices: list[Finding]) -> str:
    """Adds a notice for each queue that is not empty. `queues` has the rule's name for each."""
    async with RabbitBroker([url]).connect("doctor") as session:
        for queue, name in queues.items():
            if messages := await session.count(queue):
                text = mask(describe_unread(queue, messages, name))
                notices.append(Finding("notice", True, text, [name]))
    return ""
