"""How many hops lie behind a rule's spooled messages."""

from bisect import bisect_right
from operator import itemgetter

_MOST_STRETCHES = 10_000
_START = itemgetter(0)


class SpooledHops:
    """The fewest hops in each stretch of a spool.

    A run counts as far as the freshest of its messages, so its events and summaries near the
    limit only if nothing but a loop keeps it going. This is kept in memory: after a restart,
    such a loop is counted from the start.
    """

    def __init__(self) -> None:
        self._stretches = [(0, 0)]
        """For each stretch, the number of its first message and its count of hops."""

    def note(self, first: int, hops: int) -> None:
        """The messages from this number on have come through at least this many hops."""
        stretches = self._stretches
        if stretches[-1][1] != hops:
            if stretches[-1][0] == first and len(stretches) > 1:
                stretches.pop()
            stretches.append((first, hops))
            if len(stretches) > _MOST_STRETCHES:
                del stretches[1 : _MOST_STRETCHES // 2]

    def fewest(self, first: int, messages: int) -> int:
        stretches = self._stretches
        if len(stretches) == 1 or not messages:
            return 0
        start = bisect_right(stretches, first, key=_START) - 1
        end = bisect_right(stretches, first + messages - 1, key=_START)
        return min(hops for _, hops in stretches[start:end])
