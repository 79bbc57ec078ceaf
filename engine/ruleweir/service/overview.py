"""The whole at a glance: nodes, what is due, what is in trouble, and what triggers what."""

from collections import Counter, defaultdict
from typing import Literal

from ruleweir.errors import NotFound, Refused
from ruleweir.model import Lifecycle, Node, StoredRule, Subject, Worker, to_iso
from ruleweir.replies import Edge, Graph, NextDue, NodeView, Overview, Vertex
from ruleweir.service.rules import RuleService

_MOST_TROUBLED = 20


class OverviewService(RuleService):
    _graph: tuple[int, Graph] | None = None

    def overview(self) -> Overview:
        store, nodes, due = self.store, self.nodes(), self.store.next_due()
        keys = store.troubled_rules(5 * _MOST_TROUBLED)
        if absent := [node.id for node in nodes if node.state in ("lost", "stopped")]:
            keys += store.rules_spooled_on(absent)[: 5 * _MOST_TROUBLED]
        summaries = self.summaries(store.snapshots(*keys)) if keys else []
        noticed = store.rules_with_notices(_MOST_TROUBLED)
        return Overview(
            to_iso(self.clock()),
            NextDue(store.rule_names([due[0]])[due[0]], to_iso(due[1])) if due else None,
            store.count_rules(),
            [summary for summary in summaries if summary.problem][:_MOST_TROUBLED],
            store.file_faults(),
            nodes,
            self.engine_notices(),
            self.statuses_of(store.snapshots(*noticed)) if noticed else [],
        )

    def nodes(self) -> list[NodeView]:
        """List the nodes, leaving out those that were stopped and hold no messages."""
        nodes, workers = self.store.roster()
        pending, living = self.store.pending_by_node(), self._living(workers)
        processes = Counter(worker.node for worker in living)
        views = [
            NodeView(
                *(node.id, node.host, node.path, _state(node, living), to_iso(node.seen_at)),
                *(processes[node.id], pending[node.id]),
            )
            for node in nodes
        ]
        return [one for one in views if one.state != "stopped" or one.pending or len(views) == 1]

    def forget_node(self, node: str) -> None:
        """Give up on a node whose state directory is gone for good."""
        known = next((one for one in self.nodes() if one.id == node), None)
        if known is None:
            raise NotFound(f'"{node[:60]}" is not the id of a node. `ruleweir nodes` lists them.')
        if known.processes or not self.store.is_shared:
            raise Refused(f"node {node} is not lost. Retire it with `ruleweir drain`.")
        self.store.forget_node(node)

    def graph(self) -> Graph:
        if self._graph is None or self._graph[0] != self.store.latest()[0]:
            revision, rules = self.store.rules_since(0)
            active = [rule for rule in rules if rule.lifecycle is Lifecycle.ACTIVE]
            self._graph = (revision, _graph(sorted(active, key=lambda rule: rule.key)))
        return self._graph[1]


def _state(node: Node, living: list[Worker]) -> Literal["running", "draining", "stopped", "lost"]:
    if own := [worker for worker in living if worker.node == node.id]:
        return "draining" if any(worker.status.draining for worker in own) else "running"
    return "stopped" if node.stopped else "lost"


def _graph(rules: list[StoredRule]) -> Graph:
    vertices: dict[Vertex, None] = {}
    edges: dict[Edge, None] = {}
    speakers = defaultdict(list)

    def link(
        source: Vertex, target: Vertex, kind: Literal["writes", "partition", "status"]
    ) -> None:
        vertices.update({source: None, target: None})
        edges[Edge(source.id, target.id, kind)] = None

    for rule in rules:
        for said in rule.says:
            speakers[said.topic].append((rule, said))
            if said.kind == "partition":
                link(_rule_vertex(rule), _vertex(said), "writes")
    for rule in rules:
        for wanted in rule.hears:
            heard = [(one, said) for one, said in speakers[wanted.topic] if wanted.covers(said)]
            if wanted.kind == "partition":
                for said in [said for _, said in heard] or [wanted]:
                    link(_vertex(said), _rule_vertex(rule), "partition")
            elif wanted.kind == "status":
                for source in [_rule_vertex(one) for one, _ in heard] or [_vertex(wanted)]:
                    link(source, _rule_vertex(rule), "status")
    return Graph(list(vertices), list(edges))


def _rule_vertex(rule: StoredRule) -> Vertex:
    return Vertex(f"rule:{rule.key}", "rule", rule.name, rule.status)


def _vertex(subject: Subject) -> Vertex:
    kind: Literal["dataset", "program"] = "dataset" if subject.kind == "partition" else "program"
    name = "/".join(filter(None, (subject.namespace.casefold(), subject.name)))
    return Vertex(f"{kind}:{name}", kind, name)
