"""What to do after a failed attempt."""

from dataclasses import dataclass

from msgspec.structs import replace

from ruleweir.errors import Retriable, Unavailable
from ruleweir.model import Attempt, Run, RunStatus

_FIRST_DELAY = 0.25
LONGEST_DELAY = 15.0
_FIRST_DELAY_AFTER_FAULT = 8.0
"""With the default of three retries, the waits add up to 56 seconds."""
_LONGEST_DELAY_AFTER_FAULT = 60.0
_LONGEST_REQUESTED_DELAY = 3600.0
_FIRST_KEPT, _LATEST_KEPT = 10, 40
_LONGEST_ERROR = 500


@dataclass(frozen=True)
class Retry:
    seconds: float


@dataclass(frozen=True)
class GiveUp:
    pass


def backoff(failures: int, longest: float = LONGEST_DELAY, first: float = _FIRST_DELAY) -> float:
    """Seconds to wait after that many failures in a row."""
    return min(first * 2.0 ** min(failures - 1, 20), longest)


def can_be_retried(run: Run) -> bool:
    """Whether a run holds a parked batch, or began and then failed or was cancelled."""
    has_stopped = run.status in (RunStatus.FAILED, RunStatus.KILLED)
    return run.parked or (has_stopped and run.started_at is not None)


def next_attempt(run: Run, action: str, position: int, now: int) -> Attempt:
    """The attempt that a run is about to make. Its number goes on from the recorded failures."""
    last = run.failed_attempts[-1] if run.failed_attempts else None
    number = last.number + 1 if last and (last.position, last.part) == (position, run.part) else 1
    return Attempt(action, position, number, now, run.part)


def with_failure(run: Run, attempt: Attempt, reason: str, now: int, *, is_outage: bool) -> Run:
    """Record a failed attempt. A long outage makes thousands, so those in the middle go."""
    seconds = max(now - attempt.started_at, 0) / 1000
    failed = replace(attempt, seconds=seconds, error=reason[:_LONGEST_ERROR])
    first, later = run.failed_attempts[:_FIRST_KEPT], run.failed_attempts[_FIRST_KEPT:]
    return replace(
        run,
        failed_attempts=(*first, *later[1 - _LATEST_KEPT :], failed),
        outage_since=(run.outage_since or now) if is_outage else None,
    )


class Attempts:
    """The failures of one action in one run."""

    def __init__(self) -> None:
        self.failures = 0
        self._faults = 0

    def failed(
        self, error: Exception, *, retries: int, delay: int | None, patience: int | None
    ) -> Retry | GiveUp:
        """Decide whether to try again, and when. A fault uses up `retries`, and an outage does not.

        `delay` is the action's `retryDelay`. `patience` is how much longer an outage may last, or
        None for no limit. Both are in milliseconds.
        """
        self.failures += 1
        if isinstance(error, Unavailable):
            if patience is not None and patience <= 0:
                return GiveUp()
            first = delay / 1000 if delay else _FIRST_DELAY
            wait = backoff(self.failures - self._faults, max(first, LONGEST_DELAY), first)
            wait = wait if patience is None else min(wait, patience / 1000)
        else:
            self._faults += 1
            if self._faults > retries:
                return GiveUp()
            first = delay / 1000 if delay else _FIRST_DELAY_AFTER_FAULT
            longest = max(first, _LONGEST_REQUESTED_DELAY) if delay else _LONGEST_DELAY_AFTER_FAULT
            wait = backoff(self._faults, longest, first)
        asked = error.retry_after if isinstance(error, Retriable) else None
        return Retry(max(wait, min(asked or 0, _LONGEST_REQUESTED_DELAY)))
