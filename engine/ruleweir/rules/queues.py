"""The queues that stored rules fill and read, to find those that nothing reads any more."""

from collections.abc import Mapping
from typing import NamedTuple

from ruleweir.errors import InvalidRule
from ruleweir.language.wording import plural
from ruleweir.model import Lifecycle, StoredRule
from ruleweir.rules.stored import rule_of

UNREAD = "unread-queue"
"""The kind of notice that reports a queue which no rule reads."""


class Queues(NamedTuple):
    filled: list[str]
    """The queues that its input binds. One that it only reads belongs to someone else."""
    former: list[str]
    """The queues that it made before it was given an `MQName`, or lost its input."""
    read: list[str]


def queues_of(stored: StoredRule) -> Queues:
    """Return a rule's queues. A stream keeps what has been read, so it is left out."""
    try:
        source = rule_of(stored).input if stored.has_spool else None
    except InvalidRule:
        return Queues([], [], [])
    shards = range(stored.shards if stored.has_spool else 0)
    own = [f"ruleweir.{stored.key}" + (f".{shard}" if shard else "") for shard in shards]
    if source is None or source.type == "Stream":
        return Queues([], own, [])
    present = [source.topology(stored.key, shard).queue for shard in shards]
    return Queues(
        [] if source.type == "MQ" else present,
        [queue for queue in own if queue not in present],
        present if stored.lifecycle is Lifecycle.ACTIVE else [],
    )


def unread(queues: Mapping[str, Queues]) -> dict[str, str]:
    """Map each queue that no rule reads to the rule that left it. A paused rule still reads."""
    read = {queue for one in queues.values() for queue in one.read}
    return {
        queue: key
        for key, one in queues.items()
        for queue in (*one.filled, *one.former)
        if queue not in read
    }


def describe_unread(queue: str, messages: int, rule_name: str) -> str:
    return (
        f'The queue "{queue}" holds {plural(messages, "message")} '
        f'that came for "{rule_name}", and no rule reads it. To process them, give a rule the '
        f'input {{"type": "MQ", "MQName": "{queue}"}}. Otherwise delete the queue.'
    )
