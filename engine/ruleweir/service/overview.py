"""The whole at a glance: nodes, what is due, what is in trouble, and what triggers what."""

from collections import Counter
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from ruleweir.errors import NotFound, Refused
from ruleweir.model import Lifecycle, Node, Worker, to_iso
from ruleweir.replies import Graph, NextDue, NodeView, Overview
from ruleweir.service.rules import RuleService

if TYPE_CHECKING:
    from ruleweir.core.triggers import Trigger

_MOST_SHOWN = 20


class OverviewService(RuleService):
    _graph: tuple[int, Graph, "dict[tuple[str, int, int], Trigger]"] | None = None
    """The graph at one revision of the rules, and the triggers by each rule's key and last edit."""

    def overview(self) -> Overview:
        store, survey, due = self.store, self.survey(), self.store.next_due()
        shared = survey.shared_problems()[:_MOST_SHOWN]
        texts, failing = {one.problem for one in shared}, survey.failing
        keys = sorted(failing, key=lambda k: failing[k].problem in texts and not failing[k].parked)
        keys = keys[:_MOST_SHOWN]
        summaries = self.summaries(store.snapshots(*keys)) if keys else []
        summaries.sort(key=lambda one: keys.index(one.key))
        noticed = store.rules_with_notices(_MOST_SHOWN)
        return Overview(
            to_iso(self.clock()),
            NextDue(store.rule_names([due[0]])[due[0]], to_iso(due[1])) if due else None,
            store.count_rules(),
            [summary for summary in summaries if summary.problem],
            store.file_faults(),
            self.nodes(),
            self.engine_notices(),
            self.statuses_of(store.snapshots(*noticed)) if noticed else [],
            troubled_count=len(failing),
            shared_problems=shared,
            ended=len(survey.ended),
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
        graph, failing = self._structure(), {f"rule:{key}" for key in self.failing_keys()}
        ended = {f"rule:{key}": "Ended" for key in self.survey().ended}
        vertices = [
            replace(one, status=ended.get(one.id, one.status), is_failing=one.id in failing)
            for one in graph.vertices
        ]
        return Graph(vertices, graph.edges)

    def _structure(self) -> Graph:
        from ruleweir.service.graph import graph_of, trigger_of

        if self._graph is None or self._graph[0] != self.store.latest()[0]:
            revision, every = self.store.rules_since(0)
            rules = sorted((one for one in every if one.status != "Deleted"), key=lambda r: r.key)
            known = self._graph[2] if self._graph else {}
            triggers = {
                edit: known.get(edit) or trigger_of(rule)
                for rule in rules
                if rule.hears and rule.lifecycle is Lifecycle.ACTIVE
                for edit in [(rule.key, rule.version, rule.changed_at)]
            }
            by_key = {key: trigger for (key, *_), trigger in triggers.items()}
            self._graph = (revision, graph_of(rules, by_key), triggers)
        return self._graph[1]


def _state(node: Node, living: list[Worker]) -> Literal["running", "draining", "stopped", "lost"]:
    if own := [worker for worker in living if worker.node == node.id]:
        return "draining" if any(worker.status.draining for worker in own) else "running"
    return "stopped" if node.stopped else "lost"
