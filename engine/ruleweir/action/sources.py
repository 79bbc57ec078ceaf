"""What a dataset's action defines so that transforms can read its partitions."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

from ruleweir.action.context import Context

if TYPE_CHECKING:
    import pyarrow as pa


class PartitionRows(NamedTuple):
    """The rows of some partitions, with their partition columns."""

    schema: "pa.Schema"
    batches: Callable[[], Iterable["pa.RecordBatch"]]
    """Starts a reading, a few megabytes at a time. Several readings may be under way at once."""


@runtime_checkable
class ReadsPartitions(Protocol):
    """A `Dataset` that can serve as `records`. Partitions have the names that its events give."""

    def read_partitions(
        self, context: Context, names: Sequence[str]
    ) -> AbstractContextManager[PartitionRows]:
        """Open the rows that are there now. Until the exit, every reading gives the same rows."""

    def partitions_during(self, context: Context, start: int, end: int) -> list[str]:
        """Name the time partitions that overlap this span of epoch milliseconds."""
