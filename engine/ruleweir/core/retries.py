"""What to do after a failed attempt."""

from dataclasses import dataclass

from ruleweir.errors import Unavailable
from ruleweir.model import Run, RunStatus

_FIRST_DELAY = 0.25
LONGEST_DELAY = 15.0
_LONGEST_REQUESTED_DELAY = 3600.0


@dataclass(frozen=True)
class Retry:
    seconds: float


@dataclass(frozen=True)
class GiveUp:
    pass


def backoff(failures: int, longest: float = LONGEST_DELAY) -> float:
    """Seconds to wait after that many failures in a row."""
    return min(_FIRST_DELAY * 2.0 ** min(failures - 1, 20), longest)


def can_be_retried(run: Run) -> bool:
    """Whether a run holds a parked batch, or began and then failed or was cancelled."""
    has_stopped = run.status in (RunStatus.FAILED, RunStatus.KILLED)
    return run.parked or (has_stopped and run.started_at is not None)


class Attempts:
    """The failures of one action in one run."""

    def __init__(self) -> None:
        self.failures = 0
        self._charged = 0

    def failed(self, error: Exception, *, retries: int, has_batch: bool) -> Retry | GiveUp:
        """Decide whether to try again. An outage uses up no retries if the run has messages."""
        self.failures += 1
        outage = isinstance(error, Unavailable)
        if not (outage and has_batch):
            self._charged += 1
            if self._charged > retries:
                return GiveUp()
        asked = error.retry_after if isinstance(error, Unavailable) else None
        return Retry(max(backoff(self.failures), min(asked or 0, _LONGEST_REQUESTED_DELAY)))
