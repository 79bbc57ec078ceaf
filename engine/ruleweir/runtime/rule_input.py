"""The way from the broker to runs, for one shard of a rule that has a spool."""

from ruleweir.rules.schedules import AbsenceSchedule
from ruleweir.runtime.batching.batcher import Batcher
from ruleweir.runtime.batching.shard_spool import ShardSpool
from ruleweir.runtime.current_rule import CurrentRule
from ruleweir.runtime.health import Health
from ruleweir.runtime.ingest.absence import AbsenceWatch
from ruleweir.runtime.ingest.admission import Admission
from ruleweir.runtime.ingest.intake import Intake, Subscription
from ruleweir.runtime.ingest.pressure import BackPressure
from ruleweir.runtime.ingest.tail import Tail
from ruleweir.runtime.services import Services


class RuleInput:
    """Starts and stops a shard's intake and its absence watch, as the rule changes."""

    def __init__(
        self,
        services: Services,
        current: CurrentRule,
        health: Health,
        shard: ShardSpool,
        batcher: Batcher,
    ) -> None:
        assert shard.spool
        self.batcher = batcher
        self.admission = Admission(
            services,
            current,
            shard.spool,
            shard.hops,
            shard.keys,
            Tail(services, current),
            lambda: self._watch,
        )
        self.intake: Intake | None = None
        self._watch: AbsenceWatch | None = None
        self._services, self._current, self._health = services, current, health

    async def stop_intake_unless(self, wanted: Subscription | None, *, is_edited: bool) -> None:
        """An edit starts a new watch from what is stored, so nothing may be heard meanwhile."""
        if self.intake and ((is_edited and self._watch) or self.intake.subscription != wanted):
            await self.intake.stop()
            self.intake = None

    def start_intake(self, wanted: Subscription | None) -> None:
        if wanted and not self.intake:
            key, spool = self._current.rule.key, self.admission.spool
            pressure = BackPressure(self._services, key, spool, self.batcher.parked_bytes)
            self.intake = Intake(self.admission, self._health, wanted, pressure, self.batcher.wake)

    async def watch(self, schedule: object, since: int) -> None:
        """Watch for silence if this schedule asks for it, and otherwise stop watching."""
        if self._watch and self._watch.schedule is not schedule:
            self._watch.stop()
            self._watch = None
        if isinstance(schedule, AbsenceSchedule) and not self._watch:
            self._watch = await AbsenceWatch.start(
                self._services, self._current, schedule, since, self._is_caught_up
            )

    def stop_making_runs(self) -> None:
        self.batcher.stop()
        if self._watch:
            self._watch.stop()

    async def is_idle(self) -> bool:
        batcher, intake = self.batcher, self.intake
        return bool(intake and batcher.is_empty and await intake.is_drained() and batcher.is_empty)

    async def _is_caught_up(self) -> bool:
        return self.intake is not None and await self.intake.is_caught_up()
