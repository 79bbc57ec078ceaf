"""What a table format provides: snapshots of one table, and atomic commits to it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import msgspec

from ruleweir.action import Unavailable
from ruleweir_actions.storage.filesystem import FileSystem
from ruleweir_actions.storage.location import Location

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq

PartitionValues = dict[str, str | None]
"""The value of each partition column, as text that Arrow can cast to the column's type."""


class Conflict(Unavailable):
    """Another writer changed the table first, and nothing was committed."""


class NameTaken(Exception):
    """The format cannot give a new field its name. `args` are the names that lead to the field."""


class DataFile(msgspec.Struct, frozen=True, omit_defaults=True):
    """A Parquet file that a table holds, or is about to."""

    name: str
    """Its path below the table's location."""
    size: int
    rows: int
    values: PartitionValues = {}
    place: Any = None
    """The rest of its partition, as `Snapshot.split` gave it. It is a JSON value."""
    statistics: Any = None
    """What `Snapshot.statistics` gave. Only a file that is to be added needs it."""


@dataclass(frozen=True)
class Commit:
    """A change that readers see whole or not at all."""

    added: Sequence[DataFile] = ()
    removed: Sequence[DataFile] = ()
    marks: Mapping[str, int] = field(default_factory=dict)
    """Numbers to keep by name for as long as the table lasts, whatever snapshots expire."""
    changes_rows: bool = True
    """False for a compaction, which readers of changes skip."""
    retypes: bool = False
    """The table takes the schema of `Snapshot.retyped`, and `removed` is all of its files."""


class Snapshot(Protocol):
    """A table as it was at one moment. Several threads may use it at once."""

    id: str
    """Differs for a table that was dropped and made again."""
    is_ours: bool
    """Ruleweir created the table, so its integer columns may widen."""
    schema: "pa.Schema"
    """All columns, with the partition columns, and with any field ids that files must carry."""
    partition_columns: Sequence[str]
    """The columns by whose plain values the table is partitioned."""
    location: Location
    storage: FileSystem
    """The files below `location`."""
    data_directory: str
    """Where below `location` new files go. It may be empty."""

    def mark(self, name: str) -> int | None:
        """Return the number that the latest commit with this mark gave it."""

    def files(self) -> list[DataFile]:
        """Return the files that hold the table's rows, oldest first."""

    def read(self, file: DataFile, columns: Sequence[str] | None = None) -> Iterator["pa.Table"]:
        """Yield a file's rows a few megabytes at a time, under today's names for the columns.

        Columns that the file lacks, and the partition columns, may be left out.
        """

    def split(
        self, values: PartitionValues, tables: Iterator["pa.Table"]
    ) -> Iterator[tuple[Any, Iterator["pa.Table"]]]:
        """Divide rows that have `schema`, and share these values, into the contents of files.

        Each comes with its `DataFile.place`, and is read to its end before the next.
        """

    def statistics(self, footer: "pq.FileMetaData") -> Any:
        """Return, as a JSON value, what readers need in order to skip a file with this footer."""

    def retyped(self, schema: "pa.Schema") -> "Snapshot":
        """Return a view with this schema, under which to write files. It changes nothing yet."""

    def add_columns(self, schema: "pa.Schema") -> None:
        """Commit the columns of this schema that the table lacks, at any depth, or `Conflict`."""

    def commit(self, commit: Commit) -> None:
        """Commit durably, or raise `Conflict`.

        It must be `Conflict` if, since this snapshot, the schema or one of the commit's marks has
        changed or a file to remove has gone. With `retypes`, any change at all is a conflict.
        """


@runtime_checkable
class HiddenPartitions(Protocol):
    """A snapshot of a table that can be partitioned by the period of a time, with no column."""

    hidden_names: Sequence[str]
    """The names of the rule's time part, if that is how the table has it. Files have values."""


class TableFormat(Protocol):
    """One table. An outage raises `Unavailable`, and a refusal `NeedsAttention`."""

    identity: str
    """Equal for equal tables, known without asking a server, and free of secrets."""

    def load(self) -> Snapshot | None:
        """Return the latest snapshot, or None if there is no table.

        A table with a feature that we cannot write raises `NeedsAttention`, which names it.
        """

    def create(self, schema: "pa.Schema", partition_columns: Sequence[str]) -> None:
        """Create the table, marked as ours. It is no error if another writer did so first."""

    def url(self, directory: str = "") -> str:
        """Return the address, for people and events, of the table or of one of its partitions."""

    def ddl(self, name: str, dialect: str) -> str:
        """Return the statements that make it known to "hive", "spark", "trino" or "duckdb"."""

    def clean(self, now: int) -> None:
        """Drop the snapshots and files that are past their time. It is called about hourly."""

    def close(self) -> None: ...
