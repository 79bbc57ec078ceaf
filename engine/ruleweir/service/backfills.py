"""Backfills: runs for past ticks or existing partitions, and how far they have got."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import msgspec

from ruleweir.errors import Refused
from ruleweir.model import Command, Event, Lifecycle, RunStatus, StoredRule
from ruleweir.replies import BackfillProgress, Receipt
from ruleweir.service.datasets import DatasetService

if TYPE_CHECKING:
    from ruleweir.core.triggers import Partitions

LARGEST_BACKFILL = 10_000
_PAGE = 1000


class BackfillService(DatasetService):
    def backfill(self, name: str, first: str, last: str, *, rerun: bool = False) -> Receipt:
        """Queue a run for each tick or partition between two times, both included, oldest first."""
        from ruleweir.core.triggers import Partitions
        from ruleweir.rules.forecast import past_ticks
        from ruleweir.rules.stored import rule_of

        self._require(self._find(name), "Running", to="be backfilled")
        stored, anchor = self.rule_and_anchor(name)
        rule, cursor = rule_of(stored), self.store.newest_run_id()
        runs: list[tuple[int, Any]]
        if rule.plan and isinstance(trigger := rule.plan.trigger, Partitions) and not rule.input:
            kind, groups = "partitions", self._partitions(trigger, first, last)
            runs = [(events[-1].time.logical, msgspec.to_builtins(events)) for events in groups]
        else:
            kind, now = "ticks", self.clock()
            runs = [(t, t) for t in past_ticks(stored, anchor, first, last, now, LARGEST_BACKFILL)]
        times = Counter(time for time, _ in runs)
        covered = set() if rerun else self.store.covered_times(rule.key, min(times), max(times))
        # Where several runs share a time, one that is on record says nothing of the others.
        wanted = [run for time, run in runs if time not in covered or times[time] > 1]
        commands = [Command(rule.key, "backfill", {kind: wanted})] if wanted else []
        request = self.store.send(commands)
        return Receipt(request, count=len(wanted), covered=len(runs) - len(wanted), cursor=cursor)

    def backfill_progress(self, name: str, cursor: str = "") -> BackfillProgress:
        """Count a rule's backfill runs: those since a receipt's `cursor`, or else all."""
        key, before, counts = self._find(name).rule.key, "", Counter[RunStatus]()
        while runs := [r for r in self.store.history(key, _PAGE, before=before) if r.id > cursor]:
            counts.update(run.status for run in runs if run.cause == "backfill")
            before = runs[-1].id
        usual = (RunStatus.WAITING, RunStatus.RUNNING, RunStatus.COMPLETED)
        waiting, running, completed = (counts.pop(status, 0) for status in usual)
        return BackfillProgress(waiting, running, completed, failed=counts.total())

    def _partitions(self, trigger: "Partitions", first: str, last: str) -> list[list[Event]]:
        from ruleweir.rules.partition_backfill import existing_partitions

        name = trigger.subject.name
        with self.dataset(self._writer(trigger).name, name) as (dataset, context):
            groups = existing_partitions(dataset, context, trigger, first, last, self.clock())
        if not groups:
            what = trigger.complete or "partition"
            raise Refused(f'"{name}" has no complete {what} that starts from {first} to {last}.')
        if len(groups) > LARGEST_BACKFILL:
            raise Refused(
                f"that is over {LARGEST_BACKFILL:,} runs. Backfill a shorter stretch at a time."
            )
        return groups

    def _writer(self, trigger: "Partitions") -> StoredRule:
        """A rule that writes the dataset. One that is active comes before one that was removed."""
        writers = [
            rule
            for rule in self.store.rules_since(0)[1]
            if rule.lifecycle is not Lifecycle.DELETED
            and any(map(trigger.subject.covers, (*rule.says, *rule.said_formerly)))
        ]
        if not writers:
            raise Refused(
                f'no rule writes "{trigger.subject.name}", so its partitions cannot be listed. '
                "Report them again with `ruleweir report partition`."
            )
        return max(writers, key=lambda rule: rule.lifecycle is Lifecycle.ACTIVE)
