"""Raises an event when an input, or a key in it, falls silent. Its messages are not spooled."""

import asyncio
from collections.abc import Awaitable, Callable

import msgspec

from ruleweir.core.silences import MOST_KEYS, Silences
from ruleweir.errors import BadMessage
from ruleweir.language.json_text import as_key, write_json
from ruleweir.model import Change, Counters, Event, Group, to_iso
from ruleweir.rules.schedules import AbsenceSchedule
from ruleweir.runtime.current_rule import CurrentRule
from ruleweir.runtime.ingest.filtering import refusal
from ruleweir.runtime.services import Services

_WHOLE_INPUT = "null"
_LONGEST_KEY = 1000
_CHECK_SECONDS = 0.2


class AbsenceWatch:
    def __init__(
        self,
        services: Services,
        current: CurrentRule,
        schedule: AbsenceSchedule,
        heard: dict[str, int],
        is_caught_up: Callable[[], Awaitable[bool]],
    ) -> None:
        self.schedule = schedule
        self._services, self._current = services, current
        self._prefix = _prefix(current, schedule)
        self._silences = Silences(heard)
        self._is_caught_up = is_caught_up
        self._task = services.spawn(self._watch())

    @classmethod
    async def start(
        cls,
        services: Services,
        current: CurrentRule,
        schedule: AbsenceSchedule,
        since: int,
        is_caught_up: Callable[[], Awaitable[bool]],
    ) -> "AbsenceWatch":
        """An input with no key counts as heard when its rule began to run."""
        prefix = _prefix(current, schedule)
        heard = await services.in_worker(services.store.load_all, prefix)
        if heard.pop("since", None) != since:
            first = {} if schedule.key else {_WHOLE_INPUT: since}
            heard |= first
            await services.commit(
                Change(saves={prefix + key: at for key, at in (first | {"since": since}).items()})
            )
        return cls(services, current, schedule, heard, is_caught_up)

    def stop(self) -> None:
        self._task.cancel()

    async def hear(self, group: Group) -> None:
        services, rule = self._services, self._current.rule.key
        keys, bad = await services.in_worker(self._keys, group)
        now, saves = services.clock(), {}
        for at, key in keys:
            if self._silences.has_room_for(key):
                self._silences.hear(key, now)
                saves[self._prefix + key] = now
            else:
                bad[at] = f"the rule is already watching {MOST_KEYS:,} keys"
        change, done = refusal(rule, group, bad, now), len(group.bodies) - len(bad)
        change.saves = saves
        change.progress.append(Counters(rule, done=done, unspooled=done))
        await services.commit(change)

    def _keys(self, group: Group) -> tuple[list[tuple[int, str]], dict[int, str]]:
        """The key of each record with its message's position, and why some messages have none."""
        if (expression := self.schedule.key) is None:
            return [(at, _WHOLE_INPUT) for at in range(len(group.bodies))], {}
        rule, keys, bad = self._current.rule, [], {}
        read = rule.reader().passing(rule.when).scope_reader([expression], group.envelopes)
        for at, (wrapping, body) in enumerate(zip(*group, strict=True)):
            try:
                found = [as_key(expression.evaluate(one)).decode() for one in read(body, wrapping)]
                if any(key == _WHOLE_INPUT or len(key) > _LONGEST_KEY for key in found):
                    raise BadMessage(
                        f"its key {expression.text} is missing, or over {_LONGEST_KEY} characters"
                    )
                keys += [(at, key) for key in found]
            except BadMessage as error:
                bad[at] = str(error)
        return keys, bad

    async def _watch(self) -> None:
        """A backlog or a lost connection is no silence. It takes an empty queue, twice in a row."""
        services, empty_at = self._services, None
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            moved = self._silences.follow_clock_back(now := services.clock())
            services.commit(Change(saves={self._prefix + key: now for key in moved}))
            oldest = self._silences.oldest
            if (
                oldest is None
                or now < oldest + self.schedule.length
                or not await self._is_caught_up()
            ):
                empty_at = None
                continue
            if empty_at is not None and empty_at <= now:
                silent = self._silences.take_silent(empty_at - self.schedule.length)
                events = [self._event(key, at) for key, at in silent.items()]
                services.commit(
                    Change(events=events, saves=dict.fromkeys(self._prefix + key for key in silent))
                )
            empty_at = now

    def _event(self, key: str, last_heard: int) -> Event:
        services, rule = self._services, self._current.rule
        properties = {"key": msgspec.json.decode(key), "lastHeard": to_iso(last_heard)}
        return Event(
            "absence",
            services.new_id(),
            services.clock(),
            rule.name,
            properties=properties,
            about=rule.about,
        )


def _prefix(current: CurrentRule, schedule: AbsenceSchedule) -> str:
    return f"silence:{write_json([current.rule.key, schedule.key and schedule.key.text]).decode()}"
