"""Telling a clock that was set from one that runs. Times are in epoch milliseconds."""

TOLERATED_STEP = 600_000
"""A clock that goes back by no more than this is waited for, so that nothing happens twice."""
BELIEVED_AFTER = 600_000
"""How long a clock that has leapt forward must stay there before anything is deleted by it."""
_LEAP = 3_600_000


def is_ahead(moment: int, now: int) -> bool:
    """Whether a moment that is on record as past must have come from a clock that was ahead."""
    return moment > now + TOLERATED_STEP


class LeapGuard:
    """Holds back work that cannot be undone while a forward leap may yet be corrected.

    Call `trusts` at least every few minutes, since a longer gap looks like a leap.
    """

    def __init__(self, now: int) -> None:
        self._last = now
        self._leapt_to: int | None = None

    def trusts(self, now: int) -> bool:
        if now - self._last > _LEAP:
            self._leapt_to = now
        self._last = now
        return self._leapt_to is None or not 0 <= now - self._leapt_to < BELIEVED_AFTER
