"""Rules: listing, pausing and retiring them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ruleweir.adapters.store.connection import portions
from ruleweir.adapters.store.rules import RuleSnapshot, ShardSnapshot
from ruleweir.errors import Refused
from ruleweir.language.secrets import mask_definition
from ruleweir.model import LetterQuery, Lifecycle, RunStatus, to_iso
from ruleweir.replies import (
    Deleted,
    Forecast,
    Page,
    RuleDetail,
    RuleKind,
    RuleStatus,
    RuleSummary,
    WindowView,
)
from ruleweir.service.base import page_size
from ruleweir.service.health import HealthService
from ruleweir.service.run_views import iso, run_view

STATUSES = ("Running", "Paused", "Stopped", "Created", "Removed", "Archived")
_CONDITIONS = ("Failing", "Ended")


class RuleService(HealthService):
    def rules(
        self,
        *,
        status: str = "",
        search: str = "",
        kind: RuleKind | None = None,
        cursor: str = "",
        limit: int = 50,
    ) -> Page[RuleSummary]:
        """List rules in the order of their names. `search` looks in their values and timing.

        Besides a status, `status` may be "Failing" or "Ended".
        """
        wanted, known = status.title(), (*STATUSES, *_CONDITIONS)
        if wanted and wanted not in known:
            raise Refused(f'"{status}" is not a status. Use one of: {", ".join(known)}.')
        read = partial(
            self.store.snapshots,
            kind=kind,
            containing=search.strip(),
            after=cursor,
            limit=page_size(limit) + 1,
        )
        if wanted in _CONDITIONS:
            keys = self.failing_keys() if wanted == "Failing" else self.survey().ended
            found = [one for some in portions(keys) for one in read(*some)]
        else:
            found = read(status=wanted)
        cursor_after = found[limit - 1].rule.name_key if found[limit:] else None
        return Page(self.summaries(found[:limit]), cursor_after)

    def summaries(self, snapshots: Sequence[RuleSnapshot]) -> list[RuleSummary]:
        return list(map(_summary, snapshots, self.statuses_of(snapshots)))

    def rule(self, name: str) -> RuleDetail:
        snapshot = self._find(name)
        (summary,), rule = self.summaries([snapshot]), snapshot.rule
        datasets = [subject.name for subject in rule.says if subject.kind == "partition"]
        return RuleDetail(summary, summary.books, mask_definition(rule.definition), datasets)

    def forecast(self, name: str, *, count: int = 5, after: str = "") -> Forecast:
        from ruleweir.rules.forecast import forecast
        from ruleweir.rules.stored import rule_of

        stored, anchor = self.rule_and_anchor(name)
        return forecast(rule_of(stored).schedule, count, after, self.clock(), anchor)

    def pause(self, name: str) -> None:
        """Pause a rule. Its queue keeps collecting, and runs that have started finish."""
        snapshot = self._find(name)
        self._require(snapshot, "Running", "Paused", "Stopped", to="be paused")
        self._revise(snapshot, paused=True)

    def resume(self, name: str) -> None:
        """Resume a rule from now. Ticks that fell in the pause are not made up."""
        snapshot = self._find(name)
        rule = snapshot.rule
        if rule.lifecycle is Lifecycle.ACTIVE and rule.wanted != "Running" and not rule.paused:
            where = rule.source or "its definition"
            raise Refused(f'"{rule.name}" has the Status "{rule.wanted}". Change that in {where}.')
        if rule.lifecycle is not Lifecycle.ACTIVE:
            raise Refused(f'"{rule.name}" is {rule.status.lower()}. Define it again to run it.')
        self._revise(snapshot, paused=False)

    def archive(self, name: str) -> None:
        """Stop a rule for good, and keep its history. Runs that have started finish."""
        snapshot = self._retirable(name)
        if snapshot.rule.lifecycle is not Lifecycle.ARCHIVED:
            self._revise(snapshot, lifecycle=Lifecycle.ARCHIVED, changed_at=self.clock())

    def delete(self, name: str) -> Deleted:
        """Delete a rule and its history. This is refused while it could lose a message."""
        from ruleweir.rules.queues import queues_of

        snapshot = self._retirable(name)
        rule = snapshot.rule
        if _is_at_work(snapshot, self.statuses_of([snapshot])[0]):
            raise Refused(
                f'"{rule.name}" still has a run or pending messages. Archive it, and delete it '
                "once they are done."
            )
        if self.store.dead_letters(LetterQuery(rule.key), 1, body_bytes=1):
            raise Refused(
                f'"{rule.name}" has dead letters, which would be lost. Replay or purge them first.'
            )
        self._revise(snapshot, lifecycle=Lifecycle.DELETED, changed_at=self.clock(), paused=False)
        self.store.forget_rule(rule.key)
        return Deleted(queues_of(rule).filled)

    def _retirable(self, name: str) -> RuleSnapshot:
        snapshot = self._find(name)
        if (rule := snapshot.rule).belongs_to_a_file:
            raise Refused(f'"{rule.name}" is defined by {rule.source}. Remove it from there first.')
        return snapshot

    def _revise(self, snapshot: RuleSnapshot, **changes: Any) -> None:
        now = self.clock()
        self.store.revise_rules(
            [snapshot.rule.key], lambda _, old: old and old.revised(now, **changes)
        )


def _summary(snapshot: RuleSnapshot, status: RuleStatus) -> RuleSummary:
    rule, last = snapshot.rule, snapshot.last_run
    ticks = [tick for tick in snapshot.next_ticks if tick]
    has_letters = snapshot.counters.dead_bytes > 0
    return RuleSummary(
        name=rule.name,
        status=rule.status,
        version=rule.version,
        file=rule.source or None,
        kind=rule.kind,
        schedule=rule.timing,
        fired=snapshot.counters.runs,
        waiting=sum(run.status is RunStatus.WAITING for run in snapshot.open_runs),
        last_run=run_view(last, rule.name) if last else None,
        next_run=to_iso(min(ticks)) if ticks else None,
        health="failing" if status.problem else "ok",
        problem=status.problem,
        books=status,
        window=_window(snapshot.shards) if rule.has_spool else None,
        has_dead_letters=has_letters,
        key=rule.key,
        has_ended=snapshot.has_ended,
        can_resume=rule.paused and rule.status == "Paused",
        can_delete=not (rule.belongs_to_a_file or has_letters or _is_at_work(snapshot, status)),
    )


def _is_at_work(snapshot: RuleSnapshot, status: RuleStatus) -> bool:
    going = any(run.status is not RunStatus.WAITING for run in snapshot.open_runs)
    return going or status.pending > 0


def _window(shards: list[ShardSnapshot]) -> WindowView:
    if (fullest := max(shards, key=lambda shard: shard.unbatched, default=None)) is None:
        return WindowView(0, None, None, None)
    gauge = fullest.gauge
    return WindowView(
        fullest.unbatched, gauge.closes_with, iso(gauge.opened_at), iso(gauge.closes_at)
    )
