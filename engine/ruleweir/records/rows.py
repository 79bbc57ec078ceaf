"""Rows, and the messages that they came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc


class Rows(NamedTuple):
    table: pa.Table
    origins: Sequence[int]
    """For each row, the position of its message in the chunk."""


@dataclass
class Verdicts:
    """What became of the messages and values that went into no column."""

    rejected: dict[int, str] = field(default_factory=dict)
    """By position."""
    rescued: int = 0


def in_order(*parts: Rows) -> Rows:
    """The rows of several tables, by origin. Rows of one origin keep their order."""
    filled = [part for part in parts if len(part.origins)]
    if len(filled) <= 1:
        return (filled or parts)[0]
    origins = [origin for part in filled for origin in part.origins]
    order = pc.sort_indices(pa.array(origins, pa.int64()))
    return Rows(pa.concat_tables(part.table for part in filled).take(order), sorted(origins))
