"""Carries out one rule's agenda."""

from collections.abc import Awaitable, Callable, Iterable

import msgspec
from msgspec.structs import replace

from ruleweir import log
from ruleweir.core.agenda import Agenda
from ruleweir.core.periods import time_asked
from ruleweir.core.placement import nodes_with
from ruleweir.core.triggers import leaves
from ruleweir.language.fields import is_whole_day, parse_time
from ruleweir.model import (
    NO_INPUT,
    Change,
    Command,
    Counters,
    Event,
    LeasedState,
    Lifecycle,
    Run,
    RunStatus,
    RunTime,
    ShardId,
    StoredRule,
    to_datetime,
)
from ruleweir.rules.rule import Rule
from ruleweir.runtime.batching.shard_spool import ShardSpool
from ruleweir.runtime.cluster.heartbeat import Membership
from ruleweir.runtime.current_rule import CurrentRule
from ruleweir.runtime.runs.announcer import Announcer
from ruleweir.runtime.runs.runner import Runner
from ruleweir.runtime.services import Services


class Schedule:
    """One rule's agenda, on the worker that has its lease. It turns due ticks into runs."""

    def __init__(
        self,
        services: Services,
        current: CurrentRule,
        shard: ShardSpool,
        runner: Runner,
        announcer: Announcer,
        membership: Membership,
        lease: LeasedState,
        on_spent: Callable[[], None],
    ) -> None:
        waiting = [run for run in lease.open_runs if run.status is RunStatus.WAITING]
        self.agenda = agenda = Agenda(
            current.rule.key,
            lease.trigger_state,
            lease.gathered,
            waiting,
            services.new_id,
            services.lineage,
        )
        self.heard = lease.heard or 0
        """The number of the last event that it has had, as far as the store is told."""
        self.ready = False
        """The rule's spool and actions are those of its present version, so runs may launch."""
        self._services, self._current, self._shard = services, current, shard
        self._runner, self._announcer, self._membership = runner, announcer, membership
        self._on_spent = on_spent
        self._spent = False
        self._saved = agenda.gathered
        self._saved_count = len(agenda.gathered)
        self._saved_state: tuple[str, int | None] = (agenda.trigger_state.encoded(), -1)

    def follow(self, stored: StoredRule, rule: Rule) -> None:
        agenda, now = self.agenda, self._services.clock()
        if stored.status == "Running" and rule.plan:
            agenda.follow(rule.plan, stored.version, stored.changed_at, stored.running_since, now)
        else:
            what = "changed" if stored.status in ("Running", "Created") else stored.status.lower()
            agenda.halt(f"the rule was {what}", now)
        if stored.lifecycle is Lifecycle.DELETED:
            agenda.forget()
        self.ready = False

    def obey(self, command: Command, rule: Rule) -> None:
        now, arguments = self._services.clock(), command.arguments
        if command.kind == "trigger":
            given = rule.plan.input if rule.plan else NO_INPUT
            if "payload" in arguments:
                given = replace(given, payload=arguments["payload"])
            time = self._time_asked(arguments.get("for"), rule, now)
            self.agenda.trigger(arguments["run"], given, time, now)
        elif command.kind == "backfill" and "partitions" in arguments:
            groups = msgspec.convert(arguments["partitions"], list[list[Event]])
            self.agenda.backfill_partitions(groups, now)
        elif command.kind == "backfill":
            self.agenda.backfill(arguments["ticks"], now)

    def _time_asked(self, written: str | None, rule: Rule, now: int) -> RunTime:
        """The time of a run that is triggered by hand, by the clock that its rule goes back to."""
        _, clock, anchor, _ = self._services.lineage.origin(self.agenda.rule)
        zone = rule.plan.zone if rule.plan else ""
        if rule.plan and clock in leaves(rule.plan.trigger):
            anchor = self.agenda.trigger_state.anchor
        if written is None:
            return time_asked(to_datetime(now), clock, anchor, zone)
        return time_asked(parse_time(written), clock, anchor, zone, whole_day=is_whole_day(written))

    def cancel(self, run_id: str) -> bool:
        """False unless the run was waiting."""
        return self.agenda.cancel(run_id, self._services.clock())

    @staticmethod
    def commit_and_launch(
        services: Services, schedules: Iterable["Schedule"], change: Change
    ) -> Awaitable[None]:
        """Commit what the agendas have decided as part of a change, and launch their new runs."""
        now = services.clock()
        decided = [(schedule, schedule._record(change, now)) for schedule in schedules]
        recorded = services.commit(change)
        for schedule, runs in decided:
            for run in runs:
                schedule._runner.launch(run, recorded)
            if schedule.agenda.is_spent != schedule._spent:
                schedule._spent = not schedule._spent
                schedule._on_spent()
        return recorded

    def hand_over(self, change: Change) -> None:
        """Put the agenda into the change that gives up the lease. No further run starts here."""
        self.ready = False
        self._record(change, self._services.clock())

    def _record(self, change: Change, now: int) -> list[Run]:
        """Put into a change all that the agenda has decided. Returns the runs to launch."""
        agenda, launches = self.agenda, []
        if self.ready and agenda.waiting and agenda.review(now, self._runner.order.running()):
            for run in self._runner.replace_all():
                agenda.inherit(run, now)
        decisions = agenda.take_decisions()
        for runs, into in ((decisions.made, change.new_runs), (decisions.changed, change.runs)):
            for run in runs.values():
                if run.status is RunStatus.RUNNING:
                    launches.append(run := self._sealed(run, change))
                elif not run.open:
                    name = self._current.rule.name
                    log.info(f"run.{run.status.lower()}", rule=name, run=run.id, reason=run.reason)
                into.append(run)
        change.inputs += decisions.changed.values()
        if (state := (agenda.trigger_state.encoded(), agenda.due_at)) != self._saved_state:
            change.trigger_states[agenda.rule] = self._saved_state = state
        self._record_gathered(change)
        return launches

    def _sealed(self, run: Run, change: Change) -> Run:
        """Its batch is whatever has gathered by now."""
        if self._shard.spool:
            first, messages = self._shard.take_all()
            node = self._shard.id.node if messages else ""
            run = replace(run, first=first, messages=messages, node=node)
            change.commands += self._flushes(run)
        timed = run.cause == "tick"
        late = timed * max((run.started_at or 0) - run.logical_time, 0)
        change.progress.append(
            Counters(run.rule, batched=run.messages, runs=1, ticks=int(timed), late_ms=late)
        )
        change.events += self._announcer.statuses(run, "INITIALIZING", "RUNNING")
        return run

    def _flushes(self, run: Run) -> list[Command]:
        """The rule's other windows close too, each into a run of its own."""
        own = self._shard.id
        nodes = {own.node} | nodes_with(run.rule, self._membership.others)
        others = {ShardId(node, n) for node in nodes for n in range(self._current.shards)} - {own}
        fired = {"cause": run.cause, "time": list(run.time), "given": run.input}
        return [Command(run.rule, "flush", fired, *shard) for shard in others]

    def _record_gathered(self, change: Change) -> None:
        gathered, rule = self.agenda.gathered, self.agenda.rule
        added: Iterable[Event] = gathered[self._saved_count :]
        if gathered is not self._saved:
            before = {event.key for event in self._saved[: self._saved_count]}
            added = [event for event in gathered if event.key not in before]
            gone = before - {event.key for event in gathered}
            change.gathered.update(((rule, key), None) for key in gone)
        change.gathered.update(((rule, event.key), event) for event in added)
        self._saved, self._saved_count = gathered, len(gathered)
