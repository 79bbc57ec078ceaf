"""Carrying a trial on from a rule's datasets, through the rules that transform their partitions."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from ruleweir.action import Action, Dataset, Result
from ruleweir.app import Engine
from ruleweir.core.hops import SpooledHops
from ruleweir.errors import NeedsAttention
from ruleweir.model import Change, Event, Run, RunStatus
from ruleweir.replies import RuleStatus, TransformSample
from ruleweir.rules.catalog import action_class
from ruleweir.rules.files import Definition, load_document
from ruleweir.rules.rule import Rule
from ruleweir.runtime.current_rule import CurrentRule
from ruleweir.runtime.runs.announcer import Announcer
from ruleweir.runtime.runs.sources import reads_partitions

_ALL = 10**9
_END_OF_TIME = 2**47


class Followed(NamedTuple):
    """What one later rule of a chain did."""

    status: RuleStatus
    runs: list[Run]
    transforms: list[TransformSample]


def followers_of(first: Definition, others: Sequence[Definition]) -> list[Definition]:
    """The rules that transform the first one's datasets, or theirs. Sources come first."""
    chain = [first]
    waiting = [one for one in others if reads_partitions(one.rule)]

    def hears(listener: Definition, speakers: Sequence[Definition]) -> bool:
        said = [said for one in speakers if one is not listener for said in one.rule.says()]
        return any(
            wanted.kind == "partition" and any(map(wanted.covers, said))
            for wanted in listener.rule.hears()
        )

    while reached := [one for one in waiting if hears(one, chain)]:
        chain.append(next((one for one in reached if not hears(one, reached)), reached[0]))
        waiting.remove(chain[-1])
    return chain[1:]


async def follow(engine: Engine, first: Rule, followers: Sequence[Definition]) -> list[Followed]:
    """Run one rule at a time. Each hears once of every partition that those before it wrote."""
    followed, writer = [], first
    for definition in followers:
        await _complete_partitions(engine, writer)
        followed.append(await _run(engine, definition))
        writer = definition.rule
    return followed


async def _complete_partitions(engine: Engine, rule: Rule) -> None:
    """No more rows will come, so every partition of the rule's datasets is complete."""
    services = engine.services
    announcer = Announcer(services, CurrentRule(rule, 0), SpooledHops())
    no_run = Run("", rule.key, "", services.clock(), RunStatus.RUNNING, services.clock())

    def complete(name: str) -> Result:
        with engine.service.dataset(rule.name, name) as (dataset, context):
            if not (isinstance(dataset, Action) and (tracker := dataset.partition_tracker)):
                return Result()
            result = tracker.when_idle(msgspec.structs.replace(context, clock=lambda: _END_OF_TIME))
        return replace(result, watermark=(name, _END_OF_TIME))

    for spec in (one for one in rule.actions if issubclass(action_class(one.type), Dataset)):
        for name in spec.datasets(rule.name):
            events = announcer.partitions(no_run, await asyncio.to_thread(complete, name))
            await services.commit(Change(events=events))


async def _run(engine: Engine, definition: Definition) -> Followed:
    service, services, rule = engine.service, engine.services, definition.rule
    samples = services.samples if services.samples is not None else {}
    samples.clear()

    def version() -> int:
        """That of the rule as the scheduler follows it."""
        return service.store.snapshots(rule.key)[0].trigger_state.version

    service.apply([definition])
    await _until(engine, lambda: version() > 0)
    events = [
        msgspec.structs.replace(event, id=services.new_id(), at=services.clock())
        for event in _each_once(service.store.events_after(0, _ALL)[1])
    ]
    await services.commit(Change(events=events))
    newest = service.store.latest()[2]

    def runs() -> list[Run]:
        if problem := service.status(rule.name).problem:
            raise NeedsAttention(f"{rule.name}: {problem}")
        return service.store.history(rule.key, _ALL)[::-1]

    await _until(engine, lambda: engine.supervisor.events.dispatched >= newest)
    await _until(engine, lambda: all(run.finished_at for run in runs()))
    if failed := [run.reason for run in runs() if run.status is RunStatus.FAILED]:
        raise NeedsAttention(f"{rule.name}: {failed[0]}")
    await asyncio.to_thread(services.notices.flush)
    shown = [samples[place] for place in rule.transforms() if place in samples]
    followed = Followed(service.status(rule.name), runs(), shown)
    # The next rule's events must not run this one again.
    await asyncio.to_thread(
        service.apply, load_document(_deaf(definition), "rule", definition.base)
    )
    await _until(engine, lambda: version() > 1)
    return followed


def _deaf(definition: Definition) -> dict[str, Any]:
    """The same rule, whose datasets can still be opened, under a trigger that nothing fires."""
    return definition.document | {"schedule": {"trigger": "partitions", "dataset": "(none)"}}


def _each_once(events: list[Event]) -> list[Event]:
    """The last event of each partition, and after them the last watermark of each dataset."""
    last = {
        (event.kind, event.program, event.dataset, event.partition): event
        for event in events
        if (event.kind == "partition" and not event.grown) or event.logical_time == _END_OF_TIME
    }
    return [last[key] for key in sorted(last)]


async def _until(engine: Engine, condition: Callable[[], bool]) -> None:
    while not await asyncio.to_thread(condition):
        if crash := engine.services.crash:
            raise crash
        engine.supervisor.nudge()
        await asyncio.sleep(0.03)
