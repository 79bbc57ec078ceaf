"""Running a transform over the rows of its source partitions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

import pyarrow as pa

from ruleweir.action import Context, PartitionRows
from ruleweir.errors import NeedsAttention
from ruleweir.language.json_text import write_json
from ruleweir.language.rule_model import shown
from ruleweir.records.schema.arrays import conform
from ruleweir.records.schema.columns import RESCUED
from ruleweir.records.schema.rescued import RescuedCounts, parse_cell, steps_of
from ruleweir.records.transform.base import Job, Transform, UnknownColumn, masks
from ruleweir.records.transform.tables import Shelf
from ruleweir.runtime.runs.sources import Sources, open_source

_MOST_NOTICES = 20


def transform_partitions(
    transform: Transform, sources: Sources, job: Job, context: Context
) -> Shelf:
    with _open_sources(sources, context) as rows:
        records = _Watched(rows)
        try:
            result = transform.run(records, job)
        except UnknownColumn as error:
            raise NeedsAttention(
                f'the query names "{error.name}", which is not among the dataset\'s columns: '
                f"{', '.join(rows.schema.names)[:500]}. If the field is optional, declare its type "
                'in the "schema" of the action that writes the dataset.'
            ) from None
        if records.rescued.counts and RESCUED not in result.schema.names:
            _report_misfits(records.rescued, transform.fields_read(records, job), context)
        elif masked := {
            pointer
            for pointer in records.rescued.counts
            if masks(transform, steps_of(pointer)[0], rows.schema, result.schema)
        }:
            # `_rescued` would give away values that the transform takes care to drop or hash.
            result = transform.run(_without_rescued(rows, masked), job)
    return result


def _without_rescued(rows: PartitionRows, pointers: set[str]) -> PartitionRows:
    at = rows.schema.get_field_index(RESCUED)

    def rest_of(cell: str | None) -> bytes | None:
        rest = {key: value for key, value in parse_cell(cell).items() if key not in pointers}
        return write_json(rest) if rest else None

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in rows.batches():
            cells = pa.array(map(rest_of, batch[at].to_pylist()), batch[at].type)
            yield batch.set_column(at, batch.schema.field(at), cells)

    return PartitionRows(rows.schema, batches)


class _Watched:
    """Records that note which of their values had missed a column."""

    def __init__(self, rows: PartitionRows) -> None:
        self.schema, self._rows = rows.schema, rows
        self.rescued = RescuedCounts()

    def batches(self) -> Iterator[pa.RecordBatch]:
        rescued = RescuedCounts()
        for batch in self._rows.batches():
            rescued.add(pa.Table.from_batches([batch]))
            if rescued.counts.total() > self.rescued.counts.total():
                self.rescued = rescued
            yield batch


def _report_misfits(rescued: RescuedCounts, read: list[str] | None, context: Context) -> None:
    """These rows' messages are gone, so they cannot become dead letters as a batch's would."""
    paths = [path.replace('"', "").lower() + "." for path in read or ()]
    if f"{RESCUED}." in paths:
        return
    fields = {pointer: ".".join(steps_of(pointer)) for pointer in rescued.counts}
    wrong = [
        pointer
        for pointer, field in fields.items()
        for path in [field.lower() + "."]
        if read is None or any(path.startswith(one) or one.startswith(path) for one in paths)
    ]
    for pointer in wrong[:_MOST_NOTICES]:
        context.notices.report(
            "rescued-in-source",
            f'The transform read "{fields[pointer]}" as null where the dataset has a value in '
            f"{RESCUED}, such as {shown(rescued.examples[pointer])}. Declare a type that holds it "
            "in the rule that writes the dataset, run `ruleweir repair` for that rule, and trigger "
            "this one again for those times.",
            fields[pointer],
            rescued.counts[pointer],
        )


@contextmanager
def _open_sources(sources: Sources, context: Context) -> Iterator[PartitionRows]:
    """Open the rows of all the partitions. Those of several datasets are matched by column name."""
    by_place = defaultdict(list)
    for one, partition in sources.partitions.items():
        by_place[one.partition("/")[0]].append(partition)
    with ExitStack() as stack:
        opened = []
        # Every run takes the datasets' locks in this order, so none waits for another in a circle.
        for _, some in sorted(by_place.items()):
            dataset, its_context, _ = stack.enter_context(open_source(context, *some[0][:2]))
            names = [partition.name for partition in some]
            opened.append(stack.enter_context(dataset.read_partitions(its_context, names)))
        yield opened[0] if len(opened) == 1 else _united(opened)


def _united(opened: list[PartitionRows]) -> PartitionRows:
    try:
        schema = pa.unify_schemas([one.schema for one in opened], promote_options="permissive")
    except pa.ArrowException as error:
        raise NeedsAttention(
            f"the datasets that fired this run do not fit in one table: {error}. Declare one type "
            "for that column in both."
        ) from None

    def batches() -> Iterable[pa.RecordBatch]:
        for batch in (batch for one in opened for batch in one.batches()):
            yield from conform(pa.Table.from_batches([batch]), schema).to_batches()

    return PartitionRows(schema, batches)
