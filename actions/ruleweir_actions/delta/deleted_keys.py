"""The keys that upserts have deleted lately, kept in hidden files beside the table's own."""

import secrets

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ruleweir.action import Context, Unavailable
from ruleweir.records.schema.arrays import conform
from ruleweir_actions.delta.changes import OWN_DIRECTORY
from ruleweir_actions.storage.checking import write_checked
from ruleweir_actions.tables.files import digest
from ruleweir_actions.tables.format import Snapshot

_UNTIL = "_ruleweir_until"
_MOST_FILES = 20


class DeletedKeys:
    """Each deleted key with its `newerBy` value. The caller holds the table's upsert lock.

    Files are never changed, so each is read once.
    """

    def __init__(self, keep: int) -> None:
        self._keep = keep
        self._read: dict[str, pa.Table] = {}

    def load(self, snapshot: Snapshot, schema: pa.Schema, now: int) -> pa.Table:
        """Return those that are still kept. `schema` has the key's columns, and then `newerBy`."""
        entries = snapshot.storage.entries(_directory(snapshot, schema), "keys-")
        try:
            self._read = {
                name: self._read.get(name)
                or pq.ParquetFile(pa.BufferReader(snapshot.storage.read(name, 0, size))).read()
                for name, size, _ in entries
            }
        except FileNotFoundError:
            raise Unavailable("another writer is merging the table's deleted keys") from None
        return self._kept(schema, now).drop_columns(_UNTIL)

    def add(self, context: Context, snapshot: Snapshot, deleted: pa.Table) -> None:
        """Store more, after `load`. Now and then the files are merged, without the expired keys."""
        now, storage = context.clock(), snapshot.storage
        rows = deleted.append_column(_UNTIL, pa.repeat(now + self._keep, len(deleted)))
        merged = list(self._read) if len(self._read) >= _MOST_FILES else []
        if merged:
            rows = pa.concat_tables([self._kept(deleted.schema, now), rows])
        pq.write_table(rows, sink := pa.BufferOutputStream())
        directory, unique = _directory(snapshot, deleted.schema), secrets.token_hex(8)
        draft, name = f"{directory}/.{unique}.tmp", f"{directory}/keys-{unique}"
        write_checked(storage, snapshot.location, context, draft, [sink.getvalue().to_pybytes()])
        if not storage.rename(draft, name):
            raise Unavailable(f"{snapshot.location.url(draft)} could not be renamed")
        self._read[name] = rows
        for old in merged:
            storage.delete(old)

    def _kept(self, schema: pa.Schema, now: int) -> pa.Table:
        schema = schema.append(pa.field(_UNTIL, pa.int64()))
        tables = [conform(table, schema) for table in self._read.values()]
        rows = pa.concat_tables([schema.empty_table(), *tables])
        return rows.filter(pc.greater(rows[_UNTIL], now))


def _directory(snapshot: Snapshot, schema: pa.Schema) -> str:
    return f"{OWN_DIRECTORY}/deleted/{digest(snapshot.id, *schema.names)}"
