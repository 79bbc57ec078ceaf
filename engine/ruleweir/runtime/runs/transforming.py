"""One run's way through the rule's transform and then an action's."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from ruleweir.action import Batch, Context
from ruleweir.errors import NeedsAttention
from ruleweir.model import Chunk, envelope, to_millis
from ruleweir.model.ports import Store
from ruleweir.records.transform.base import BadRow, Job, Transform, UnknownColumn
from ruleweir.records.transform.spec import TIMES, TransformSpec
from ruleweir.rules.actions import ActionSpec
from ruleweir.rules.rule import Rule
from ruleweir.runtime.batching.spooled_batch import SpooledBatch
from ruleweir.runtime.runs.sources import Sources, choose_sources
from ruleweir.runtime.runs.transformers import Transformers

if TYPE_CHECKING:
    from ruleweir.runtime.runs.transformed import Transformed


class Shaped(NamedTuple):
    """The rows that transforms have made, and what they could not take."""

    rows: "Transformed"
    rejected: dict[int, str]
    """Why each message of the run is bad, by its number."""
    has_rescued: bool = False
    """Some value of the records missed its column."""


class Source(NamedTuple):
    """What an action would get if there were no transform."""

    batch: Batch
    is_handed_on: bool
    """It is the action before's rows, to which the rule's transform does not apply."""
    left_out: Sequence[int]
    """The replayed messages that are not for this action."""
    replayed_rows: Collection[int]
    """The replayed messages that are a transform's rows, and are not transformed again."""
    partitions: Sources | None = None
    """What the records are read from, in place of the batch."""


class Transforming:
    """Computes the rows for each action of one run. The rule's own result is computed once."""

    def __init__(self, transformers: Transformers) -> None:
        self._transformers = transformers
        self._shared: tuple[object, Shaped] | None = None
        self._sources: Sources | None = None

    def sources(self, store: Store, rule: Rule, context: Context) -> Sources:
        """Return the run's source partitions. Call this in a worker thread, before any is read."""
        self._sources = self._sources or choose_sources(store, rule, context)
        return self._sources

    def rows_for(self, rule: Rule, spec: ActionSpec, source: Source, context: Context) -> Shaped:
        """Call this in a worker thread, and only if one of the two has a transform for it."""
        times = (context.logical_time, context.period_start, context.period_end)
        values = dict(zip(TIMES, times, strict=True))
        job = Job(values, context.cancelled, context.state.scratch, context)
        build = self._transformers.transform
        if source.is_handed_on or not rule.transform:
            assert spec.transform
            return self._of_source(rule, spec, build(spec.transform), source, job)
        key = (rule, source.left_out, context.payload)
        if not self._shared or self._shared[0] != key:
            self._shared = key, self._of_source(rule, spec, build(rule.transform), source, job)
        shared = self._shared[1]
        if not spec.transform:
            return shared
        if not shared.has_rescued:
            with suppress(BadRow, UnknownColumn):
                return self._of_rows(spec.transform, shared, job)
        from ruleweir.records.transform.chained import Chained

        # Only both together can tell which messages are at fault. Later actions do not get those.
        both, self._shared = Chained(build(rule.transform), build(spec.transform)), None
        return self._of_source(rule, spec, both, source, job)

    def _of_source(
        self, rule: Rule, spec: ActionSpec, transform: Transform, source: Source, job: Job
    ) -> Shaped:
        from ruleweir.records.transform.messages import apply, decode
        from ruleweir.runtime.runs.transformed import Transformed

        if source.partitions:
            return _of_partitions(transform, source.partitions, job)
        batch = source.batch
        if source.is_handed_on:
            key, given = f"records:{rule.key}:{spec.digest}", None
        else:
            is_payload = not isinstance(batch, SpooledBatch)
            key, given = f"records:{rule.key}" + ":payload" * is_payload, rule.input
        decoder, schema = self._transformers.decoder(key, batch.reader.settings, given)
        messages = _Messages(batch, source.replayed_rows, to_millis(job.values["logical_time"]))
        for is_last_try in (False, True):
            records = decode(messages.chunks, decoder, schema, transform.metadata, job)
            try:
                rows = apply(transform, records, job)
                break
            except UnknownColumn:
                if not records:  # With no record there is nothing to get wrong.
                    rows = None
                    break
                if is_last_try:
                    raise
                schema.forget()
        rejected = records.rejected | messages.rejected
        if isinstance(batch, SpooledBatch):
            rejected |= batch.damaged()
        elif rejected:
            raise NeedsAttention(f"a row was refused: {next(iter(rejected.values()))}")
        if len(batch) and not records:
            rows = None  # An aggregate has a row even then, which would stand for no message.
        made = Transformed(
            rows,
            messages.replayed,
            messages.arrived_ms,
            messages.routing_key,
            one_by_one=batch.one_by_one,
        )
        return Shaped(made, rejected, records.has_rescued)

    def _of_rows(self, written: TransformSpec, shared: Shaped, job: Job) -> Shaped:
        from ruleweir.runtime.runs.transformed import Transformed

        given = shared.rows
        rows = given.rows and self._transformers.transform(written).run(given.rows, job)
        made = Transformed(
            rows, given.replayed, given.arrived_ms, given.routing_key, one_by_one=given.one_by_one
        )
        return Shaped(made, shared.rejected)


def _of_partitions(transform: Transform, partitions: Sources, job: Job) -> Shaped:
    from ruleweir.runtime.runs.source_rows import transform_partitions
    from ruleweir.runtime.runs.transformed import Transformed

    assert isinstance(job.context, Context)
    rows = transform_partitions(transform, partitions, job, job.context)
    arrived_ms = to_millis(job.context.logical_time)
    return Shaped(Transformed(rows, (), arrived_ms, "", one_by_one=False), {})


class _Messages:
    """A batch's messages with only the records that count, and what a reading learns of them."""

    def __init__(self, batch: Batch, replayed_rows: Collection[int], logical_time: int) -> None:
        self.rejected: dict[int, str] = {}
        self.replayed: list[Chunk] = []
        self.arrived_ms, self.routing_key = logical_time, ""
        """Those of the last message."""
        self._batch, self._replayed_rows = batch, replayed_rows

    def chunks(self) -> Iterator[Chunk]:
        self.replayed = []
        for chunk in self._batch.chunks():
            self.arrived_ms = chunk.arrived_ms[-1]
            self.routing_key = envelope.routing_key(chunk.envelopes[-1])
            if self._replayed_rows:
                is_row = [number in self._replayed_rows for number in chunk.numbers]
                if rows := chunk.only([at for at, found in enumerate(is_row) if found]):
                    self.replayed.append(rows)
                chunk = chunk.only([at for at, found in enumerate(is_row) if not found])
            if chunk:
                yield from self._batch.reader.narrowed(chunk, self.rejected)
