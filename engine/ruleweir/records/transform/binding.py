"""Finding, before any message arrives, a column that a query names and the records cannot have."""

import difflib
import tempfile
import threading
from contextlib import closing, suppress
from datetime import UTC, datetime

import pyarrow as pa

from ruleweir.errors import NeedsAttention
from ruleweir.language.rule_model import suggest
from ruleweir.model import Chunk
from ruleweir.records.decoder import metadata_column
from ruleweir.records.schema.arrays import arrow_type
from ruleweir.records.schema.columns import MOST_COLUMNS, RESCUED, Column
from ruleweir.records.transform.base import Job, UnknownColumn
from ruleweir.records.transform.spec import TIMES, TransformSpec
from ruleweir.records.transform.sql import SqlTransform
from ruleweir.records.transform.tables import HeldRecords

_ALIKE = 0.85
_SECONDS = 1


def result_schema(spec: TransformSpec, schema: pa.Schema, *, is_whole: bool) -> pa.Schema | None:
    """Return the columns of the query's result, if these columns of its records decide them.

    Raises ValueError for an unknown column. Unless the schema `is_whole`, messages may bring more
    columns, so only a name that looks like a misspelling of a known one is refused.
    """
    job = Job(dict.fromkeys(TIMES, datetime.now(UTC)), threading.Event(), tempfile.TemporaryFile)
    transform = SqlTransform(
        spec.query(), None, parameters=spec.parameters, lookups=spec.lookups, seconds=_SECONDS
    )
    known = {name.lower(): name for name in _names(schema)}
    for name in set(transform.metadata) - set(schema.names):
        schema = schema.append(pa.field(name, metadata_column(name, Chunk()).type))
    # Any other fault shows when the query runs, with the types that the messages turn out to have.
    with closing(transform), suppress(NeedsAttention):
        for guessed in range(MOST_COLUMNS):
            try:
                result = transform.run(HeldRecords(schema, []), job).schema
                return result if is_whole and not guessed else None
            except UnknownColumn as error:
                name = error.name.lower()
                if is_whole and name not in known:
                    fix = suggest(name, known.values())[:300]
                    raise ValueError(f'there is no column "{error.name}". {fix}') from None
                if name in known or error.is_nested:
                    break
                if near := difflib.get_close_matches(name, known, 1, _ALIKE):
                    raise ValueError(
                        f'the schema has no "{error.name}". Did you mean "{known[near[0]]}"? If '
                        'it is another field, declare it too in the input\'s "schema".'
                    ) from None
                if name in map(str.lower, schema.names):
                    break
                schema = schema.append(pa.field(error.name, pa.null()))
    return None


def schema_of(root: Column) -> pa.Schema:
    return pa.schema([*arrow_type(root), (RESCUED, pa.string())])


def _names(fields: pa.Schema | pa.StructType) -> list[str]:
    """Return the names of the fields, and of all the fields inside them."""
    names = []
    for field in fields:
        kind = field.type
        while pa.types.is_list(kind):
            kind = kind.value_type
        names += [field.name, *(_names(kind) if pa.types.is_struct(kind) else ())]
    return names
