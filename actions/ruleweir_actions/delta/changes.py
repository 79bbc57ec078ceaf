"""Preparing an upsert: a batch becomes files of changes, which no reader of the table sees."""

from collections.abc import Iterator, Sequence
from copy import copy
from itertools import groupby, islice

import pyarrow as pa
from msgspec.structs import replace

from ruleweir.action import BadMessage, Context
from ruleweir.language.expressions import Expression
from ruleweir.records.decoder import MessageRows
from ruleweir.records.messages import RecordReader
from ruleweir.records.row_chunk import RowChunk
from ruleweir_actions.delta.settings import DeltaSettings
from ruleweir_actions.tables.constraints import Refusals, as_stored
from ruleweir_actions.tables.files import write_files
from ruleweir_actions.tables.format import DataFile, PartitionValues, Snapshot, TableFormat
from ruleweir_actions.tables.writing import BatchWriter

OWN_DIRECTORY = "_ruleweir"
"""Readers and VACUUM pass over a name that begins with an underscore."""
DELETES, POSITION = "_ruleweir_deletes", "_ruleweir_position"


class ChangeWriter(BatchWriter):
    """Writes each row with its position in the batch, and with whether it deletes its key."""

    def __init__(self, settings: DeltaSettings, table: TableFormat) -> None:
        super().__init__(settings, table)
        self._identifying = [*settings.key, *filter(None, [settings.newer_by])]
        self._delete_when, self._reader = settings.delete_when, RecordReader(settings)

    def screened(
        self, decoded: Iterator[MessageRows], snapshot: Snapshot, refusals: Refusals
    ) -> Iterator[MessageRows]:
        names = spelt(self._identifying, snapshot.schema)
        needed = pa.schema(pa.field(name, pa.string(), nullable=False) for name in names)
        rows = refusals.without_refused(self._marked(decoded, refusals), needed)
        return refusals.without_refused(rows, self.sent_columns(snapshot), unless=DELETES)

    def store(
        self,
        context: Context,
        snapshot: Snapshot,
        values: PartitionValues,
        tables: Iterator[pa.Table],
        tag: str,
    ) -> list[DataFile]:
        hidden, schema = copy(snapshot), schema_of_changes(snapshot)
        hidden.data_directory = f"{OWN_DIRECTORY}/changes"
        rows = (as_stored(table, schema) for table in tables)
        files = write_files(hidden, self.encoder, context, {}, rows)
        return [replace(file, values=values, statistics=None) for file in files]

    def _marked(self, decoded: Iterator[MessageRows], refusals: Refusals) -> Iterator[MessageRows]:
        position, last, verdicts = 0, None, iter(list[bool]())
        for rows in decoded:
            count, deletes = len(rows.table), list[bool]()
            if condition := self._delete_when:
                chunk = rows.chunk
                reader = RecordReader() if isinstance(chunk, RowChunk) else self._reader
                read = reader.scope_reader([condition, _BODY], chunk.envelopes, exact=True)
                for at, members in groupby(rows.origins):
                    size = len(list(members))
                    # The records of one message may go on in the next table.
                    if not (last and last[0] is chunk and last[1] == at):
                        try:
                            scopes = read(chunk.bodies[at], chunk.envelopes[at])
                            verdicts = iter([condition.holds(scope) for scope in scopes])
                        except BadMessage as error:
                            refusals.reasons[chunk.numbers[at]], verdicts = str(error), iter(())
                    found, last = list(islice(verdicts, size)), (chunk, at)
                    if len(found) < size:
                        refusals.reasons.setdefault(chunk.numbers[at], _UNJUDGED)
                    deletes += found + [False] * (size - len(found))
            table = rows.table.append_column(
                DELETES, pa.array(deletes) if deletes else pa.repeat(False, count)
            ).append_column(POSITION, pa.arange(position, position + count))
            position += count
            yield rows._replace(table=table)


_BODY = Expression("body")
_UNJUDGED = '"deleteWhen" could not be applied to each of its records'


def schema_of_changes(snapshot: Snapshot) -> pa.Schema:
    """A change that deletes need not fill the columns that the table requires."""
    columns = [field.with_nullable(True) for field in snapshot.schema]
    return pa.schema([*columns, (DELETES, pa.bool_()), (POSITION, pa.int64())])


def spelt(names: Sequence[str], schema: pa.Schema) -> list[str]:
    """Return these names in the table's letter case."""
    spellings = {name.lower(): name for name in schema.names}
    return [spellings.get(name.lower(), name) for name in names]
