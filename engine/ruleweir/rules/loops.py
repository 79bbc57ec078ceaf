"""Rules that would feed themselves, or each other, through the broker for ever.

The search follows sample messages from rule to rule, and reports only the loops that the rules'
text shows. One that depends on a message's content, on a failure, or on bindings made outside
the rules is ended by the hop limit instead.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any, NamedTuple

from ruleweir.action import Route
from ruleweir.core.routing import EVENTS_EXCHANGE, event_key, routes
from ruleweir.core.timetables.timetable import Timetable
from ruleweir.core.triggers import is_met, leaves
from ruleweir.errors import BadMessage, Fault, InvalidRule
from ruleweir.language.expressions import Expression
from ruleweir.language.templates import as_text
from ruleweir.model import Event, Lifecycle, StoredRule
from ruleweir.model.ports import Store
from ruleweir.rules.files import Definition
from ruleweir.rules.rule import Rule
from ruleweir.rules.schedules import AbsenceSchedule
from ruleweir.rules.stored import defined, rule_of

_EXCHANGE_KEY = "events-exchange"
_UNKNOWN = "\0"
"""Stands in a routing key for a placeholder's value."""


class _Visit(NamedTuple):
    """The arrival of a sample message at a rule. With no key, an event triggers the rule."""

    rule: str
    key: str | None
    body: str = ""
    """The message as JSON. It is empty if that is not known."""


def save_events_exchange(store: Store, exchange: str) -> None:
    """Tell those who check rules against this store where its engine publishes events."""
    if exchange != _events_exchange(store):
        store.save(_EXCHANGE_KEY, store.load(_EXCHANGE_KEY)[0], exchange)


def _events_exchange(store: Store) -> str:
    saved = store.load(_EXCHANGE_KEY)[1]
    return EVENTS_EXCHANGE if saved is None else str(saved)


def loops_with_stored(
    new: Mapping[str, Definition], kept: Mapping[str, StoredRule], store: Store
) -> dict[str, Fault]:
    """Find the loops that new rules would form with stored ones. `new` replaces `kept` by key."""
    exchange = _events_exchange(store)
    fed = [
        one
        for key, one in kept.items()
        if key not in new and one.lifecycle is Lifecycle.ACTIVE and (one.has_spool or one.hears)
    ]
    # Loading thousands of rules is slow, and without one of these words they form no loop.
    texts = [*(one.document for one in new.values()), *(one.definition for one in fed)]
    text = json.dumps(texts, ensure_ascii=False).lower()
    if not any(word and word in text for word in ("publish", "${env:", exchange.lower())):
        return {}
    others = []
    for stored in fed:
        with suppress(InvalidRule):  # It may need a variable that only another node has.
            others.append(rule_of(stored))
    # A renamed rule keeps its queue, which another rule may publish to.
    as_stored = [
        replace(one, rule=one.rule.as_stored(defined(kept.get(key), one, one.source, 0, key)))
        for key, one in new.items()
    ]
    return loop_faults(as_stored, others, exchange)


def can_be_fed(definition: Definition) -> bool:
    """Only a rule that takes messages or hears events can be in a loop."""
    return bool(definition.rule.input or definition.rule.hears())


def loop_faults(
    new: Collection[Definition], others: Iterable[Rule], events_exchange: str
) -> dict[str, Fault]:
    """By the rule's key, a fault for each new rule that is in a loop."""
    sources = {one.rule.key: one.source for one in new}
    rules = {rule.key: rule for rule in (*others, *(one.rule for one in new))}
    running = [rule for rule in rules.values() if rule.status == "Running"]
    graph = _Flow(running, events_exchange).graph()
    faults: dict[str, Fault] = {}
    while loop := _cycle(graph):
        culprits = {visit.rule for visit in loop} & sources.keys()
        # A ring of triggers alone has a check and a message of its own.
        if culprits and any(visit.key is not None for visit in loop):
            text = _advice([rules[visit.rule] for visit in loop], loop)
            faults |= {key: Fault(sources[key], "input", text) for key in culprits}
            graph = {visit: then for visit, then in graph.items() if visit.rule not in culprits}
        else:
            graph[loop[0]].remove(loop[1])
    return faults


def _cycle(graph: dict[_Visit, list[_Visit]]) -> list[_Visit]:
    """Return a cycle in the order of its edges, with the first visit repeated at the end."""
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []


def _advice(rules: Sequence[Rule], loop: Sequence[_Visit]) -> str:
    names = [rules[0].name, *(b.name for a, b in pairwise(rules) if a is not b)]
    chain = " → ".join(f'"{name}"' for name in names)
    what = f"these rules would feed each other for ever: {chain}"
    if len(names) == 1:
        what = f"{chain} would feed itself for ever"
    if event := next((json.loads(visit.body) for visit in loop if visit.body), None):
        return (
            f"""{what}, since each run raises events that come back as messages. Bind narrower """
            f"""topics, or add "when": "(body.program || '') != '{event["program"]}'"."""
        )
    return (
        f"{what}, since what is published comes back to the input. Publish to another exchange or "
        'topic, or leave those messages out with a "when".'
    )


class _Flow:
    """Where messages and events go among some rules."""

    def __init__(self, rules: Sequence[Rule], events_exchange: str) -> None:
        self._rules = {rule.key: rule for rule in rules}
        self._events_exchange = events_exchange
        self._bindings: dict[tuple[str, str | None], list[tuple[str, str, str]]] = defaultdict(list)
        """By exchange and exact key, or None for patterns: the rule, the kind, and the key."""
        self._listeners: dict[tuple[str, str], list[Rule]] = defaultdict(list)
        for rule in rules:
            for subject in rule.hears():
                self._listeners[subject.topic].append(rule)
            for exchange, kind, key in _bindings_of(rule):
                is_exact = kind == "direct" or (kind == "topic" and not {"*", "#"} & {*key})
                self._bindings[exchange, key if is_exact else None].append((rule.key, kind, key))

    def graph(self) -> dict[_Visit, list[_Visit]]:
        """Map each visit to the next ones. A binding's key, even with wildcards, is its sample."""
        todo = [_Visit(rule, key) for bound in self._bindings.values() for rule, _, key in bound]
        for event in (event for rule in self._rules.values() for event in _events_of(rule)):
            todo += self._hearing(event)
        graph: dict[_Visit, list[_Visit]] = {}
        while todo:
            if (visit := todo.pop()) not in graph:
                graph[visit] = list(dict.fromkeys(self._after(visit)))
                todo += graph[visit]
        return graph

    def _after(self, visit: _Visit) -> Iterator[_Visit]:
        rule, has_message = self._rules[visit.rule], visit.key is not None
        taken = _holds(rule.when, visit) if has_message else True
        makes_a_run = taken is True and not (has_message and rule.plan)
        if makes_a_run:
            for event in _events_of(rule):
                yield from self._hearing(event)
        gets_rows = False
        for spec in rule.actions:
            verdicts = {taken, _holds(spec.when, visit)}
            for route in spec.routes():
                forwards = route.forwards and has_message and not gets_rows
                key = _key(route, rule, (visit.key or "") if forwards else "")
                if False in verdicts or key is None or not (forwards or makes_a_run):
                    continue
                is_same = forwards and not spec.select
                for other, kind in self._bound(route.exchange, key):
                    # A message that comes back unchanged passes again what it has passed once.
                    is_back = is_same and other == rule.key
                    if is_back or (verdicts == {True} and kind != "headers"):
                        yield _Visit(other, key, visit.body if is_same else "")
            gets_rows = spec.gives_rows

    def _bound(self, exchange: str, key: str) -> Iterator[tuple[str, str]]:
        for exact in (key, None):
            for rule, kind, bound in self._bindings.get((exchange, exact), ()):
                if kind == "headers" or routes(kind, bound, key):
                    yield rule, kind

    def _hearing(self, event: Event) -> Iterator[_Visit]:
        for rule in self._listeners.get(event.subject.topic, ()):
            assert rule.plan
            hits = (
                leaf.count if not isinstance(leaf, Timetable) and leaf.hears(event) else 0
                for leaf in leaves(rule.plan.trigger)
            )
            if is_met(rule.plan.trigger, hits):
                yield _Visit(rule.key, None)
        if self._events_exchange:
            key = event_key(event)
            for other, kind in self._bound(self._events_exchange, key):
                if kind != "headers":
                    yield _Visit(other, key, json.dumps(event.public()))


def _bindings_of(rule: Rule) -> Iterator[tuple[str, str, str]]:
    """The exchange, its kind and the key. The default exchange routes by the queue's name."""
    if not (source := rule.input) or isinstance(rule.schedule, AbsenceSchedule):
        return
    topology = source.model_copy(update={"shards": 1}).topology(rule.key)
    yield "", "direct", topology.queue
    for binding in topology.bindings:
        yield binding.exchange, topology.exchange_type, binding.key


def _events_of(rule: Rule) -> Iterator[Event]:
    """Samples of the events that a run raises when all goes well."""
    shared: dict[str, Any] = {"program": rule.name, "run": "-", "namespace": rule.namespace}
    for subject in rule.says():
        if subject.kind == "partition":
            yield Event("partition", "-", 0, dataset=subject.name, about=rule.about, **shared)
    shared |= {"program_type": "rule", "application": rule.application, "version": rule.version}
    for status in ("INITIALIZING", "RUNNING", "COMPLETED"):
        yield Event("status", "-", 0, status=status, about=rule.about, **shared)


def _holds(condition: Expression | None, visit: _Visit) -> bool | None:
    """Judge a condition: None if only the body is unknown, and False if anything else is."""
    if condition is None:
        return True
    scope = {"body": json.loads(visit.body)} if visit.body else {}
    if visit.key is not None and _UNKNOWN not in visit.key:
        scope["routingKey"] = visit.key
    if condition.names <= scope.keys():
        with suppress(BadMessage):
            return condition.holds(scope)
        return False
    return None if condition.names == {"body"} else False


def _key(route: Route, rule: Rule, own: str) -> str | None:
    """Return the routing key of a published message.

    It is None if the key is built around the message's own, and so never comes back the same.
    """
    if not route.key or route.key.text.lower() == "{routingkey}":
        return own
    if "routingKey" in route.key.names:
        return None
    return route.key.render(
        {"rule": rule.name}, lambda value, _: _UNKNOWN if value is None else as_text(value)
    )
