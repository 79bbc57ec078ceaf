"""How long a consumer lets deliveries gather, since each group costs an fsync and an ack."""

from ruleweir.core.windows import WindowPolicy

_BUSY_GROUP = 20
_SHORTEST, _WHEN_BUSY, _LONGEST = 0.004, 0.05, 0.5


class Pace:
    """Spaces out the small groups of all of a process's consumers, so many rules cost as few."""

    def __init__(self) -> None:
        self._next_turn = 0.0

    def linger(self, messages: int, window: WindowPolicy | None, now: float) -> float:
        """Seconds to wait after a group of this size. A rule with no window hardly waits."""
        is_busy = messages >= _BUSY_GROUP
        if window is None:
            return _SHORTEST * is_busy
        turn = min(max(self._next_turn, now), now + _LONGEST)
        self._next_turn = turn + _SHORTEST
        spans = (millis / 4000 for millis in (window.interval, window.max_wait) if millis)
        return min(max(turn - now, _WHEN_BUSY * is_busy), min(spans, default=_LONGEST))
