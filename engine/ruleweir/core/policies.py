"""Whether a run that has fired may start."""

from dataclasses import dataclass
from typing import Literal

from ruleweir.core.timetables import words
from ruleweir.core.timetables.wall_clock import WallClock
from ruleweir.language.fields import format_duration
from ruleweir.model import RunStatus, to_datetime

Overlap = Literal["skip", "queue", "replace", "allow"]
CatchUp = Literal["none", "one", "all"]


@dataclass(frozen=True)
class Launch:
    pass


@dataclass(frozen=True)
class Wait:
    reason: str
    until: int | None = None
    """With no time, until a run ends."""
    replacing: bool = False
    """The runs that are going should be ended to make way."""


@dataclass(frozen=True)
class PassOver:
    status: RunStatus
    reason: str


@dataclass(frozen=True)
class Situation:
    now: int
    fired_at: int
    going: int
    last_launch: int | None
    backlog: bool = False
    """Ticks are being made up, and would only skip each other."""


@dataclass(frozen=True)
class Concurrency:
    most: int
    aborts: bool

    def obstacle(self, situation: Situation) -> Wait | None:
        if situation.going < self.most:
            return None
        return Wait(f"the rule is at its limit of {self.most} at once")


@dataclass(frozen=True)
class Delay:
    length: int
    aborts: bool = False

    def obstacle(self, situation: Situation) -> Wait | None:
        if situation.now >= (until := situation.fired_at + self.length):
            return None
        return Wait(f"it is delayed by {format_duration(self.length)}", until)


@dataclass(frozen=True)
class TimeWindow:
    start: int
    end: int
    """Seconds of the day."""
    openings: WallClock
    aborts: bool

    def obstacle(self, situation: Situation) -> Wait | None:
        local = to_datetime(situation.now).astimezone(self.openings.zone)
        second = local.hour * 3600 + local.minute * 60 + local.second
        if (second - self.start) % 86_400 < (self.end - self.start) % 86_400:
            return None
        span = f"{words.clock(self.start)} to {words.clock(self.end)} {self.openings.zone.key}"
        # A clock change can also put the time inside the window, so look each quarter hour.
        quarter = situation.now + 900_000 - situation.now % 900_000
        opening = self.openings.next_after(situation.now, 0) or quarter
        return Wait(f"the time is outside {span}", min(opening, quarter))


@dataclass(frozen=True)
class SinceLastRun:
    length: int
    aborts: bool

    def obstacle(self, situation: Situation) -> Wait | None:
        last = situation.last_launch
        if last is None or situation.now >= last + self.length:
            return None
        return Wait(
            f"the last run began under {format_duration(self.length)} ago", last + self.length
        )


Constraint = Concurrency | Delay | TimeWindow | SinceLastRun


@dataclass(frozen=True)
class Policy:
    overlap: Overlap
    catch_up: CatchUp = "one"
    max_catch_up: int = 1000
    constraints: tuple[Constraint, ...] = ()
    timeout: int = 86_400_000

    def judge(self, situation: Situation, *, backfill: bool = False) -> Launch | Wait | PassOver:
        """Constraints that wait come first. Those that abort judge the moment of launch."""
        waits: list[Wait] = []
        aborts: list[Wait] = []
        for constraint in self.constraints:
            paces = isinstance(constraint, Concurrency) and situation.backlog
            if (paces or not backfill) and (wait := constraint.obstacle(situation)):
                if paces:
                    return wait
                (aborts if constraint.aborts else waits).append(wait)
        if waits:
            expiry = situation.fired_at + self.timeout
            if situation.now >= expiry:
                waited = format_duration(self.timeout)
                return PassOver(
                    RunStatus.DROPPED, f"after its timeout of {waited}, {waits[0].reason}"
                )
            return Wait(waits[0].reason, min(waits[0].until or expiry, expiry))
        if aborts:
            return PassOver(RunStatus.ABORTED, aborts[0].reason)
        if not situation.going or self.overlap == "allow":
            return Launch()
        if self.overlap == "queue" or situation.backlog:
            return Wait("the run before it is still going")
        if self.overlap == "replace":
            return Wait("the run before it is being replaced", replacing=True)
        return PassOver(RunStatus.SKIPPED, "the run before it was still going")
