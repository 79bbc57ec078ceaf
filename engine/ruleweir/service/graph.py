"""The graph of which rules, datasets and outside programs trigger which."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ruleweir.core.timetables.timetable import Timetable
from ruleweir.core.timetables.words import listed
from ruleweir.core.triggers import Combination, Leaf, Partitions, Status, Trigger
from ruleweir.errors import RuleweirError
from ruleweir.model import Lifecycle, StoredRule, Subject
from ruleweir.replies import Edge, EdgeKind, Graph, Vertex
from ruleweir.rules.stored import rule_of

_UNKNOWN = "unknown"
"""The `match` of a stand-in for a trigger whose way of combining its parts is not known."""


def trigger_of(rule: StoredRule) -> Trigger:
    """Return a rule's trigger or, if its text cannot be loaded here, what it listens to."""
    try:
        if plan := rule_of(rule).plan:
            return plan.trigger
    except RuleweirError:
        pass
    heard = (
        Partitions(one, 1) if one.kind == "partition" else Status(one, ())
        for one in rule.hears
        if one.kind in ("partition", "status")
    )
    return Combination(False, tuple(heard), match=_UNKNOWN)


def graph_of(rules: Sequence[StoredRule], triggers: Mapping[str, Trigger]) -> Graph:
    """Build the graph. `triggers` has those of the active rules that listen, by their keys."""
    builder = _Builder(rules)
    for rule in rules:
        for said in rule.says if rule.lifecycle is Lifecycle.ACTIVE else ():
            if said.kind == "partition":
                builder.link(_rule_vertex(rule), _vertex(said), "writes")
    for rule in rules:
        parts = list(_parts(triggers[rule.key])) if rule.key in triggers else []
        if any(isinstance(leaf, Partitions | Status) for leaf, _ in parts):
            for at, (leaf, joins) in enumerate(parts):
                builder.listen(rule, leaf, joins, at)
    return Graph(list(builder.vertices), list(builder.edges))


class _Builder:
    def __init__(self, rules: Sequence[StoredRule]) -> None:
        self.vertices: dict[Vertex, None] = {}
        self.edges: dict[Edge, None] = {}
        self._speakers: dict[tuple[str, str], list[tuple[StoredRule, Subject]]] = defaultdict(list)
        """Each subject as its rule says it today, by the topics under which it is heard."""
        for rule in rules:
            for said in rule.says:
                names = rule.former_names if said.name == rule.name_key else ()
                for name in (said.name, *names):
                    self._speakers[said.kind, name].append((rule, said))

    def link(
        self,
        source: Vertex,
        target: Vertex,
        kind: EdgeKind,
        on: str = "",
        joins: tuple[str, ...] = (),
    ) -> None:
        self.vertices.update({source: None, target: None})
        self.edges[Edge(source.id, target.id, kind, on, joins)] = None

    def listen(self, rule: StoredRule, leaf: Leaf, joins: tuple[str, ...], at: int) -> None:
        target = _rule_vertex(rule)
        if isinstance(leaf, Status):
            sources = [_rule_vertex(one) for one, _ in self._heard(leaf.subject)]
            on = listed(leaf.statuses, "or") if leaf.statuses else ""
            for source in sources or [_vertex(leaf.subject)]:
                self.link(source, target, "status", on, joins)
        elif isinstance(leaf, Partitions):
            heard = self._heard(leaf.subject)
            for writer, said in heard:
                self.link(_rule_vertex(writer), _vertex(said), "writes")
            many = "a partition" if leaf.count == 1 else f"{leaf.count:,} partitions"
            on = f"a complete {leaf.complete}" if leaf.complete else many
            for said in [said for _, said in heard] or [leaf.subject]:
                self.link(_vertex(said), target, "partition", on, joins)
        elif isinstance(leaf, Timetable):
            clock = Vertex(f"clock:{at}:{rule.key}", "clock", leaf.describe())
            self.link(clock, target, "tick", joins=joins)

    def _heard(self, wanted: Subject) -> list[tuple[StoredRule, Subject]]:
        """Return who says this. A retired rule counts only if no active one does."""
        heard = [
            (rule, said)
            for rule, said in self._speakers[wanted.topic]
            if wanted.covers(said._replace(name=wanted.name))
        ]
        return [one for one in heard if one[0].lifecycle is Lifecycle.ACTIVE] or heard


def _parts(
    trigger: Trigger, joins: tuple[str, ...] = (), at: int = 0
) -> Iterator[tuple[Leaf, tuple[str, ...]]]:
    """Yield each single trigger with the combinations around it, as `Edge.joins` has them."""
    if not isinstance(trigger, Combination):
        yield trigger, joins
        return
    if len(trigger.parts) > 1 and trigger.match != _UNKNOWN:
        joins = (*joins, f"{'all' if trigger.needs_all else 'any'}:{at}")
    for place, part in enumerate(trigger.parts):
        yield from _parts(part, joins, place if len(trigger.parts) > 1 else at)


def _rule_vertex(rule: StoredRule) -> Vertex:
    return Vertex(f"rule:{rule.key}", "rule", rule.name, rule.status)


def _vertex(subject: Subject) -> Vertex:
    name = "/".join(filter(None, (subject.namespace.casefold(), subject.name)))
    if subject.kind == "partition":
        return Vertex(f"dataset:{name}", "dataset", name)
    if subject.is_any_program:
        return Vertex(f"any:{name}", "any", "Any other program")
    return Vertex(f"program:{name}", "program", name)
