"""A file's column statistics, in the form that Delta's log holds them."""

import math
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import msgspec
import pyarrow.parquet as pq

_MOST_COLUMNS = 32
_LONGEST_TEXT = 64
_encode = msgspec.json.Encoder(decimal_format="number").encode


def statistics_of(footer: pq.FileMetaData, paths: dict[str, tuple[str, ...]]) -> str:
    """`paths` has the steps to each column outside lists and maps, by its path in Parquet."""
    found: dict[str, Any] = {"minValues": {}, "maxValues": {}, "nullCount": {}}
    groups = [footer.row_group(at) for at in range(footer.num_row_groups)]
    named = ((at, paths.get(footer.schema.column(at).path)) for at in range(footer.num_columns))
    for at, steps in [(at, steps) for at, steps in named if steps][:_MOST_COLUMNS]:
        parts = [group.column(at).statistics for group in groups]
        if any(part is None or not part.has_null_count for part in parts):
            continue
        _put(found["nullCount"], steps, sum(part.null_count for part in parts))
        filled = [part for part in parts if part.num_values]
        if filled and all(part.has_min_max for part in filled):
            _put(found["minValues"], steps, _bound(min(part.min for part in filled), upper=False))
            _put(found["maxValues"], steps, _bound(max(part.max for part in filled), upper=True))
    return _encode({"numRecords": footer.num_rows, **found}).decode()


def _put(holder: dict[str, Any], steps: tuple[str, ...], value: Any) -> None:
    if value is not None:
        for step in steps[:-1]:
            holder = holder.setdefault(step, {})
        holder[steps[-1]] = value


def _bound(value: Any, *, upper: bool) -> Any:
    """Return a value that the log can hold, and that lies at this one or beyond it, or None."""
    if isinstance(value, str):
        if len(value) <= _LONGEST_TEXT:
            return value
        beyond = value[:_LONGEST_TEXT] + "\U0010ffff" * upper
        return beyond if not upper or beyond > value else None
    if isinstance(value, datetime):
        # The log holds whole milliseconds.
        zone, value = "Z" * bool(value.tzinfo), value.astimezone(UTC) if value.tzinfo else value
        if upper and value.year < datetime.max.year:  # noqa: DTZ901
            value += timedelta(microseconds=999)
        return value.replace(tzinfo=None).isoformat(timespec="milliseconds") + zone
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int | date | Decimal) else None
