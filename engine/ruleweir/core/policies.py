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
    """The run may start now."""


@dataclass(frozen=True)
class Wait:
    """The run stays queued, and is judged again later."""

    reason: str
    until: int | None = None
    """When to judge it again. With no time, that is when another run ends."""
    replacing: bool = False
    """Whether the runs in progress should be ended to make way."""


@dataclass(frozen=True)
class PassOver:
    """The run never starts, and is recorded with this status."""

    status: RunStatus
    reason: str


@dataclass(frozen=True)
class LaunchContext:
    """What a policy knows about a rule when it judges one of its runs."""

    now: int
    fired_at: int
    in_progress: int
    last_launch: int | None
    backlog: bool = False
    """Whether missed ticks are being made up. Those runs wait where others would be skipped."""


@dataclass(frozen=True)
class Concurrency:
    most: int
    aborts: bool

    def obstacle(self, context: LaunchContext) -> Wait | None:
        if context.in_progress < self.most:
            return None
        return Wait(f"the rule is at its limit of {self.most} at once")


@dataclass(frozen=True)
class Delay:
    length: int
    aborts: bool = False

    def obstacle(self, context: LaunchContext) -> Wait | None:
        if context.now >= (until := context.fired_at + self.length):
            return None
        return Wait(f"it is delayed by {format_duration(self.length)}", until)


@dataclass(frozen=True)
class TimeWindow:
    start: int
    end: int
    """Both ends are in seconds since midnight."""
    openings: WallClock
    aborts: bool

    def obstacle(self, context: LaunchContext) -> Wait | None:
        local = to_datetime(context.now).astimezone(self.openings.zone)
        second = local.hour * 3600 + local.minute * 60 + local.second
        if (second - self.start) % 86_400 < (self.end - self.start) % 86_400:
            return None
        span = f"{words.clock(self.start)} to {words.clock(self.end)} {self.openings.zone.key}"
        # A clock change can also put the time inside the window, so look each quarter hour.
        quarter = context.now + 900_000 - context.now % 900_000
        opening = self.openings.next_after(context.now, 0) or quarter
        return Wait(f"the time is outside {span}", min(opening, quarter))


@dataclass(frozen=True)
class SinceLastRun:
    length: int
    aborts: bool

    def obstacle(self, context: LaunchContext) -> Wait | None:
        last = context.last_launch
        if last is None or context.now >= last + self.length:
            return None
        return Wait(
            f"the last run began under {format_duration(self.length)} ago", last + self.length
        )


Constraint = Concurrency | Delay | TimeWindow | SinceLastRun


@dataclass(frozen=True)
class Policy:
    """A schedule's settings for overlapping runs, missed ticks and constraints."""

    overlap: Overlap
    catch_up: CatchUp = "one"
    max_catch_up: int = 1000
    constraints: tuple[Constraint, ...] = ()
    timeout: int = 86_400_000

    def judge(self, context: LaunchContext, *, backfill: bool = False) -> Launch | Wait | PassOver:
        """Decide a run's fate. Constraints that abort count only once none makes it wait."""
        waits: list[Wait] = []
        aborts: list[Wait] = []
        for constraint in self.constraints:
            limits_backlog = isinstance(constraint, Concurrency) and context.backlog
            if (limits_backlog or not backfill) and (wait := constraint.obstacle(context)):
                if limits_backlog:
                    return wait
                (aborts if constraint.aborts else waits).append(wait)
        if waits:
            expiry = context.fired_at + self.timeout
            if context.now >= expiry:
                waited = format_duration(self.timeout)
                return PassOver(
                    RunStatus.DROPPED, f"after its timeout of {waited}, {waits[0].reason}"
                )
            return Wait(waits[0].reason, min(waits[0].until or expiry, expiry))
        if aborts:
            return PassOver(RunStatus.ABORTED, aborts[0].reason)
        if not context.in_progress or self.overlap == "allow":
            return Launch()
        if self.overlap == "queue" or context.backlog:
            return Wait("the run before it is still going")
        if self.overlap == "replace":
            return Wait("the run before it is being replaced", replacing=True)
        return PassOver(RunStatus.SKIPPED, "the run before it was still going")
