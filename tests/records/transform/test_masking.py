"""A field that a transform drops or hashes does not come out through `_rescued`."""

import json

import pyarrow.parquet as pq
import pytest

from ruleweir.local.offline import run_offline
from ruleweir.rules.files import load_document
from tests.support.rules import count_window, parquet

MESSAGES = [
    {"id": 1, "email": "a@b", "n": 1},
    {"id": 2, "email": {"home": "SECRET"}},
    {"id": 3, "n": "many"},
]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT sha256(email) AS email, * EXCLUDE (records.email) FROM records",
        "SELECT * NOT ILIKE '%mail' FROM records",
        "SELECT * EXCLUDE (e) FROM (SELECT * RENAME (email AS e) FROM records)",
    ],
)
def test_however_a_query_drops_a_field_its_misfit_is_in_no_row_and_no_reason(shape, query):
    table, dead = shape(query, MESSAGES)
    assert (table["_rescued"].to_pylist(), list(dead)) == ([None, '{"/n":"many"}'], [2])
    assert "SECRET" not in dead[2]


def test_a_derived_dataset_keeps_only_the_rescued_values_of_unmasked_fields(tmp_path):
    writer = {
        "RuleName": "w",
        "input": {"type": "MQ", "MQName": "q"},
        "schedule": count_window(10),
        "actions": [parquet(tmp_path / "raw")],
    }
    derived = {
        "RuleName": "d",
        "schedule": {"trigger": "partitions", "dataset": "w"},
        "transform": "SELECT * REPLACE (sha256(email) AS email) FROM records",
        "actions": [parquet(tmp_path / "masked")],
    }
    sent = [*MESSAGES, {"id": 4, "email": ["SECRET"], "n": "few"}, *MESSAGES[:1] * 2]
    bodies = [json.dumps(one).encode() for one in sent]
    run_offline(writer, iter([bodies]), lambda _: None, followers=load_document(derived, "test"))
    rescued = pq.read_table(tmp_path / "masked")["_rescued"].to_pylist()
    assert rescued == [None, None, '{"/n":"many"}', '{"/n":"few"}', None, None]
