"""One rule's schedule as a state machine: ticks and events go in, runs come out."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from msgspec.structs import replace

from ruleweir.core.clock_steps import is_ahead
from ruleweir.core.decisions import Decisions
from ruleweir.core.joins import Joins, missing
from ruleweir.core.lineage import Lineage, Origin
from ruleweir.core.periods import read_in, time_of_events, time_of_tick
from ruleweir.core.policies import Launch, LaunchContext, PassOver, Wait
from ruleweir.core.schedule_plan import SchedulePlan
from ruleweir.core.spans import whole_spans
from ruleweir.core.timetables.timetable import Once, Timetable
from ruleweir.core.triggers import (
    Leaf,
    Partitions,
    is_met,
    leaves,
    match_of,
)
from ruleweir.language.fields import format_duration
from ruleweir.model import (
    Event,
    Run,
    RunInput,
    RunStatus,
    RunTime,
    TriggerState,
    to_datetime,
)

MISSED_AFTER = 60_000
"""A tick that the engine reaches later than this was missed, as if the engine had been down."""
MOST_WAITING = 20_000
_TICKS_AT_ONCE = 100
_MADE_UP_CAUSES = ("catchUp", "backfill")


class Agenda:
    """Decides when one rule's runs are made and started. It does no I/O and reads no clock.

    Call `follow` first, then `tick` at `wake_at` and `hear` for each event. After those, call
    `review` to start the waiting runs, and store what `take_decisions` returns.
    """

    def __init__(
        self,
        rule: str,
        trigger_state: TriggerState,
        gathered: Iterable[Event],
        waiting: Iterable[Run],
        new_id: Callable[[], str],
        lineage: Lineage,
    ) -> None:
        self.rule = rule
        self.trigger_state = trigger_state
        self.gathered = list(gathered)
        """The events that the next run gets. The list is only appended to, or replaced."""
        self.waiting = deque(waiting)
        self.plan: SchedulePlan | None = None
        self._new_id, self._lineage = new_id, lineage
        self._leaves: list[Leaf] = []
        self._clocks: list[tuple[int, Timetable]] = []
        self._decided = Decisions(rule, new_id)
        self._review_at: int | None = None
        self._last_step: tuple[int, int | None] = (0, None)
        """The last tick and the one after it, which saves searching for a period's start."""

    def follow(
        self, plan: SchedulePlan, version: int, changed_at: int, running_since: int, now: int
    ) -> None:
        """Start following a running rule, which may have been edited or resumed meanwhile."""
        state, since = self.trigger_state, max(changed_at, running_since)
        resumed = running_since != state.running_since
        if resumed or version != state.version:
            self.halt(f"the rule was {'changed' if version != state.version else 'paused'}", now)
        self.plan, self._leaves, self._last_step = plan, leaves(plan.trigger), (0, None)
        self._clocks = [
            (at, one) for at, one in enumerate(self._leaves) if isinstance(one, Timetable)
        ]
        state.version, state.running_since = version, running_since
        if plan.digest != state.digest:
            state.digest, state.anchor, state.held = plan.digest, changed_at, {}
            state.hits, state.runs = [0] * len(self._leaves), [0] * len(self._leaves)
            state.counting = [
                at for at, leaf in enumerate(self._leaves) if isinstance(leaf, Partitions)
            ]
        elif not resumed:
            return
        state.hears_from, state.next_ticks = since, [None] * len(self._leaves)
        for at, clock in self._clocks:
            self._plan_next(at, clock, max(since, state.last_tick))
            if (
                isinstance(clock.ticks, Once)
                and state.next_ticks[at] is None
                and not state.runs[at]
            ):
                reason = "its time had passed before the rule was running"
                self._skip(clock.ticks.at, None, reason, now, unique=False)

    def halt(self, reason: str, now: int) -> None:
        """Stop, and drop the waiting runs. Their partitions still count towards the next run."""
        state = self.trigger_state
        if state.partly_met or state.joins:
            self._drop_hits(f"{reason} before its trigger was met", now)
        state.match = ""  # `_tend_joins` sorts the partitions that are left into spans again.
        while self.waiting:
            self._pass_over(self.waiting.popleft(), RunStatus.DROPPED, reason, now)
        self.plan, self._leaves, self._clocks, self._review_at = None, [], [], None

    def forget(self) -> None:
        """Reset the state of a deleted rule, so that one which takes its name begins afresh."""
        old, self.gathered = self.trigger_state, []
        self.trigger_state = TriggerState(last_tick=old.last_tick, rewinds=old.rewinds)

    def tick(self, now: int, up_since: int) -> None:
        """Take the ticks that are due, up to the first that fires. `wake_at` tells if more are."""
        self._follow_clock_back(now)
        self._tend_joins(now)
        for _ in range(_TICKS_AT_ONCE):
            if not (due := self._due()) or due[0][0] > now:
                return
            due_at, tick, at, clock = due[0]
            if due_at <= (missed_until := max(up_since - 1, now - MISSED_AFTER)):
                self._catch_up(at, clock, tick, max(missed_until - clock.jitter, tick), now)
                return
            for _, same, at, clock in due:
                if same == tick:
                    self._hit_clock(at, clock, tick)
            if self._fire_if_met("tick", tick, now):
                return

    def hear(self, event: Event, now: int) -> None:
        self._follow_clock_back(now)
        if event.at < self.trigger_state.hears_from or not self.plan:
            return
        if event.grown and not self.plan.reads_partitions:
            return
        self._tend_joins(now)
        if event.local:
            clock = self.origin.clock
            event = read_in(self.plan.zone or (clock.zone_name if clock else ""), event)
        hit, held = [], self.trigger_state.held
        for at, leaf in enumerate(self._leaves):
            if isinstance(leaf, Timetable) or not leaf.hears(event):
                continue
            if leaf.subject.is_any_program and self.rule in event.watchers:
                continue
            if isinstance(leaf, Partitions) and leaf.complete:
                held[at], spans = whole_spans(held.get(at, ()), event, leaf.complete, leaf.zone)
                for partitions in spans:
                    self._hit_by([at], partitions, now)
            else:
                hit.append(at)
        if hit:
            self._hit_by(hit, [event], now)

    def _hit_by(self, hit: Sequence[int], events: Sequence[Event], now: int) -> None:
        """Count one hit on each of these leaves, for one event or the partitions of one span."""
        for at in hit:
            self.trigger_state.hits[at] += 1
        self.gathered.extend(events)
        self._fire_if_met("event", events[-1].at, now)

    def trigger(self, run_id: str, inputs: RunInput, time: RunTime, now: int) -> None:
        """Start a run at once, whatever the policies say. The schedule does not move."""
        self._launch(self._decided.make("manual", time, now, inputs, run_id), now)

    def backfill(self, ticks: Sequence[int], now: int) -> None:
        if self.plan and isinstance(clock := self.plan.trigger, Timetable):
            for tick in ticks:
                time = time_of_tick(clock, tick, self.trigger_state.anchor)
                self._queue(self._decided.make("backfill", time, now, self.plan.input), now)

    def backfill_partitions(self, groups: Iterable[Sequence[Event]], now: int) -> None:
        """Queue a run for each group of existing partitions."""
        if self.plan:
            for events in groups:
                inputs = replace(self.plan.input, events=tuple(events))
                self._queue(
                    self._decided.make("backfill", self._time_of(None, events), now, inputs), now
                )

    def cancel(self, run_id: str, now: int) -> bool:
        for at, run in enumerate(self.waiting):
            if run.id == run_id:
                del self.waiting[at]
                self._pass_over(run, RunStatus.KILLED, "it was cancelled", now)
                return True
        return False

    def review(self, now: int, going: Sequence[Run]) -> bool:
        """Launch, keep or pass over the waiting runs, oldest first.

        Returns whether the runs that are going should be ended to make way.
        """
        self._review_at, count = None, len(going)
        backlog = any(run.cause in _MADE_UP_CAUSES for run in going)
        while self.waiting and self.plan:
            run = self.waiting[0]
            backlog = backlog or run.cause in _MADE_UP_CAUSES
            context = LaunchContext(
                now, run.created_at, count, self.trigger_state.last_launch, backlog
            )
            match self.plan.policy.judge(context, backfill=run.cause == "backfill"):
                case Launch():
                    self._launch(self.waiting.popleft(), now)
                    count += 1
                case PassOver(status, reason):
                    self._pass_over(self.waiting.popleft(), status, reason, now)
                    if run.tick is not None:
                        self._refund(now)
                case Wait(replacing=True) if len(self.waiting) > 1:
                    reason = "a newer run took its place"
                    self._pass_over(self.waiting.popleft(), RunStatus.REPLACED, reason, now)
                case Wait(reason, until, replacing):
                    if reason != run.reason:
                        self.waiting[0] = self._decided.record(replace(run, reason=reason))
                    # One that has just been launched cannot be ended until the next review.
                    self._review_at = now if replacing and count > len(going) else until
                    return replacing
        return False

    def take_decisions(self) -> Decisions:
        decisions, self._decided = self._decided, Decisions(self.rule, self._new_id)
        return decisions

    @property
    def origin(self) -> Origin:
        return self._lineage.origin(self.rule)

    @property
    def wake_at(self) -> int | None:
        if self._review_at is None and self.trigger_state.waits_since is None:
            return self.due_at
        times = (self.due_at, self._review_at, self._expires_at)
        return min((at for at in times if at is not None), default=None)

    @property
    def due_at(self) -> int | None:
        """When its next tick fires."""
        return due[0][0] if (due := self._due()) else None

    @property
    def is_spent(self) -> bool:
        """Whether the schedule was to fire only once, and has done so."""
        only = self.plan.trigger if self.plan else None
        once = isinstance(only, Timetable) and isinstance(only.ticks, Once)
        return once and self.trigger_state.next_ticks == [None] and not self.waiting

    def _follow_clock_back(self, now: int) -> None:
        """Plan from the present again, if the state was made by a clock that was ahead."""
        state = self.trigger_state
        latest = max(state.last_tick, state.hears_from, state.last_launch or 0)
        if not (is_ahead(latest, now) and self.plan):
            return
        if state.last_tick > now:
            state.rewinds, state.rewound_from = state.rewinds + 1, state.last_tick
        if is_ahead(max(state.last_tick, state.hears_from), now):
            for at, clock in self._clocks:
                if state.tick is not None and state.tick > now:
                    state.hits[at] = 0
                self._plan_next(at, clock, now)
            state.tick = None if state.tick is None or state.tick > now else state.tick
            state.last_tick = min(state.last_tick, now)
        state.hears_from = min(state.hears_from, now - MISSED_AFTER)
        state.last_launch = state.last_launch and min(state.last_launch, now)
        waiting, self.waiting = self.waiting, deque()
        for run in waiting:
            if run.cause in ("tick", "catchUp") and run.logical_time > now:
                self._pass_over(run, RunStatus.DROPPED, "the clock was ahead when it fired", now)
            else:
                self.waiting.append(
                    self._decided.record(replace(run, created_at=min(run.created_at, now)))
                )

    def _unique(self, tick: int) -> int:
        """A tick's key in the store. After a rewind a tick comes again, and needs a new one."""
        return tick + self.trigger_state.rewinds

    def _due(self) -> list[tuple[int, int, int, Timetable]]:
        ticks, due = self.trigger_state.next_ticks, []
        for at, clock in self._clocks:
            if (tick := ticks[at]) is not None:
                due.append((clock.due(tick, self.rule), tick, at, clock))
        due.sort()
        return due

    def _plan_next(self, at: int, clock: Timetable, after: int) -> None:
        state = self.trigger_state
        spent = clock.max_runs is not None and state.runs[at] >= clock.max_runs
        state.next_ticks[at] = None if spent else clock.next_after(after, state.anchor)

    def _hit_clock(self, at: int, clock: Timetable, tick: int) -> None:
        state = self.trigger_state
        state.runs[at] += not state.hits[at]
        state.hits[at] += 1
        state.tick, state.last_tick = tick, max(tick, state.last_tick)
        self._plan_next(at, clock, tick)

    def _refund(self, now: int) -> None:
        """Take back a tick whose run never started, so that it does not count in `maxRuns`."""
        for at, clock in self._clocks:
            if clock.max_runs:
                self.trigger_state.runs[at] -= 1
                if self.trigger_state.next_ticks[at] is None:
                    self._plan_next(at, clock, max(self.trigger_state.last_tick, now - 1))

    def _catch_up(self, at: int, clock: Timetable, first: int, until: int, now: int) -> None:
        assert self.plan
        policy, state = self.plan.policy, self.trigger_state
        if first <= state.rewound_from <= now:
            # The clock was behind and has been put right. These ticks have had their runs.
            state.last_tick = max(state.rewound_from, state.last_tick)
            self._plan_next(at, clock, state.last_tick)
            return
        last = clock.last_until(first, until, state.anchor)
        reason = f'the engine was down or held up, and catchUp is "{policy.catch_up}"'
        made_up: Iterable[int] = ()
        if policy.catch_up == "one":
            made_up = [last]
            if first < last:
                self._skip(first, clock.last_until(first, last - 1, state.anchor), reason, now)
        elif policy.catch_up == "all":
            made_up = islice(clock.after(first - 1, state.anchor), policy.max_catch_up)
            reason += f" up to {policy.max_catch_up}"
        for tick in made_up:
            if tick > last or state.next_ticks[at] is None:
                break
            self._hit_clock(at, clock, tick)
            self._fire_if_met("catchUp", tick, now)
        if (left := state.next_ticks[at]) is not None and left <= last:
            self._skip(left, last, reason, now)
            state.last_tick = max(last, state.last_tick)
            self._plan_next(at, clock, last)

    def _fire_if_met(self, cause: str, at: int, now: int) -> bool:
        assert self.plan
        state = self.trigger_state
        if state.match:
            return self._fire_if_joined(cause, now)
        if not is_met(self.plan.trigger, iter(state.hits)):
            state.partly_met = True
            waits = cause != "event" or self.gathered[-1].kind != "partition"
            if waits and self.plan.joins_events and state.met_in_part_at is None:
                state.met_in_part_at = now
            return False
        inputs = self.plan.input
        if self.gathered:
            inputs, self.gathered = replace(inputs, events=tuple(self.gathered)), []
        run = self._decided.make(cause, self._time_of(state.tick, inputs.events), now, inputs)
        state.clear_hits()
        self._queue(replace(run, tick=self._unique(at)) if self._is_one_clock else run, now)
        return True

    @property
    def _joins(self) -> Joins:
        return Joins(self.trigger_state, self._leaves, self.plan.zone if self.plan else "")

    @property
    def _expires_at(self) -> int | None:
        """When the oldest join that is still open is dropped."""
        since = self.trigger_state.waits_since
        return None if since is None or not self.plan else since + self.plan.policy.timeout

    def _fire_if_joined(self, cause: str, now: int) -> bool:
        """Fire if the latest event or tick has met the trigger for its own day or hour."""
        assert self.plan
        span = self._joins.add(self.gathered[-1:] if cause == "event" else (), now)
        join = self._joins.find(span, self.gathered, now)
        if not is_met(self.plan.trigger, iter(join.hits)):
            return False
        del self.trigger_state.joins[span]
        self.gathered, inputs = join.others, replace(self.plan.input, events=tuple(join.events))
        self._queue(
            self._decided.make(cause, self._time_of(join.tick, join.events), now, inputs), now
        )
        return True

    def _tend_joins(self, now: int) -> None:
        """Take up the `match` that holds at present, and drop the joins that have timed out."""
        plan, state = self.plan, self.trigger_state
        if not (plan and plan.joins_events):
            return
        usual = "day" if self.origin.is_daily else "any"
        if (match := (match_of(plan.trigger) or usual).replace("any", "")) != state.match:
            if state.joins:
                self._drop_hits("the rules before it were changed before its trigger was met", now)
            state.match = match
            if match:
                self._joins.add(self.gathered, now)
        if (state.waits_since or 0) > now:  # The clock has gone back.
            state.met_in_part_at = state.met_in_part_at and now
            for opened in state.joins.values():
                opened.since = min(opened.since, now)
        while (expiry := self._expires_at) is not None and expiry <= now:
            waited = f"after its timeout of {format_duration(plan.policy.timeout)}"
            if not (span := next(iter(state.joins), "")):
                self._drop_hits(f"{waited}, it lacked: {missing(self._leaves, state.hits)}", now)
                continue
            tick, hits, events, self.gathered = self._joins.find(span, self.gathered, now)
            del state.joins[span]
            reason = f"{waited}, {span} lacked: {missing(self._leaves, hits)}"
            run = self._decided.make("event", self._time_of(tick, events), now, RunInput())
            self._pass_over(run, RunStatus.DROPPED, reason, now)

    def _drop_hits(self, reason: str, now: int) -> None:
        """Drop, on record, the statuses and ticks that wait for the rest of the trigger."""
        state = self.trigger_state
        if spans := list(state.joins):
            reason += f" for {spans[0]}" + (f" and {len(spans) - 1} more" if spans[1:] else "")
        time = RunTime.at(state.tick or now)
        if self.gathered and not state.tick:
            time = time_of_events(self.gathered)
        self._pass_over(
            self._decided.make("event", time, now, RunInput()), RunStatus.DROPPED, reason, now
        )
        hits = [hits * (at in state.counting) for at, hits in enumerate(state.hits)]
        state.clear_hits()
        state.hits, state.joins, state.match = hits, {}, ""
        self.gathered = _partitions(self.gathered)

    def _time_of(self, tick: int | None, events: Sequence[Event]) -> RunTime:
        """The time of a run that a tick, some events, or both have fired."""
        assert self.plan
        if tick is None:
            time = time_of_events(events)
            return time._replace(zone=self.plan.zone or time.zone)
        state = self.trigger_state
        if isinstance(clock := self.plan.trigger, Timetable):
            (before, expected), self._last_step = self._last_step, (tick, state.next_ticks[0])
            if tick == expected:
                return RunTime(tick, before, tick, clock.zone_name)
            return time_of_tick(clock, tick, state.anchor)
        clocks = [clock for _, clock in self._clocks]
        ticked = (one for one in clocks if one.next_after(tick - 1, state.anchor) == tick)
        time = time_of_tick(next(ticked, clocks[0]), tick, state.anchor)
        return time._replace(zone=self.plan.zone or time.zone)

    @property
    def _is_one_clock(self) -> bool:
        return self.plan is not None and isinstance(self.plan.trigger, Timetable)

    def _queue(self, run: Run, now: int) -> None:
        if len(self.waiting) >= MOST_WAITING:
            self._pass_over(run, RunStatus.SKIPPED, f"{MOST_WAITING:,} runs were waiting", now)
        else:
            reason = "it is behind runs that fired earlier" if self.waiting else ""
            self.waiting.append(self._decided.record(replace(run, reason=reason)))

    def _launch(self, run: Run, now: int) -> None:
        self.trigger_state.last_launch = now
        self._decided.record(replace(run, status=RunStatus.RUNNING, started_at=now, reason=""))

    def _skip(
        self, first: int, last: int | None, reason: str, now: int, *, unique: bool = True
    ) -> None:
        """Record a stretch of skipped ticks as one run, since there may be millions."""
        run = self._decided.make("tick", RunTime.at(first), now, RunInput())
        if last is not None and last > first:
            run = replace(run, through=last)
            reason += f": this tick and all until {to_datetime(last):%Y-%m-%d %H:%M:%S} UTC"
        tick = self._unique(first) if unique and self._is_one_clock else None
        self._pass_over(replace(run, tick=tick), RunStatus.SKIPPED, reason, now)

    def _pass_over(self, run: Run, status: RunStatus, reason: str, now: int) -> None:
        self._decided.record(
            replace(
                run, status=status, reason=reason, open=False, finished_at=now, input=RunInput()
            )
        )
        self.inherit(run, now)

    def inherit(self, run: Run, now: int) -> None:
        """Hand the partitions of a run that did not act to the next one."""
        if not (partitions := _partitions(run.input.events)):
            return
        if self.plan and self.trigger_state.match:
            # They are for one day or hour, so only a later run for that one may have them.
            self.gathered = partitions + self.gathered
            self._joins.add(partitions, now)
        elif self.waiting:
            later = self.waiting[0]
            events = {event.key: event for event in (*partitions, *later.input.events)}
            inputs = replace(later.input, events=tuple(events.values()))
            later = replace(later, input=inputs)
            if self.plan and not self._clocks and later.cause == "event":
                later = later.dated(self._time_of(None, inputs.events))
            self.waiting[0] = self._decided.record(later)
        else:
            self.gathered = partitions + self.gathered


def _partitions(events: Iterable[Event]) -> list[Event]:
    return [event for event in events if event.kind == "partition"]
