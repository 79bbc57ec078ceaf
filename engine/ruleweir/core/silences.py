"""Which keys have been silent for too long."""

from collections import OrderedDict
from collections.abc import Mapping
from itertools import takewhile

MOST_KEYS = 100_000


class Silences:
    """When each key was last heard. A reported key is forgotten, so it is reported only once."""

    def __init__(self, last_heard: Mapping[str, int]) -> None:
        self._heard = OrderedDict(sorted(last_heard.items(), key=lambda pair: pair[1]))

    def has_room_for(self, key: str) -> bool:
        return key in self._heard or len(self._heard) < MOST_KEYS

    def hear(self, key: str, now: int) -> None:
        self._heard[key] = now
        self._heard.move_to_end(key)

    @property
    def oldest(self) -> int | None:
        return next(iter(self._heard.values()), None)

    def take_silent(self, since: int) -> dict[str, int]:
        """Remove the keys last heard at or before that moment, and return them with that time."""
        silent = dict(takewhile(lambda pair: pair[1] <= since, self._heard.items()))
        for key in silent:
            del self._heard[key]
        return silent
