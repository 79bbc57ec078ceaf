"""The runs of a chain of rules, counted by date."""

from collections import Counter, defaultdict
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from graphlib import CycleError, TopologicalSorter
from zoneinfo import ZoneInfo

from ruleweir.adapters.store.rules import RuleSnapshot
from ruleweir.errors import Refused, RuleweirError
from ruleweir.model import StoredRule
from ruleweir.replies import Graph, Grid, GridCell, GridRow
from ruleweir.service.overview import OverviewService

MOST_DAYS = 62
_MOST_RULES = 50
_RULE = "rule:"


class GridService(OverviewService):
    def grid(self, name: str, *, last: date | None = None, days: int = 14) -> Grid:
        """Count the runs of a rule's chain on each date up to `last`, which is by default today."""
        own = self._find(name)
        last = last or datetime.fromtimestamp(self.clock() / 1000, _zone(own)).date()
        if not 1900 <= last.year <= 2999:
            raise Refused(f"{last} is out of range. Choose a date from 1900 to 2999.")
        dates = [last - timedelta(days=back) for back in reversed(range(days))]
        keys, left_out = _chain(self.graph(), own.rule.key)
        found = {one.rule.key: one for one in self.store.snapshots(*keys)}
        rows = [self._row(found[key], dates) for key in keys if key in found]
        return Grid(list(map(str, dates)), rows, left_out)

    def _row(self, snapshot: RuleSnapshot, dates: list[date]) -> GridRow:
        rule, zone = snapshot.rule, _zone(snapshot)
        first, end = (
            int(datetime.combine(day, time(), zone).timestamp()) * 1000
            for day in (dates[0], dates[-1] + timedelta(days=1))
        )
        counts: dict[date, Counter[str]] = defaultdict(Counter)
        for at, status, count in self.store.count_runs_by_time(rule.key, first, end):
            counts[datetime.fromtimestamp(at / 1000, zone).date()][status] += count
        cells = [GridCell(str(day), dict(counts[day])) for day in dates]
        return GridRow(
            rule.name, rule.status, zone.key, rule.has_spool, _can_be_backfilled(rule), cells
        )


def _zone(snapshot: RuleSnapshot) -> ZoneInfo:
    """A rule that follows others has their zone, which only its runs know."""
    return ZoneInfo((snapshot.last_run and snapshot.last_run.timezone) or "UTC")


def _can_be_backfilled(stored: StoredRule) -> bool:
    from ruleweir.core.timetables.timetable import Timetable
    from ruleweir.core.triggers import Partitions
    from ruleweir.rules.stored import rule_of

    with suppress(RuleweirError):
        if stored.status == "Running" and not stored.has_spool and (plan := rule_of(stored).plan):
            return isinstance(plan.trigger, Timetable | Partitions)
    return False


def _chain(graph: Graph, key: str) -> tuple[list[str], int]:
    """Return the nearest rules that are linked to one, upstream first, and how many more are."""
    sources, neighbours = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for edge in graph.edges:
        sources[edge.target].append(edge.source)
        neighbours[edge.target].append(edge.source)
        neighbours[edge.source].append(edge.target)
    linked, seen = [_RULE + key], {_RULE + key}
    for vertex in linked:  # It grows meanwhile, so the search goes outwards.
        new = sorted(set(neighbours[vertex]) - seen)
        linked += new
        seen.update(new)
    rules = [vertex for vertex in linked if vertex.startswith(_RULE)]
    shown, order = set(rules[:_MOST_RULES]), rules
    with suppress(CycleError):  # Rules that hear "*" can be drawn in a ring.
        order = list(TopologicalSorter({one: sources[one] for one in sorted(seen)}).static_order())
    return [one.removeprefix(_RULE) for one in order if one in shown], len(rules) - len(shown)
