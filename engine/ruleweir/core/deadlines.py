"""By when each period's run must have completed. Times are in epoch milliseconds."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ruleweir.core.periods import time_of_tick
from ruleweir.core.timetables.timetable import Timetable
from ruleweir.model import Run, RunTime


class Due(NamedTuple):
    """One deadline, and the run that is expected by then."""

    at: int
    time: RunTime


@dataclass(frozen=True)
class Deadline:
    """A series of deadlines: a while after each tick, or else at each tick of a daily clock."""

    clock: Timetable
    after_tick: int = 0

    def latest(self, checked: int, since: int, now: int, anchor: int) -> Due | None:
        """The last deadline that has passed since `checked`, for a rule running from `since`."""
        until = now - self.after_tick
        first = self.clock.next_after(max(checked - self.after_tick, since), anchor)
        if first is None or first > until:
            return None
        tick = self.clock.last_until(first, until, anchor)
        return Due(tick + self.after_tick, time_of_tick(self.clock, tick, anchor))

    def next_after(self, now: int, anchor: int) -> int | None:
        tick = self.clock.next_after(now - self.after_tick, anchor)
        return None if tick is None else tick + self.after_tick

    def is_met(self, due: Due, completed: Iterable[Run], anchor: int) -> bool:
        """Whether one of these runs is the one that the deadline waits for.

        A run by hand before the next tick stands in for a tick's own. A daily deadline goes by
        the end of a run's period, since a run for yesterday's partition is dated yesterday.
        """
        if not self.after_tick:
            return any(due.time.start < run.time.end <= due.at for run in completed)
        following = self.clock.next_after(due.time.logical, anchor) or due.at
        return any(due.time.logical <= run.logical_time < following for run in completed)
