"""A rule's latest messages, as its shards on all nodes show them."""

import base64

import msgspec

from ruleweir.core.placement import nodes_with
from ruleweir.errors import Refused, Unavailable
from ruleweir.model import Command, StoredRule
from ruleweir.model.tails import WATCH_MS, Sample, samples_prefix
from ruleweir.replies import MessageView, Tail
from ruleweir.service.base import ServiceBase, page_size

_ANSWER_SECONDS = 5


class _Cursor(msgspec.Struct, array_like=True):
    asked_at: int
    counts: dict[str, int]
    """By a sample's source, how many of its messages the caller is past."""


class TailService(ServiceBase):
    def tail(self, name: str, *, cursor: str = "", limit: int = 100) -> Tail:
        """Return the newest messages, oldest first. With a cursor, only those after it."""
        rule, now, limit = self._find(name).rule, self.clock(), page_size(limit)
        if not rule.has_spool:
            raise Refused(f'"{rule.name}" has no input, so it gets no messages.')
        place = _decoded(cursor) if cursor else _Cursor(0, {})
        if abs(now - place.asked_at) > WATCH_MS // 3:
            self._ask_for_samples(rule, is_first=not cursor)
            place.asked_at = now
        messages, arrived = list[MessageView](), 0
        for stored in self.store.load_all(samples_prefix(rule.key)).values():
            sample = msgspec.convert(stored, Sample)
            if (
                new := sample.count - place.counts.get(sample.source, 0)
            ) > 0 and sample.until > now:
                messages += msgspec.convert(sample.messages[-new:], list[MessageView])
                place.counts[sample.source], arrived = sample.count, arrived + new
        messages = sorted(messages, key=lambda message: message.arrived_at)[-limit:]
        following = base64.urlsafe_b64encode(msgspec.json.encode(place)).decode()
        return Tail(messages, following, arrived - len(messages) if cursor else 0)

    def _ask_for_samples(self, rule: StoredRule, *, is_first: bool) -> None:
        """A tail that has begun waits out a restart of the engine."""
        if nodes := nodes_with(rule.key, self._living(self.store.roster()[1])):
            commands = [
                Command(rule.key, "tail", {}, node, shard)
                for node in nodes
                for shard in range(rule.shards)
            ]
            self.await_request(self.store.send(commands), _ANSWER_SECONDS * is_first)
        elif is_first:
            raise Unavailable(f'no engine is running "{rule.name}". Start one with `ruleweir run`.')


def _decoded(cursor: str) -> _Cursor:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(cursor), type=_Cursor)
    except ValueError:
        raise Refused("this is not a tail's cursor. Use the one that the last call gave.") from None
