"""A data file's column statistics, which let readers skip it."""

from typing import Any

import msgspec
import pyarrow.parquet as pq
from pyiceberg.conversions import to_bytes
from pyiceberg.io.pyarrow import MetricModeTypes, compute_statistics_plan
from pyiceberg.schema import Schema
from pyiceberg.types import BinaryType, DecimalType, IcebergType, StringType
from pyiceberg.utils.truncate import (
    truncate_upper_bound_binary_string,
    truncate_upper_bound_text_string,
)

from ruleweir_actions.iceberg.types import leaves


class Statistics(msgspec.Struct):
    """The fields of a manifest's entry, by their names there. Each is keyed by field id."""

    column_sizes: dict[int, int] = {}
    value_counts: dict[int, int] = {}
    null_value_counts: dict[int, int] = {}
    lower_bounds: dict[int, bytes] = {}
    upper_bounds: dict[int, bytes] = {}
    split_offsets: list[int] = []


class Collector:
    """Gathers what the table's `write.metadata.metrics` properties ask for.

    pyiceberg's own logs a warning for each column of long texts, which we write without bounds.
    """

    def __init__(self, schema: Schema, properties: dict[str, str]) -> None:
        plan = compute_statistics_plan(schema, properties)
        self._columns = [plan[field.field_id] for field in leaves(schema.as_struct())]

    def of(self, footer: pq.FileMetaData) -> Statistics:
        groups = list(map(footer.row_group, range(footer.num_row_groups)))
        firsts = (group.column(0) for group in groups)
        found = Statistics(
            split_offsets=[one.dictionary_page_offset or one.data_page_offset for one in firsts]
        )
        for at, column in enumerate(self._columns):
            key, chunks = column.field_id, [group.column(at) for group in groups]
            found.column_sizes[key] = sum(chunk.total_compressed_size for chunk in chunks)
            known = [chunk.statistics for chunk in chunks]
            if column.mode.type == MetricModeTypes.NONE or any(one is None for one in known):
                continue
            found.value_counts[key] = sum(chunk.num_values for chunk in chunks)
            found.null_value_counts[key] = sum(one.null_count for one in known)
            filled = [one for one in known if one.num_values]
            has_bounds = filled and all(one.has_min_max for one in filled)
            if has_bounds and column.mode.type != MetricModeTypes.COUNTS:
                low, high = _bounds(column.iceberg_type, filled, column.mode.length)
                found.lower_bounds[key] = to_bytes(column.iceberg_type, low)
                if high is not None:
                    found.upper_bounds[key] = to_bytes(column.iceberg_type, high)
        return found


def _bounds(kind: IcebergType, groups: list[pq.Statistics], length: int | None) -> tuple[Any, Any]:
    is_logical = isinstance(kind, StringType | DecimalType)
    low = min(one.min if is_logical else one.min_raw for one in groups)
    high = max(one.max if is_logical else one.max_raw for one in groups)
    if isinstance(kind, StringType):
        high = truncate_upper_bound_text_string(high, length)
        # Counting up from the last character before the surrogates gives one, which is no text.
        return low[:length], None if high and "\ud800" in high else high
    if isinstance(kind, BinaryType):
        return low[:length], truncate_upper_bound_binary_string(high, length)
    return low, high
