"""Choosing the partitions that a rule's transform reads in place of messages."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import msgspec

from ruleweir.action import Action, Context, PartitionTracker
from ruleweir.action.sources import ReadsPartitions
from ruleweir.core.spans import dated_as_span
from ruleweir.core.triggers import Partitions, leaves
from ruleweir.errors import NeedsAttention
from ruleweir.model import Event, Lifecycle, rule_key, to_millis
from ruleweir.model.ports import Store
from ruleweir.records.partitioning.names import in_hive_spelling
from ruleweir.records.partitioning.spec import Period
from ruleweir.rules.rule import Rule

_DAY = 86_400_000


class SourcePartition(NamedTuple):
    """A partition, and the rule through whose action it is read."""

    writer: str
    dataset: str
    name: str


class Sources(msgspec.Struct, frozen=True):
    """Partitions that are read together. It is stored with these field names."""

    partitions: dict[str, SourcePartition] = {}
    """By an id that all the rules which write to one place agree on."""
    read_at: int = 0
    first_run: str = ""
    """A run that was the first to read some of them."""

    def are_corrected_by(self, context: Context) -> bool:
        """Whether new rows, and not a user's command, have this run read them once more."""
        is_change = any(
            one.kind == "partition" and (one.late or not one.timed) for one in context.events
        )
        return is_change and self.first_run != context.run_id


def reads_partitions(rule: Rule) -> bool:
    """Whether the rule has a transform whose `records` are the partitions that fire it."""
    return bool(rule.plan and rule.plan.reads_partitions)


def _partition_triggers(rule: Rule) -> list[Partitions]:
    found = leaves(rule.plan.trigger) if rule.plan else []
    return [leaf for leaf in found if isinstance(leaf, Partitions)]


def choose_sources(store: Store, rule: Rule, context: Context) -> Sources:
    """Find the run's partitions, and all that the rule has ever read together with one of them.

    A result cannot be taken apart by source, so only a run over all its sources can replace it.
    """
    partitions = dict(_fired(store, rule, context))
    if not partitions:
        return Sources()
    with store.lock(prefix := f"sources:{rule.key}:", context.cancelled):
        read_at, waiting, seen = context.clock(), list(partitions), set[str]()
        first_run, is_late = context.run_id, any(event.late for event in context.events)
        for one in waiting:
            # A partition's entry is its group, or else the id of the partition that holds that.
            if one in seen or (stored := store.load(prefix + one)[1]) is None:
                continue
            seen.add(one)
            if isinstance(stored, str):
                waiting.append(stored)
                continue
            group = msgspec.convert(stored, Sources)
            if is_late:
                _refuse_if_expired(rule, context, group)
            read_at, partitions = max(read_at, group.read_at + 1), group.partitions | partitions
            first_run = first_run if group.first_run == context.run_id else group.first_run
            waiting += group.partitions
        first, *others = sorted(partitions)
        sources = Sources({one: partitions[one] for one in (first, *others)}, read_at, first_run)
        for one, entry in {first: sources, **dict.fromkeys(others, first)}.items():
            version, stored = store.load(prefix + one)
            if stored != entry:
                store.save(prefix + one, version, entry)
    return sources


def _refuse_if_expired(rule: Rule, context: Context, earlier: Sources) -> None:
    """A few late rows must not take the place of a result whose other rows are gone."""
    by_dataset = defaultdict(list)
    for writer, dataset_name, name in earlier.partitions.values():
        by_dataset[writer, dataset_name].append(name)
    for source, names in by_dataset.items():
        with open_source(context, *source) as (dataset, its_context, _):
            tracker, since = _tracker_of(dataset), earlier.read_at
            gone = [
                one for one in names if tracker and tracker.has_expired(its_context, one, since)
            ]
        if gone:
            raise NeedsAttention(
                f'late rows have come, but retention has removed the earlier rows of "{gone[0]}". '
                "The result that was made from those is kept. To replace it with one from the rows "
                f'that are there now, run `ruleweir trigger "{rule.name}" --for TIME`.'
            )


def _fired(store: Store, rule: Rule, context: Context) -> Iterator[tuple[str, SourcePartition]]:
    events = [event for event in context.events if event.kind == "partition"]
    for trigger in _partition_triggers(rule):
        heard = defaultdict(list)
        for event in filter(trigger.hears, events):
            if event.reported:
                raise NeedsAttention(
                    f'an outside program reported "{event.partition}", and a transform reads only '
                    "the partitions that rules write. Remove the transform."
                )
            heard[event.program, event.dataset].append(event)
        # A run that was triggered by hand or by the clock reads the partitions of its time.
        for writer, name in heard if events else _writers(store, trigger):
            with open_source(context, writer, name) as (dataset, its_context, place):
                some = heard.get((writer, name), [])
                names = {event.partition for event in some}
                if some:
                    spans = {one.time[1:3] for one in some if trigger.complete and one.timed}
                else:
                    spans = {_span_of_run(context, trigger, dataset, its_context)}
                for start, end in spans:
                    names.update(
                        one
                        for one in dataset.partitions_during(its_context, start, end)
                        if not (trigger.complete and _began_earlier(dataset, one, start, end))
                    )
            for one in names:
                yield f"{place}/{in_hive_spelling(one)}", SourcePartition(writer, name, one)


def _writers(store: Store, trigger: Partitions) -> list[tuple[str, str]]:
    found = [
        (stored.name, said.name)
        for stored in store.rules_since(0)[1]
        if stored.lifecycle is not Lifecycle.DELETED
        for said in (*stored.says, *stored.said_formerly)
        if trigger.subject.covers(said)
    ]
    if not found:
        raise NeedsAttention(
            f'no rule writes the dataset "{trigger.subject.name}", so the transform has nothing to '
            'read. Check its spelling in "dataset".'
        )
    return found


def _span_of_run(
    context: Context, trigger: Partitions, dataset: ReadsPartitions, its_context: Context
) -> tuple[int, int]:
    start, end = to_millis(context.period_start), to_millis(context.period_end)
    if not trigger.complete:
        return start, max(end, start + 1)
    zone = trigger.zone
    if not zone:
        near = dataset.partitions_during(its_context, start - _DAY, start + _DAY)
        zone = next((period.zone for one in near if (period := _period_of(dataset, one))), "")
    return dated_as_span(Event("partition", "", start), trigger.complete, zone).time[1:3]


def _began_earlier(dataset: ReadsPartitions, name: str, start: int, end: int) -> bool:
    """A partition that straddles two spans, as in another zone, belongs to the first of them."""
    period = _period_of(dataset, name)
    return bool(period and period.start < start and period.end < end)


def _tracker_of(dataset: ReadsPartitions) -> PartitionTracker | None:
    return dataset.partition_tracker if isinstance(dataset, Action) else None


def _period_of(dataset: ReadsPartitions, name: str) -> Period | None:
    tracker = _tracker_of(dataset)
    return tracker.period_of(name) if tracker and tracker.period_of else None


@contextmanager
def open_source(
    context: Context, writer: str, name: str
) -> Iterator[tuple[ReadsPartitions, Context, str]]:
    """Open a rule's dataset. The third value identifies the place where it is stored."""
    with context.open_dataset(writer, name) as (dataset, its_context):
        if not isinstance(dataset, ReadsPartitions) or not isinstance(dataset, Action):
            raise NeedsAttention(f'a transform cannot read what "{writer}" writes. Remove it.')
        where = dataset.destination(dataset.settings) or rule_key(name)
        yield dataset, its_context, hashlib.blake2b(where.encode(), digest_size=8).hexdigest()
