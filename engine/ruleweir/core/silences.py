"""Which keys have been silent for too long."""

from collections import OrderedDict
from collections.abc import Mapping
from itertools import takewhile

from ruleweir.core.clock_steps import is_ahead

MOST_KEYS = 100_000


class Silences:
    """When each key was last heard. A reported key is forgotten, so it is reported only once."""

    def __init__(self, last_heard: Mapping[str, int]) -> None:
        self._heard = OrderedDict(sorted(last_heard.items(), key=lambda pair: pair[1]))
        self._latest = max(last_heard.values(), default=0)

    def has_room_for(self, key: str) -> bool:
        return key in self._heard or len(self._heard) < MOST_KEYS

    def hear(self, key: str, now: int) -> None:
        self._heard[key] = now
        self._heard.move_to_end(key)
        self._latest = max(self._latest, now)

    def follow_clock_back(self, now: int) -> list[str]:
        """Count from now for the keys that were heard while the clock was ahead. Returns them."""
        if not is_ahead(self._latest, now):
            return []
        moved = [key for key, at in self._heard.items() if at > now]
        for key in moved:
            self.hear(key, now)
        self._latest = now
        return moved

    @property
    def oldest(self) -> int | None:
        return next(iter(self._heard.values()), None)

    def take_silent(self, since: int) -> dict[str, int]:
        """Remove the keys last heard at or before that moment, and return them with that time."""
        silent = dict(takewhile(lambda pair: pair[1] <= since, self._heard.items()))
        for key in silent:
            del self._heard[key]
        return silent
