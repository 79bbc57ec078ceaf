"""The decoder alone: with no file system, no action, and a schema that the caller owns."""

import gzip
import subprocess
import sys

import pytest

from ruleweir.records.decoder import Decoder, Decoding, SchemaGrew
from ruleweir.records.json.layout import Layout
from ruleweir.records.schema.columns import Schema
from ruleweir.records.schema.declared import declare, read_declaration
from ruleweir.records.settings import RowSettings
from tests.support.actions import Bodies


class InMemory:
    def __init__(self):
        self.layout = Layout(0, Schema())

    def holding(self, declarations):
        schema = Schema(self.layout.stored.root.copy())
        for columns in declarations:
            declare(schema, columns)
        return self.adopt(Layout(0, schema))

    def adopt(self, grown):
        self.layout = grown
        return grown


def decode(batch, store, **keys):
    decoding = Decoding(Decoder(RowSettings.model_validate(keys)), store)
    parts = decoding.rows(batch.chunks())
    rows = [row for one in parts for row in zip(one.numbers(), one.table.to_pylist(), strict=True)]
    return rows, decoding


def test_each_row_knows_its_message():
    bodies = [b'{"n":1}', b"{bad", gzip.compress(b'[{"n":2},{"n":"x"}]')]
    batch = Bodies(bodies, [b'{"n":3}'], properties={"content_encoding": "gzip"})
    rows, decoding = decode(batch, InMemory())
    assert [(number, row["n"]) for number, row in rows] == [(0, 1), (2, 2), (2, None), (3, 3)]
    assert (list(decoding.rejected), decoding.rescued) == ([1], 1)


def test_one_more_pass_is_enough_when_the_schema_grows_midway():
    batch, store = Bodies([b'{"a":1}'], [b'{"b":1}'], [b'{"c":1}']), InMemory()
    with pytest.raises(SchemaGrew):
        decode(batch, store)
    rows, _ = decode(batch, store)
    assert [list(row) for _, row in rows] == [["a", "b", "c", "_rescued"]] * 3


def test_the_type_that_another_writer_stored_first_decides():
    class Outrun(InMemory):
        def holding(self, declarations):
            return self.layout

        def adopt(self, grown):
            is_first = not self.layout.stored.root.fields
            theirs = InMemory().holding([read_declaration({"n": "timestamp"})])
            return super().adopt(theirs if is_first else grown)

    rows, _ = decode(Bodies([b'{"n":1}']), Outrun())
    assert rows == [(0, {"n": None, "_rescued": '{"/n":1}'})]


def test_checking_settings_does_not_import_arrow():
    program = """
import sys
from ruleweir_actions.parquet.action import ParquetAction
from ruleweir_actions.sql.action import SqlAction
from ruleweir_actions.summary import SummaryAction
ParquetAction.Settings.model_validate({"url": "/o", "schema": {"n": "long"}, "partitionBy": "k"})
sys.exit("pyarrow" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
