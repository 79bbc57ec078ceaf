"""Finding all the rules that are failing or have ended, which the store does not index."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ruleweir.adapters.store.connection import portions
from ruleweir.adapters.store.rules import RuleSnapshot
from ruleweir.replies import RuleStatus, SharedProblem
from ruleweir.service.status import StatusService

_MOST_NAMED = 5
_MOST_READ_EACH_TIME = 200
# A larger survey is kept for this many times the CPU time that it took.
_KEPT_FOR = 20


class Survey(NamedTuple):
    """The rules that are failing, with their statuses, and those that have ended, by key."""

    failing: dict[str, RuleStatus]
    ended: list[str]

    def shared_problems(self) -> list[SharedProblem]:
        """Return the problems that several rules have, the commonest first."""
        names = defaultdict(list)
        for status in self.failing.values():
            if not status.parked:  # Each of those needs its own retry.
                names[status.problem].append(status.name)
        shared = [SharedProblem(text, len(all_), all_) for text, all_ in names.items() if all_[1:]]
        shared.sort(key=lambda one: -one.count)
        return [replace(one, rules=one.rules[:_MOST_NAMED]) for one in shared]


class HealthService(StatusService):
    _kept_survey: tuple[float, Survey] | None = None

    def survey(self) -> Survey:
        """Look at every rule that may be failing or have ended. With hundreds, it may be old."""
        if self._kept_survey and time.monotonic() < self._kept_survey[0]:
            return self._kept_survey[1]
        began, store = time.thread_time(), self.store
        suspects, idle = store.troubled_rules(), store.rules_with_nothing_planned()
        if absent := list(self._absent_nodes()):
            suspects += store.rules_spooled_on(absent)
        ended = [one.rule.key for one in self._snapshots(idle) if one.has_ended]
        survey = Survey(self.failing_among(suspects), ended)
        if len(suspects) + len(idle) > _MOST_READ_EACH_TIME:
            until = time.monotonic() + _KEPT_FOR * (time.thread_time() - began)
            self._kept_survey = (until, survey)
        return survey

    def failing_among(self, keys: Sequence[str]) -> dict[str, RuleStatus]:
        """Return the status of each of these rules that has a problem, in name order."""
        snapshots = self._snapshots(keys)
        pairs = zip(snapshots, self.statuses_of(snapshots), strict=True) if snapshots else ()
        return {snapshot.rule.key: status for snapshot, status in pairs if status.problem}

    def failing_keys(self) -> list[str]:
        """Unlike the survey, this includes those that fail for a refused file or a full disk."""
        if self.store.file_faults() or self.state.disk_trouble():
            return list(self.failing_among([rule.key for rule in self.store.rules_since(0)[1]]))
        return list(self.survey().failing)

    def _snapshots(self, keys: Sequence[str]) -> list[RuleSnapshot]:
        found = (one for some in portions(sorted({*keys})) for one in self.store.snapshots(*some))
        return sorted(found, key=lambda one: one.rule.name_key)
