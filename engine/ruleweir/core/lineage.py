"""Which clocks a trigger goes back to, through the rules that it waits for."""

from collections import defaultdict
from typing import NamedTuple

from ruleweir.core.timetables.timetable import Timetable
from ruleweir.core.triggers import Combination, Partitions, Trigger, joined, leaves, match_of
from ruleweir.model import Lifecycle, StoredRule, Subject


class Origin(NamedTuple):
    """Where the runs of a rule come from."""

    is_daily: bool
    """Whether every member of its `all` goes back to something that fires at most daily."""
    clock: Timetable | None = None
    """The nearest clock."""
    anchor: int = 0
    """The moment from which that clock's periods are counted."""
    is_only_source: bool = False
    """Whether every run goes back to that clock, and none to messages or an outside program."""

    def may_fire_between(self, after: int, until: int) -> bool:
        if not (self.clock and self.is_only_source):
            return True
        tick = self.clock.next_after(after, self.anchor)
        return tick is not None and tick <= until


class Lineage:
    """The triggers of all rules. Call `note` for each new or changed rule."""

    def __init__(self) -> None:
        self._rules: dict[str, tuple[StoredRule, Trigger | None]] = {}
        self._speakers: dict[tuple[str, str], list[tuple[str, Subject]]] | None = None
        self._origins: dict[str, Origin] = {}

    def note(self, stored: StoredRule, trigger: Trigger | None) -> None:
        self._rules[stored.key] = (stored, trigger)
        if stored.lifecycle is Lifecycle.DELETED:
            del self._rules[stored.key]
        self._speakers, self._origins = None, {}

    def origin(self, key: str) -> Origin:
        if key not in self._origins:
            self._origins[key] = self._trace(key) if key in self._rules else Origin(False)
        return self._origins[key]

    def _trace(self, key: str) -> Origin:
        # With each rule goes whether its pace matters: none does behind a wait for whole days.
        queue, clocks, is_daily = [(key, True)], [], True
        seen, has_other_source = set(queue), False
        for at, matters in queue:
            stored, trigger = self._rules[at]
            if trigger is None:
                is_daily &= not matters
                has_other_source = True
                continue
            is_daily &= not (matters and at != key and _has_rival_clocks(trigger))
            members = joined(trigger) if at == key else leaves(trigger)
            paced = members if matters and match_of(trigger) != "day" else []
            for leaf in leaves(trigger):
                counts = leaf in paced
                if isinstance(leaf, Timetable):
                    clocks.append((leaf, stored.changed_at))
                    is_daily &= not counts or leaf.is_at_most_daily
                    continue
                passes_on = counts and not (isinstance(leaf, Partitions) and leaf.complete == "day")
                sources = {(source, passes_on) for source in self._sources(leaf.subject)}
                is_daily &= not passes_on or (bool(sources) and leaf.count == 1)
                has_other_source |= not sources
                queue += sorted(sources - seen)
                seen |= sources
        is_only_source = len(clocks) == 1 and not has_other_source
        return Origin(is_daily, *clocks[0], is_only_source) if clocks else Origin(is_daily)

    def _sources(self, wanted: Subject) -> list[str]:
        if self._speakers is None:
            self._speakers = defaultdict(list)
            for stored, _ in self._rules.values():
                for said in (*stored.says, *stored.said_formerly):
                    self._speakers[said.topic].append((stored.key, said))
        keys = [key for key, said in self._speakers.get(wanted.topic, ()) if wanted.covers(said)]
        return [key for key in keys if self._rules[key][0].lifecycle is Lifecycle.ACTIVE] or keys


def _has_rival_clocks(trigger: Trigger) -> bool:
    """Whether any of several clocks may fire it, so that daily ones fire it more than daily."""
    is_choice = isinstance(trigger, Combination) and not trigger.needs_all
    return is_choice and sum(isinstance(leaf, Timetable) for leaf in leaves(trigger)) > 1
