"""The record of how fast messages came, and how long they waited."""

from typing import NamedTuple

STEP_MS = 300_000
KEPT_MS = 86_400_000
ALL_RULES = ""


class Flow(NamedTuple):
    """A count of messages received, and the age of the oldest that was neither done nor parked."""

    received: int = 0
    lag_ms: int = 0


class RateStep(NamedTuple):
    """The part of a step of `STEP_MS` that an engine was watching, with the flow in that time."""

    since: int
    until: int
    flow: Flow


def steps_of_day(now: int) -> list[int]:
    """Return the numbers of the last day's steps, which are counted from the Unix epoch."""
    return list(range((now - KEPT_MS) // STEP_MS + 1, now // STEP_MS + 1))
