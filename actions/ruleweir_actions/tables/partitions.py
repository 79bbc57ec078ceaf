"""How a rule's `partitionBy` and a table's partition columns correspond."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import pyarrow as pa

from ruleweir.action import NeedsAttention
from ruleweir.records.partitioning.names import step, values_in
from ruleweir.records.partitioning.spec import Part
from ruleweir_actions.tables.format import DataFile, HiddenPartitions, PartitionValues, Snapshot


def parts_of(snapshot: Snapshot, given: Sequence[Part]) -> list[Part]:
    """Return the rule's parts, and then one for each partition column that it does not name."""
    columns = {name.lower(): name for name in _names(snapshot)}
    for name in (name for part in given for name in part.names):
        if columns.pop(name.lower(), None) is None:
            has = ", ".join(snapshot.partition_columns) or "no column"
            raise NeedsAttention(
                f'{snapshot.location.url()} is partitioned by {has}, and not by "{name}". Change '
                'or remove "partitionBy", or write to a new table.'
            )
    return [*given, *(Part.model_construct(field=name, name=name) for name in columns.values())]


def values_of(snapshot: Snapshot, directory: str) -> PartitionValues:
    """Return the values in a partition's name, under the table's names for their columns."""
    found = values_in(directory)
    return {n: found[n.lower()] for n in _names(snapshot) if n.lower() in found}


def directory_of(values: PartitionValues, parts: Sequence[Part] | None = None) -> str:
    """Return a partition's name. With `parts`, it is the name that the rule's events give."""
    if parts is None:
        return "/".join(step(name, value) for name, value in values.items())
    found = {name.lower(): value for name, value in values.items()}
    # Another engine's table may hold an hour or a minute as an integer.
    return "/".join(
        step(name, value.zfill(2) if (value := found.get(name.lower())) and part.unit else value)
        for part in parts
        for name in part.names
    )


def files_in(snapshot: Snapshot, names: Sequence[str]) -> list[DataFile]:
    """Return the files of these partitions."""
    wanted = [_typed(snapshot, values_of(snapshot, name)) for name in names]
    verdicts: dict[str, bool] = {}

    def is_wanted(file: DataFile) -> bool:
        if (key := directory_of(file.values)) not in verdicts:
            has = _typed(snapshot, file.values).items()
            verdicts[key] = any(one and one.items() <= has for one in wanted)
        return verdicts[key]

    return list(filter(is_wanted, snapshot.files()))


def typed_value(text: str | None, kind: pa.DataType) -> pa.Scalar:
    """Return a partition value under its column's type."""
    if text is not None and pa.types.is_timestamp(kind):
        return pa.scalar(datetime.fromisoformat(text), kind)
    try:
        return pa.scalar(text, pa.string()).cast(kind)
    except pa.ArrowException:
        raise NeedsAttention(
            f'"{text}" does not fit a partition column of the type {kind}. Change "partitionBy".'
        ) from None


def with_values(table: pa.Table, values: PartitionValues, schema: pa.Schema) -> pa.Table:
    """Return the rows with the partition columns that they lack."""
    for name in (values.keys() & set(schema.names)) - set(table.column_names):
        value = typed_value(values[name], schema.field(name).type)
        table = table.append_column(name, pa.repeat(value, len(table)))
    return table


def _typed(snapshot: Snapshot, values: PartitionValues) -> dict[str, Any]:
    kinds = {name: snapshot.schema.field(name).type for name in snapshot.partition_columns}
    return {
        name: typed_value(text, kinds[name]).as_py() if name in kinds else text
        for name, text in values.items()
    }


def _names(snapshot: Snapshot) -> list[str]:
    hidden = snapshot.hidden_names if isinstance(snapshot, HiddenPartitions) else ()
    return [*snapshot.partition_columns, *hidden]
