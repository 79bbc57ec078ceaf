"""The kinds of failure. An error's type picks the engine's response."""

from collections.abc import Sequence
from dataclasses import dataclass


class RuleweirError(Exception):
    """A failure whose text is written for people, so it is shown without a traceback."""


class BadMessage(RuleweirError):
    """The message can never be handled. It becomes a dead letter and its neighbours go on."""


class Retriable(RuleweirError):
    """A failure that may come with the number of seconds to wait before the next attempt."""

    def __init__(self, reason: str, *, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after = None if retry_after is None else float(retry_after)


class Unavailable(Retriable):
    """An outage. It is waited out: without limit for a batch, and otherwise up to `timeout`."""


class NeedsAttention(Retriable):
    """A fault that waiting will not cure. It uses up `retries`, and then the run fails."""


class Expired(NeedsAttention):
    """The target has dropped what `prepare` left there, so the batch is prepared again."""


class Cancelled(RuleweirError):
    """The attempt was cancelled or ran out of time, and the engine no longer waits for it."""


class LeaseLost(RuleweirError):
    """Other nodes have given this process up. It can record nothing more, and must start again."""


class Denied(RuleweirError):
    """The token is missing or unknown."""


class TooWeak(Denied):
    """The token's role does not allow this."""


class NotFound(RuleweirError):
    """No rule, run or dead letter has that name."""


class Refused(RuleweirError):
    """The request is understood, and cannot be carried out as things stand."""


class Conflict(Refused):
    """The rule is no longer as the sender last saw it."""


@dataclass(frozen=True)
class Fault:
    """One thing wrong with a rule: where, what, and how to fix it."""

    source: str
    place: str
    text: str
    unset_variable: bool = False
    """The rule may be good where it runs: only an environment variable is missing here."""

    def __str__(self) -> str:
        return ": ".join(part for part in (self.source, self.place, self.text) if part)


class InvalidRule(RuleweirError, ValueError):
    """Every fault that was found in a rule."""

    def __init__(self, faults: Sequence[Fault]) -> None:
        super().__init__("\n".join(map(str, faults)))
        self.faults = tuple(faults)


PROBLEMS: dict[str, tuple[type[RuleweirError], int]] = {
    "invalid": (InvalidRule, 422),
    "too-weak": (TooWeak, 403),
    "denied": (Denied, 401),
    "not-found": (NotFound, 404),
    "unavailable": (Unavailable, 503),
    "conflict": (Conflict, 412),
    "refused": (Refused, 409),
    "needs-attention": (NeedsAttention, 409),
    "other": (RuleweirError, 409),
}
"""Each error's name and status over HTTP. The first that fits is used."""


def describe(error: BaseException) -> str:
    """An error in one line. Foreign errors keep their type, which is often all that they say."""
    if isinstance(error, RuleweirError):
        return str(error)
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
