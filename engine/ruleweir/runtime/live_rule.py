"""One rule in the engine: its intake, window, schedule and runs, in step with its definition."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

from ruleweir import log
from ruleweir.errors import RuleweirError, describe
from ruleweir.model import (
    Change,
    Command,
    Gauge,
    LeasedState,
    Lifecycle,
    Run,
    RunStatus,
    StoredProgress,
    StoredRule,
)
from ruleweir.rules.rule import Rule
from ruleweir.rules.schedules import Triggered
from ruleweir.runtime.batching.batcher import Batcher
from ruleweir.runtime.batching.shard_spool import ShardSpool, SpoolOpener
from ruleweir.runtime.cluster.heartbeat import Membership
from ruleweir.runtime.current_rule import CurrentRule
from ruleweir.runtime.health import Health
from ruleweir.runtime.ingest.intake import Intake, Subscription
from ruleweir.runtime.rule_input import RuleInput
from ruleweir.runtime.runs.maintenance import ActionMaintenance
from ruleweir.runtime.runs.rule_actions import RuleActions
from ruleweir.runtime.runs.runner import Runner
from ruleweir.runtime.scheduling.deadline_watch import DeadlineWatch
from ruleweir.runtime.scheduling.event_feed import Listeners
from ruleweir.runtime.scheduling.schedule import Schedule
from ruleweir.runtime.scheduling.scheduler import Scheduler
from ruleweir.runtime.services import Services, pause

UNBIND_AFTER_MS = 86_400_000
_RUN_GRACE_SECONDS = 4


class LiveRule:
    """Builds the parts of one shard of a rule, and tells them of edits, leases and commands.

    It does so in a task of its own, so a slow change to one rule delays no other.
    """

    def __init__(
        self,
        services: Services,
        scheduler: Scheduler,
        listeners: Listeners,
        membership: Membership,
        open_spool: SpoolOpener,
        stored: StoredRule,
        rule: Rule,
        shard: int,
        progress: StoredProgress,
    ) -> None:
        self.shard = shard
        self._services, self._scheduler, self._listeners = services, scheduler, listeners
        self._membership, self._open_spool = membership, open_spool
        self._current = current = CurrentRule(rule, shard)
        self._health = health = Health(services, (stored.key, shard), stored.name)
        self._spool = spool = ShardSpool(services, current, progress.batched)
        self._actions = RuleActions(services, current, spool)
        self._runner = Runner(services, current, health, spool, self._actions, self._on_run_end)
        self._schedule: Schedule | None = None
        self._input: RuleInput | None = None
        self._maintenance: ActionMaintenance | None = None
        self._deadlines: DeadlineWatch | None = None
        self._commands: deque[Command] = deque()
        self._changed = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._retry_parked = False
        self._draining = membership.is_draining
        self.update(stored, rule)
        self._adopt(progress.open_runs)

    @property
    def ready(self) -> bool:
        if self.stored.status != "Running" or self._rule.input is None:
            return True
        intake = self._intake
        return intake is not None and intake.subscription == self._subscription() and intake.ready

    @property
    def _intake(self) -> Intake | None:
        return self._input.intake if self._input else None

    @property
    def has_lease(self) -> bool:
        return self._schedule is not None

    def update(self, stored: StoredRule, rule: Rule) -> None:
        """The agenda follows at once, so that no event falls between two versions."""
        self.stored, self._rule = stored, rule
        if rule.input:
            in_order = bool(rule.order_key)
            self._topology = rule.input.topology(stored.key, self.shard, in_order=in_order)
        self._health.name, self._current.shards = stored.name, stored.shards
        if schedule := self._schedule:
            schedule.follow(stored, rule)
            self._listeners.listen(schedule, stored.hears if schedule.agenda.plan else ())
        self._wake()

    def take_lease(self, lease: LeasedState) -> None:
        self._schedule = Schedule(
            self._services,
            self._current,
            self._spool,
            self._runner,
            self._actions.announcer,
            self._membership,
            lease,
            self._wake,
        )
        self._adopt([run for run in lease.open_runs if run.status is not RunStatus.WAITING])
        self.update(self.stored, self._rule)

    def release_lease(self, change: Change) -> bool:
        """Give up the agenda, unless that would cut into a run or the order of messages."""
        assert self._schedule
        reads = self._intake and self._intake.subscription.consume
        if self._rule.has_one_reader and (reads or (self._input and self._input.batcher.is_busy)):
            return False
        if self._runner.failover.is_waiting:
            return False
        if self._deadlines and self._deadlines.is_reporting:
            return False
        if self._commands or not self._schedule.ready or not self._runner.order.disown():
            return False
        self._converge_deadlines(wanted=False)
        self._schedule.hand_over(change)
        self._listeners.listen(self._schedule, ())
        self._scheduler.drop(self._schedule)
        self._schedule = None
        self._wake()
        return True

    def set_draining(self, draining: bool) -> None:
        """A draining rule takes no more messages here, and finishes those that it has."""
        if draining != self._draining:
            self._draining = draining
            self._wake()

    def gauge(self) -> Callable[[], Gauge] | None:
        return self._input.batcher.gauge() if self._input else None

    def command(self, command: Command) -> None:
        self._commands.append(command)
        self._wake()

    def stop(self) -> Awaitable[None] | None:
        """What is left to wait for, if anything is."""
        if self._task:
            self._task.cancel()
        if self._input:
            self._input.stop_making_runs()
        self._converge_maintenance(wanted=False)
        self._converge_deadlines(wanted=False)
        return self._wind_down() if self._input or self._runner.has_work else None

    async def _wind_down(self) -> None:
        stopping = [self._runner.stop(_RUN_GRACE_SECONDS)]
        await asyncio.gather(*stopping, *([self._intake.stop()] if self._intake else []))
        if self._spool.spool:
            await self._services.in_worker(self._spool.spool.close)

    def _adopt(self, runs: list[Run]) -> None:
        stored = self.stored
        self._runner.order.adopt(runs)
        # The rule was edited while no engine had these runs, after they had failed.
        self._retry_parked |= stored.lifecycle is Lifecycle.ACTIVE and any(
            run.parked and (run.finished_at or 0) < stored.changed_at for run in runs
        )

    def _wake(self) -> None:
        self._changed.set()
        if self._task is None or self._task.done():
            self._task = self._services.spawn(self._follow())

    def _subscription(self) -> Subscription | None:
        rule, stored = self._rule, self.stored
        if stored.lifecycle is not Lifecycle.ACTIVE and self._until_unbinding() is None:
            return Subscription(None)
        if rule.status == "Created":
            return None
        if rule.input is None:
            return Subscription(None)
        may_read = (self.has_lease or not rule.has_one_reader) and not self._draining
        consume = may_read and stored.status == "Running"
        return Subscription(self._topology, consume, rule.starts_at, rule.input.start)

    def _until_unbinding(self) -> float | None:
        stored = self.stored
        left = stored.changed_at + UNBIND_AFTER_MS - self._services.clock()
        lingers = stored.has_spool and stored.lifecycle in (Lifecycle.REMOVED, Lifecycle.ARCHIVED)
        return left / 1000 if lingers and left > 0 else None

    def _on_run_end(self) -> None:
        if self._input:
            self._input.batcher.wake()
        if self._maintenance:
            self._maintenance.wake()
        if self._schedule and self._schedule.agenda.waiting:
            self._scheduler.look_at(self._schedule)

    async def _follow(self) -> None:
        while self._changed.is_set():
            self._changed.clear()
            wait = self._until_unbinding()
            try:
                await self._converge()
                self._health.clear("rule")
            except (OSError, RuleweirError) as error:
                self._health.report("rule", describe(error))
                wait = 5
            if wait:
                await pause(self._changed, min(wait, 60))
                self._changed.set()

    async def _converge(self) -> None:
        services, current, stored, rule = self._services, self._current, self.stored, self._rule
        policy = rule.schedule.window_policy
        if stored.has_spool and not self._input:
            spool, health, announcer = self._spool, self._health, self._actions.announcer
            await spool.open(self._open_spool, policy())
            batcher = Batcher(services, stored.key, health, spool, self._runner, announcer)
            self._input = RuleInput(services, current, health, spool, batcher)
        is_edited = rule is not current.rule
        if self._input:
            await self._input.stop_intake_unless(self._subscription(), is_edited=is_edited)
        if is_edited or self._retry_parked:
            self._retry_parked = False
            current.replace(rule)
            await self._runner.follow_edit()
        if self._input:
            listens = stored.status == "Running" and self.has_lease and not self._draining
            await self._input.watch(rule.schedule if listens else None, self.stored.running_since)
        if self._changed.is_set():
            return  # It has changed again meanwhile.
        retired = stored.lifecycle is not Lifecycle.ACTIVE or self._draining
        if self._input:
            self._input.start_intake(self._subscription())
            self._input.batcher.configure(policy(), draining=retired or rule.input is None)
        self._converge_maintenance(
            wanted=ActionMaintenance.has_work_with(rule)
            and not retired
            and rule.status != "Created"
        )
        self._runner.set_active(stored.status == "Running" or retired)
        self._converge_deadlines(wanted=True)
        if schedule := self._schedule:
            schedule.ready = True
            self._scheduler.look_at(schedule)
        while self._commands and self.stored is stored:
            await self._obey(self._commands[0])
            self._commands.popleft()
        if schedule and schedule.agenda.is_spent:
            await services.in_worker(self._archive, stored)

    def _converge_maintenance(self, *, wanted: bool) -> None:
        if self._maintenance and not (wanted and self._maintenance.rule is self._current.rule):
            self._maintenance.stop()
            self._maintenance = None
        if wanted and not self._maintenance:
            self._maintenance = ActionMaintenance(
                self._services, self._current.rule, self._health, self._actions, self._is_idle
            )

    def _converge_deadlines(self, *, wanted: bool) -> None:
        written = self._current.rule.schedule
        deadline = written.deadlines() if wanted and isinstance(written, Triggered) else None
        if deadline and self._schedule and not self._deadlines:
            self._deadlines = DeadlineWatch(
                self._services,
                self._current,
                self._health,
                self._actions.announcer,
                self._runner.failover,
                self._schedule.agenda,
            )
        if self._deadlines and wanted:
            self._deadlines.follow(deadline, self.stored.changed_at)
        elif self._deadlines:
            self._deadlines.stop()
            self._deadlines = None

    async def _is_idle(self) -> bool:
        if self._input and self._rule.input:
            return await self._input.is_idle()
        # With no input, all its runs are made where its lease is.
        agenda = self._schedule and self._schedule.agenda
        return bool(agenda and not agenda.waiting and not self._runner.order.running())

    async def _obey(self, command: Command) -> None:
        if command.kind != "tail":  # It is repeated every few seconds.
            log.info(f"command.{command.kind}", rule=self.stored.name)
        change, arguments = Change(handled=[command.id]), command.arguments
        match command.kind:
            case "flush" if self._input:
                return self._input.batcher.flush(command)
            case "replay" if self._input:
                admission, wake = self._input.admission, self._input.batcher.wake
                return await self._spool.replays.replay(admission, command, wake)
            case "tail" if self._input:
                return await self._input.admission.tail.show(command)
            case "failover":
                return self._runner.failover.resume(command)
            case "retry":
                return await self._runner.retry(change, arguments.get("run"))
            case "cancel" if not (self._schedule and self._schedule.cancel(arguments["run"])):
                await self._runner.cancel(arguments["run"])
        if self._schedule:
            self._schedule.obey(command, self._rule)
        return await self._scheduler.settle([self._schedule] if self._schedule else [], change)

    def _archive(self, spent: StoredRule) -> None:
        def archived(_: str, stored: StoredRule | None) -> StoredRule | None:
            if stored != spent:
                return None  # Someone has edited it since.
            now = self._services.clock()
            return spent.revised(now, lifecycle=Lifecycle.ARCHIVED, changed_at=now)

        if self._services.store.revise_rules([spent.key], archived):
            log.info("rule.archived", rule=spent.name)
