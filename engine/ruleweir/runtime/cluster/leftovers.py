"""Notices about what a renamed, changed or retired rule leaves behind."""

import asyncio
from contextlib import suppress

from ruleweir.errors import RuleweirError
from ruleweir.model import ENGINE, Lifecycle, NoticeKey, StoredRule
from ruleweir.rules.queues import UNREAD, Queues, describe_unread, queues_of, unread
from ruleweir.runtime.services import Services

_OLD_NAME = "old-name"
_LOOK_SECONDS = 1
_SECONDS_FOR_EACH_QUEUE = 0.2
_LEAST_RECOUNT_SECONDS = 3


class Leftovers:
    """Looks for queues that nothing reads, and for rules that wait for another's former name."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._revision = 0
        self._rules: dict[str, StoredRule] = {}
        self._queues: dict[str, Queues] = {}
        self._unread: dict[str, str] = {}
        self._old_names: dict[NoticeKey, str] = {}

    async def watch(self) -> None:
        services, loop, due = self._services, asyncio.get_running_loop(), 0.0
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            # An outage of the store or the broker is reported by the loops that it holds up.
            with suppress(RuleweirError):
                if await services.in_worker(self._read_rules):
                    due = 0
                if loop.time() >= due:
                    await services.in_worker(self._post, self._old_names | await self._count())
                    wait = max(_LEAST_RECOUNT_SECONDS, _SECONDS_FOR_EACH_QUEUE * len(self._unread))
                    due = loop.time() + wait if self._unread else float("inf")

    def _read_rules(self) -> bool:
        self._revision, changed = self._services.store.rules_since(self._revision)
        concerned = [
            rule
            for rule in changed
            if rule.has_spool or rule.hears or rule.former_names or rule.key in self._rules
        ]
        for rule in concerned:
            self._rules[rule.key], self._queues[rule.key] = rule, queues_of(rule)
        if concerned:
            self._unread, self._old_names = unread(self._queues), self._waiting_for_old_names()
        return bool(concerned)

    def _waiting_for_old_names(self) -> dict[NoticeKey, str]:
        active = [rule for rule in self._rules.values() if rule.lifecycle is Lifecycle.ACTIVE]
        renamed = {said.topic: (rule, said) for rule in active for said in rule.said_formerly}
        return {
            NoticeKey(listener.key, _OLD_NAME, heard.name): (
                f'It waits for "{heard.name}", which has been renamed to "{rule.name}". That '
                "works until another rule takes the old name. Write the new name in its schedule."
            )
            for listener in active
            for heard in listener.hears
            if heard.topic in renamed
            for rule, said in [renamed[heard.topic]]
            if heard.covers(said)
        }

    async def _count(self) -> dict[NoticeKey, str]:
        found: dict[NoticeKey, str] = {}
        if not self._unread:
            return found
        async with self._services.broker.connect("leftovers") as session:
            for queue, key in self._unread.items():
                if messages := await session.count(queue):
                    rule = self._rules[key]
                    owner = ENGINE if rule.lifecycle is Lifecycle.DELETED else key
                    notice = NoticeKey(owner, UNREAD, queue)
                    found[notice] = describe_unread(queue, messages, rule.name)
        return found

    def _post(self, wanted: dict[NoticeKey, str]) -> None:
        """The store is asked what stands, since a cause may have ended while no engine ran."""
        board = self._services.notices
        for standing in self._services.store.notices([ENGINE, *self._rules]).values():
            for key in standing:
                if key.kind in (UNREAD, _OLD_NAME) and key not in wanted:
                    board.clear(key.rule, key.kind, key.subject)
        for key, text in wanted.items():
            board.report(key.rule, key.kind, text, key.subject)
