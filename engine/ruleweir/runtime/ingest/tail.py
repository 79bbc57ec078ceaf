"""A shard's latest deliveries, for `ruleweir tail`."""

import asyncio
import secrets
from collections import deque
from typing import Any

import msgspec

from ruleweir.errors import BadMessage, NeedsAttention
from ruleweir.language.expressions import Expression
from ruleweir.language.json_text import write_json
from ruleweir.model import Change, Command, Group, envelope, to_iso
from ruleweir.model.previews import preview
from ruleweir.model.tails import WATCH_MS, Sample, samples_prefix
from ruleweir.replies import MessageView
from ruleweir.rules.rule import Rule
from ruleweir.runtime.current_rule import CurrentRule
from ruleweir.runtime.services import Services

_KEPT, _KEPT_WATCHED = 100, 1000
_LONGEST_BODY = 256 * 2**10
_MOST_BYTES = 2**20
_SECONDS_APART = 0.25
_BODY = Expression("body")


class Tail:
    """They stay in memory, and are decoded and put into the store only while someone watches."""

    def __init__(self, services: Services, current: CurrentRule) -> None:
        self._services, self._current = services, current
        self._source = secrets.token_hex(4)
        self._groups: deque[tuple[int, Group, int]] = deque()
        """Each with its time of arrival and its size in bytes."""
        self._count = self._kept = self._bytes = self._until = 0
        self._showing: asyncio.Task[None] | None = None

    def note(self, group: Group) -> None:
        most = _KEPT_WATCHED if self._until else _KEPT
        self._count += len(group.bodies)
        if len(group.bodies) >= most:
            self._groups.clear()
            self._kept = self._bytes = 0
        last = Group(group.envelopes[-most:], group.bodies[-most:])
        if (size := sum(map(len, last.bodies))) > _LONGEST_BODY:
            last, size = _newest_that_fit(last)
        self._groups.append((self._services.clock(), last, size))
        self._kept, self._bytes = self._kept + len(last.bodies), self._bytes + size
        while self._bytes > _MOST_BYTES or self._kept - len(self._groups[0][1].bodies) >= most:
            _, oldest, size = self._groups.popleft()
            self._kept, self._bytes = self._kept - len(oldest.bodies), self._bytes - size

    async def show(self, command: Command) -> None:
        """Put them into the store now, and keep them up to date there for a while."""
        self._until = self._services.clock() + WATCH_MS
        shown = await self._save(Change(handled=[command.id]))
        if not self._showing:
            self._showing = self._services.spawn(self._keep_showing(shown))

    async def _keep_showing(self, shown: int) -> None:
        try:
            while self._services.clock() < self._until:
                await asyncio.sleep(_SECONDS_APART)
                shown = shown if shown == self._count else await self._save(Change())
        finally:
            self._until, self._showing = 0, None
            self._services.commit(Change(saves={self._key: None}))

    @property
    def _key(self) -> str:
        current = self._current
        return f"{samples_prefix(current.rule.key)}{self._services.store.node}/{current.shard}"

    async def _save(self, change: Change) -> int:
        count, groups = self._count, list(self._groups)
        messages = await self._services.in_worker(_views, self._current.rule, groups)
        change.saves[self._key] = Sample(self._source, count, messages, self._until)
        await self._services.commit(change)
        return count


def _newest_that_fit(group: Group) -> tuple[Group, int]:
    """A body that is too long keeps one byte more than is shown, which marks it as cut."""
    bodies, size = list[bytes](), 0
    for body in reversed(group.bodies):
        if size + len(body := body[: _LONGEST_BODY + 1]) > _MOST_BYTES:
            return Group(group.envelopes[-len(bodies) :], bodies[::-1]), _MOST_BYTES
        bodies.append(body)
        size += len(body)
    return Group(group.envelopes, bodies[::-1]), size


def _views(rule: Rule, groups: list[tuple[int, Group, int]]) -> list[Any]:
    """Small bodies may unzip to large ones, so only the newest are decoded, up to a size."""
    views, room = [], 4 * _MOST_BYTES
    for at, group, _ in reversed(groups):
        for wrapping, body in zip(group.envelopes[::-1], group.bodies[::-1], strict=True):
            records, filtered, problem = b"[]", False, ""
            try:
                if len(body) > _LONGEST_BODY or room <= 0:
                    raise BadMessage("it is too large to be decoded here")
                records, filtered = _decoded(rule, body, wrapping)
                if (room := room - len(records)) <= 0:
                    records, problem = b"[]", "it is too large to be decoded here"
            except (BadMessage, NeedsAttention) as error:
                problem = str(error)
            view = MessageView(
                to_iso(at),
                envelope.exchange(wrapping),
                envelope.routing_key(wrapping),
                envelope.properties(wrapping),
                *preview(body[:_LONGEST_BODY], cut=len(body) > _LONGEST_BODY),
                records.decode(),
                filtered,
                problem,
            )
            views.append(msgspec.to_builtins(view))
    return views[::-1]


def _decoded(rule: Rule, body: bytes, wrapping: bytes) -> tuple[bytes, bool]:
    """A message's records as a JSON array, and whether the rule's `when` leaves it out."""
    read = rule.reader().scope_reader(filter(None, (_BODY, rule.when)), exact=True)
    scopes = read(body, wrapping)
    is_filtered = rule.when is not None and not any(map(rule.when.holds, scopes))
    return write_json([scope["body"] for scope in scopes]), is_filtered
