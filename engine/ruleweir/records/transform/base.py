"""What the two kinds of transform have in common."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from ruleweir.errors import NeedsAttention

if TYPE_CHECKING:
    import pyarrow as pa

    from ruleweir.records.transform.tables import Records, Shelf


class Job(NamedTuple):
    """What a transform needs of the run that it works for."""

    values: Mapping[str, Any]
    """The values of `$logical_time`, `$period_start` and `$period_end`."""
    cancelled: threading.Event
    scratch: Callable[[], IO[bytes]]
    context: object = None
    """The action's `Context`, which only a function needs."""


class BadRow(NeedsAttention):
    """The transform failed on a value, so it may succeed without the row that holds it."""


class UnknownColumn(NeedsAttention):
    """The query names a column that its tables lack."""

    def __init__(self, text: str, name: str, *, is_nested: bool) -> None:
        super().__init__(text)
        self.name, self.is_nested = name, is_nested


class Runaway(NeedsAttention):
    """The transform went past a limit. Another attempt would only do the same."""


class Transform(ABC):
    """A function from records to rows. One instance serves many runs, possibly several at once."""

    metadata: tuple[str, ...] = ()
    """The columns about messages that it asks for, such as `_routing_key`."""
    names_rescued = False
    """It asks for `_rescued` by name, so its author has chosen what to do with those values."""

    @abstractmethod
    def run(self, records: "Records", job: Job) -> "Shelf":
        """Compute the whole result. Its columns have types that Parquet and JSON can hold."""

    def fields_read(self, records: "Records", job: Job) -> list[str] | None:
        """Return the paths that it reads, such as `id` and `address.city`. None stands for all."""
        return None

    def hides(self, field: str) -> bool:
        """Whether it takes every column, but for this one, which it drops or replaces."""
        return False


def masks(transform: Transform, field: str, given: "pa.Schema", result: "pa.Schema") -> bool:
    """Whether a transform that passes `_rescued` on drops or replaces this field's own column."""
    had, has = (field.lower() in map(str.lower, schema.names) for schema in (given, result))
    return transform.hides(field) or (had and not has and not transform.names_rescued)
