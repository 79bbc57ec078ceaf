"""How many unacknowledged messages to ask the broker for."""

from ruleweir.model import Group
from ruleweir.model.ports import PREFETCH

_MOST_BYTES = 32 * 2**20
_FIRST_GUESS_BYTES = 50_000


class Prefetch:
    """A prefetch count that follows the messages' size.

    All that the broker has delivered must be kept, since a queue may drop a message that is given
    back too often. So the count is what keeps the spool near its limit.
    """

    def __init__(self, spool_limit: int) -> None:
        self._budget = min(spool_limit // 8, _MOST_BYTES)
        self.count = _within_bounds(spool_limit // 8 // _FIRST_GUESS_BYTES)
        self._messages = self._bytes = 0.0

    def observe(self, group: Group) -> bool:
        """Whether `count` has changed, which takes a new subscription."""
        if not (messages := len(group.bodies)):
            return False
        size = sum(map(len, group.bodies)) + messages * len(group.envelopes[0])
        # The mean is over about the last few prefetches.
        fading = 1 - min(max(messages / PREFETCH, size / self._budget) / 4, 1)
        self._messages = self._messages * fading + messages
        self._bytes = self._bytes * fading + size
        fitting = _within_bounds(int(self._budget * self._messages / self._bytes))
        if self.count / 2 <= fitting <= self.count * 2:
            return False
        self.count = fitting
        return True


def _within_bounds(count: int) -> int:
    return max(2, min(count, PREFETCH))
