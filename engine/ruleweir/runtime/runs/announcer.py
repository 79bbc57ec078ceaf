"""The events that a rule's runs raise."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from ruleweir.action import Partition, Result
from ruleweir.core.hops import SpooledHops
from ruleweir.language.secrets import seal
from ruleweir.model import Event, Run, RunTime
from ruleweir.runtime.current_rule import CurrentRule
from ruleweir.runtime.services import Services


@dataclass
class Announcer:
    services: Services
    current: CurrentRule
    hops: SpooledHops

    def hops_of(self, run: Run) -> int:
        """How many hops led to a run. One that the clock made is in no loop."""
        if run.tick is not None:
            return 0
        if events := run.input.events:
            return min(int(event.about.get("hops", 0)) for event in events)
        return self.hops.fewest(run.first, run.messages)

    def statuses(self, run: Run, *statuses: str) -> list[Event]:
        rule, common = self.current.rule, self._common(run, run.time)
        return [
            replace(
                common,
                id=self.services.new_id(),
                status=status,
                program_type="rule",
                application=rule.application,
                version=rule.version,
                reason=run.reason,
            )
            for status in statuses
        ]

    def partitions(self, run: Run, result: Result) -> list[Event]:
        """The events of an action's partitions, and then that of its watermark."""
        services, rule = self.services, self.current.rule
        events = [
            replace(
                self._common(run, _time_of(partition, run)),
                kind="partition",
                id=services.new_id(),
                dataset=partition.dataset,
                partition=seal(partition.name),
                path=seal(partition.path),
                late=bool(partition.late),
                timed=bool(partition.period and result.watermark),
                grown=partition.grown,
            )
            for partition in result.partitions
        ]
        if result.watermark:
            dataset, through = result.watermark
            watermark = Event(
                "watermark",
                services.new_id(),
                services.clock(),
                rule.name,
                dataset=dataset,
                namespace=rule.namespace,
                logical_time=through,
                formerly=rule.former_names,
            )
            events.append(watermark)
        return events

    def _common(self, run: Run, time: RunTime) -> Event:
        """An event with only the fields that all of a run's events have."""
        rule = self.current.rule
        return Event(
            "status",
            "",
            self.services.clock(),
            rule.name,
            namespace=rule.namespace,
            run=run.id,
            logical_time=time.logical,
            period_start=time.start,
            period_end=time.end,
            timezone=time.zone,
            about=self._about(run),
            formerly=rule.former_names,
            watchers=self._watchers(run),
        )

    def _watchers(self, run: Run) -> tuple[str, ...]:
        """The rules in a run's chain that hear any program. Hearing it would make them loop."""
        rule = self.current.rule
        own = (rule.key,) if rule.plan and rule.plan.hears_any_program else ()
        if not run.input.events:
            return own
        return tuple(sorted({*own}.union(*(event.watchers for event in run.input.events))))

    def _about(self, run: Run) -> dict[str, Any]:
        about, hops = self.current.rule.about, self.hops_of(run)
        return about | {"hops": hops} if hops else about


def _time_of(partition: Partition, run: Run) -> RunTime:
    """A time partition stands for its own period, and any other for that of its run."""
    period = partition.period
    return RunTime(period.start, period.start, period.end, period.zone) if period else run.time
