"""Reports a rule as late when a deadline passes and its run has not completed."""

import asyncio
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from ruleweir import log
from ruleweir.action import Failure
from ruleweir.core.agenda import Agenda
from ruleweir.core.clock_steps import is_ahead
from ruleweir.core.deadlines import Deadline, Due
from ruleweir.errors import describe
from ruleweir.model import Change, Run, RunStatus, to_datetime
from ruleweir.runtime.current_rule import CurrentRule
from ruleweir.runtime.health import Health
from ruleweir.runtime.retrying import RetryLoop
from ruleweir.runtime.runs.announcer import Announcer
from ruleweir.runtime.runs.failover import Failover
from ruleweir.runtime.services import Services

# The clock may jump while we sleep.
_LOOK_SECONDS = 0.5
_PAGE = 200


class _Stored(msgspec.Struct, frozen=True):
    reported: int = 0
    """The last deadline that was missed."""
    owed: Run | None = None
    """Its record, until `failover` has run for it."""


class DeadlineWatch:
    """Watches one rule's deadlines on the worker that has its lease, so only one reports each.

    A missed deadline is stored before `failover` runs. A crash then repeats `failover` with the
    same idempotency key, and never the report.
    """

    def __init__(
        self,
        services: Services,
        current: CurrentRule,
        health: Health,
        announcer: Announcer,
        failover: Failover,
        agenda: Agenda,
    ) -> None:
        self.is_reporting = False
        self._services, self._current, self._health = services, current, health
        self._announcer, self._failover, self._agenda = announcer, failover, agenda
        self._key = f"deadline:{agenda.rule}"
        self._deadline: Deadline | None = None
        self._checked = 0
        self._next_at: int | None = 0
        self._stored: _Stored | None = None
        retries = RetryLoop(lambda error: health.report("deadline", describe(error)))
        self._task = services.spawn(retries.run(self._look))

    def follow(self, deadline: Deadline | None, changed_at: int) -> None:
        """Watch these deadlines, from the rule's last change on."""
        self._deadline, self._checked, self._next_at = deadline, max(self._checked, changed_at), 0

    def stop(self) -> None:
        self._task.cancel()
        self._health.clear("deadline")

    async def _look(self) -> bool:
        services = self._services
        if self._stored is None:
            _, value = await services.in_worker(services.store.load, self._key)
            self._stored = msgspec.convert(value or {}, _Stored)
            self._checked = max(self._checked, self._stored.reported)
        if self._stored.owed:
            await self._fail_over(self._stored.owed)
        if is_ahead(self._checked, now := services.clock()):
            self._checked, self._next_at = now, 0
        deadline = self._deadline
        if deadline and self._agenda.plan and self._next_at is not None and now >= self._next_at:
            await self._check(deadline, now)
        self._health.clear("deadline")
        if not self._stored.owed:
            await asyncio.sleep(_LOOK_SECONDS)
        return True

    async def _check(self, deadline: Deadline, now: int) -> None:
        services, state = self._services, self._agenda.trigger_state
        due = deadline.latest(self._checked, state.hears_from, now, state.anchor)
        has_ended = deadline.after_tick and state.next_ticks == [None]
        # A chain that starts on weekdays owes no run at the weekend.
        is_owed = due and (
            deadline.after_tick or self._agenda.origin.may_fire_between(due.time.start, due.at)
        )
        if due and is_owed and not (has_ended and due.time.logical > state.last_tick):
            completed = self._completed_since(due.time.start)
            if await services.in_worker(deadline.is_met, due, completed, state.anchor):
                services.notices.clear(self._agenda.rule, "late")
            else:
                await self._report(deadline, due, now)
        self._checked = max(self._checked, due.at if due else 0)
        if deadline is self._deadline:
            self._next_at = deadline.next_after(now, state.anchor)

    def _completed_since(self, moment: int) -> Iterator[Run]:
        """It blocks."""
        store, rule, before = self._services.store, self._agenda.rule, ""
        while runs := store.history(rule, _PAGE, status=RunStatus.COMPLETED, before=before):
            yield from runs
            if runs[-1].created_at < moment:
                return
            before = runs[-1].id

    async def _report(self, deadline: Deadline, due: Due, now: int) -> None:
        services, rule = self._services, self._current.rule
        moment = to_datetime(due.at).astimezone(deadline.clock.zone)
        reason = f"its run had not completed by the deadline, {moment:%Y-%m-%d %H:%M:%S %Z}"
        run = Run(services.new_id(), rule.key, "deadline", 0, RunStatus.LATE, now)
        run = replace(run, open=False, finished_at=now, reason=reason).dated(due.time)
        self.is_reporting, self._stored = True, _Stored(due.at, run)
        events = self._announcer.statuses(run, "LATE")
        await services.commit(
            Change(new_runs=[run], events=events, saves={self._key: self._stored})
        )
        log.warning("run.late", rule=rule.name, run=run.id, reason=reason)
        text = f"{reason}. Look at its history, and at the rules that it waits for."
        services.notices.report(rule.key, "late", text, count=1)

    async def _fail_over(self, run: Run) -> None:
        assert self._stored
        services, done = self._services, replace(self._stored, owed=None)
        self.is_reporting, change = True, Change(saves={self._key: done})
        failure = Failure("deadline", run.reason)
        said = await self._failover.perform(run, failure, change)
        change.runs.append(replace(run, failover=said))
        await services.commit(change)
        self.is_reporting, self._stored = False, done
