"""One rule in the engine: its intake, window, schedule and runs, in step with its definition."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

from ruleweir import log
from ruleweir.core.agenda import Agenda
from ruleweir.core.windows import Window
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
from ruleweir.model.ports import Spool
from ruleweir.rules.rule import Rule
from ruleweir.rules.schedules import AbsenceSchedule
from ruleweir.runtime.batching.batcher import Batcher
from ruleweir.runtime.cluster.heartbeat import Membership
from ruleweir.runtime.current_rule import CurrentRule
from ruleweir.runtime.health import Health
from ruleweir.runtime.ingest.absence import AbsenceWatch
from ruleweir.runtime.ingest.admission import Admission
from ruleweir.runtime.ingest.intake import Intake, Subscription
from ruleweir.runtime.ingest.pressure import BackPressure
from ruleweir.runtime.ingest.replay import Replays
from ruleweir.runtime.runs.instances import Instances
from ruleweir.runtime.runs.maintenance import ActionMaintenance
from ruleweir.runtime.runs.runner import Runner
from ruleweir.runtime.runs.state_lock import StateLock
from ruleweir.runtime.scheduling.event_feed import Listeners
from ruleweir.runtime.scheduling.schedule import Schedule
from ruleweir.runtime.scheduling.scheduler import Scheduler
from ruleweir.runtime.services import Services, pause
from ruleweir.runtime.workplace import Workplace

UNBIND_AFTER_MS = 86_400_000
_RUN_GRACE_SECONDS = 4
SpoolOpener = Callable[[str, int, int], Spool]
"""Opens a spool, given its rule, its shard, and how many of its messages are in runs."""


class LiveRule:
    """It changes in a task of its own, so a slow change to one rule delays no other."""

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
        resting: StoredProgress,
    ) -> None:
        self.shard = shard
        self._services = services
        self._scheduler = scheduler
        self._listeners = listeners
        self._membership = membership
        self._open_spool = open_spool
        self._batched = resting.batched
        self._health = Health(services, (stored.key, shard), stored.name)
        self._place = Workplace(
            services,
            CurrentRule(rule, shard),
            self._health,
            Instances(services),
            StateLock(services, stored.key),
            Replays(services),
        )
        self._runner = Runner(self._place, self._on_run_end)
        self._schedule: Schedule | None = None
        self._batcher: Batcher | None = None
        self._admission: Admission | None = None
        self._intake: Intake | None = None
        self._watch: AbsenceWatch | None = None
        self._caretaker: ActionMaintenance | None = None
        self._commands: deque[Command] = deque()
        self._changed = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._retry_parked = False
        self._sidelined = membership.is_draining
        self.update(stored, rule)
        self._adopt(resting.open_runs)

    @property
    def ready(self) -> bool:
        if self.stored.status != "Running" or self._rule.input is None:
            return True
        return (
            self._intake is not None
            and self._intake.subscription == self._subscription()
            and self._intake.ready
        )

    @property
    def holds(self) -> bool:
        """It has the rule's lease, and so its agenda."""
        return self._schedule is not None

    def update(self, stored: StoredRule, rule: Rule) -> None:
        """The agenda follows at once, so that no event falls between two versions."""
        self.stored, self._rule = stored, rule
        if rule.input:
            in_order = bool(rule.order_key)
            self._topology = rule.input.topology(stored.key, self.shard, in_order=in_order)
        self._health.name, self._place.current.shards = stored.name, stored.shards
        if schedule := self._schedule:
            schedule.follow(stored, rule)
            self._listeners.listen(schedule, stored.hears if schedule.agenda.plan else ())
        self._wake()

    def hold(self, held: LeasedState) -> None:
        waiting = [run for run in held.open_runs if run.status is RunStatus.WAITING]
        agenda = Agenda(self.stored.key, held.memory, held.gathered, waiting, self._services.new_id)
        self._schedule = Schedule(agenda, self._place, self._runner, self._membership, self._wake)
        self._schedule.heard = held.heard or 0
        self._adopt([run for run in held.open_runs if run.status is not RunStatus.WAITING])
        self.update(self.stored, self._rule)

    def let_go(self, change: Change) -> bool:
        """Give up the agenda, unless that would cut into a run or the order of messages."""
        assert self._schedule
        reads = self._intake and self._intake.subscription.consume
        if self._rule.has_one_reader and (reads or (self._batcher and self._batcher.is_busy)):
            return False
        if self._commands or not self._schedule.ready or not self._runner.disown():
            return False
        self._schedule.hand_over(change)
        self._listeners.listen(self._schedule, ())
        self._scheduler.drop(self._schedule)
        self._schedule = None
        self._wake()
        return True

    def sideline(self, sidelined: bool) -> None:
        """A rule that is sidelined takes no more messages here, and finishes those that it has."""
        if sidelined != self._sidelined:
            self._sidelined = sidelined
            self._wake()

    def gauge(self) -> Callable[[], Gauge] | None:
        return self._batcher.gauge() if self._batcher else None

    def command(self, command: Command) -> None:
        self._commands.append(command)
        self._wake()

    def stop(self) -> Awaitable[None] | None:
        """What is left to wait for, if anything is."""
        if self._task:
            self._task.cancel()
        if self._batcher:
            self._batcher.stop()
        if self._watch:
            self._watch.stop()
        self._converge_caretaker(wanted=False)
        return self._wind_down() if self._place.spool or self._runner.has_work else None

    async def _wind_down(self) -> None:
        stopping = [self._runner.stop(_RUN_GRACE_SECONDS)]
        await asyncio.gather(*stopping, *([self._intake.stop()] if self._intake else []))
        if self._place.spool:
            await self._services.in_worker(self._place.spool.close)

    def _adopt(self, runs: list[Run]) -> None:
        stored = self.stored
        self._runner.adopt(runs)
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
        turn = (self.holds or not rule.has_one_reader) and not self._sidelined
        consume = turn and stored.status == "Running"
        return Subscription(self._topology, consume, rule.starts_at, rule.input.start)

    def _until_unbinding(self) -> float | None:
        stored = self.stored
        left = stored.changed_at + UNBIND_AFTER_MS - self._services.clock()
        lingers = stored.has_spool and stored.lifecycle in (Lifecycle.REMOVED, Lifecycle.ARCHIVED)
        return left / 1000 if lingers and left > 0 else None

    def _on_run_end(self) -> None:
        if self._batcher:
            self._batcher.wake()
        if self._caretaker:
            self._caretaker.stir()
        if self._schedule and self._schedule.agenda.waiting:
            self._scheduler.stir(self._schedule)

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
        services, place, stored, rule = self._services, self._place, self.stored, self._rule
        if stored.has_spool and place.spool is None:
            place.spool = await services.in_worker(
                self._open_spool, stored.key, self.shard, self._batched
            )
            window = Window(rule.schedule.window_policy(), self._batched)
            self._batcher = Batcher(place, place.spool, self._runner, window)
            self._admission = Admission(
                services, place.current, place.spool, place.hops, lambda: self._watch
            )
            place.give_back = self._batcher.give_back
        # A new watch starts from what is stored, so nothing may be heard meanwhile.
        rewatch = self._watch and rule is not place.rule
        if self._intake and (rewatch or self._intake.subscription != self._subscription()):
            await self._intake.stop()
            self._intake = None
        if rule is not place.rule or self._retry_parked:
            self._retry_parked = False
            await self._runner.edit(rule)
        listens = stored.status == "Running" and self.holds and not self._sidelined
        await self._converge_watch(rule.schedule if listens else None)
        if self._changed.is_set():
            return  # It has changed again meanwhile.
        retired = stored.lifecycle is not Lifecycle.ACTIVE or self._sidelined
        if self._admission and self._batcher:
            self._start_intake(self._admission, self._batcher)
            self._batcher.configure(
                rule.schedule.window_policy(), draining=retired or rule.input is None
            )
        self._converge_caretaker(
            wanted=ActionMaintenance.has_work_with(rule)
            and not retired
            and rule.status != "Created"
        )
        self._runner.set_active(stored.status == "Running" or retired)
        if schedule := self._schedule:
            schedule.batcher, schedule.ready = self._batcher, True
            self._scheduler.stir(schedule)
        while self._commands and self.stored is stored:
            await self._obey(self._commands[0])
            self._commands.popleft()
        if schedule and schedule.agenda.is_spent:
            await services.in_worker(self._archive, stored)

    async def _converge_watch(self, schedule: object) -> None:
        if self._watch and self._watch.schedule is not schedule:
            self._watch.stop()
            self._watch = None
        if isinstance(schedule, AbsenceSchedule) and not self._watch:
            self._watch = await AbsenceWatch.start(
                self._services,
                self._place.current,
                schedule,
                self.stored.running_since,
                self._is_caught_up,
            )

    async def _is_caught_up(self) -> bool:
        return self._intake is not None and await self._intake.is_caught_up()

    def _start_intake(self, admission: Admission, batcher: Batcher) -> None:
        if self._intake is None and (wanted := self._subscription()):
            pressure = BackPressure(
                self._services, self.stored.key, admission.spool, batcher.parked_bytes
            )
            self._intake = Intake(admission, self._health, wanted, pressure, batcher.wake)

    def _converge_caretaker(self, *, wanted: bool) -> None:
        if self._caretaker and not (wanted and self._caretaker.rule is self._place.rule):
            self._caretaker.stop()
            self._caretaker = None
        if wanted and not self._caretaker:
            self._caretaker = ActionMaintenance(self._place, self._is_idle)

    async def _is_idle(self) -> bool:
        batcher, intake = self._batcher, self._intake
        return bool(
            batcher
            and intake
            and batcher.is_empty
            and await intake.is_drained()
            and batcher.is_empty
        )

    async def _obey(self, command: Command) -> None:
        log.info(f"command.{command.kind}", rule=self.stored.name)
        change, arguments = Change(handled=[command.id]), command.arguments
        match command.kind:
            case "flush" if self._batcher:
                return self._batcher.flush(command)
            case "replay" if self._admission and self._batcher:
                return await self._place.replays.replay(
                    self._admission, command, self._batcher.wake
                )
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
