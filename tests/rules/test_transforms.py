"""What validation says about transforms, in files and over the API."""

import json

import pytest

from ruleweir.errors import InvalidRule
from ruleweir.rules.files import check_paths, documents_in, load_document
from ruleweir.rules.from_api import load_from_api

LOG = {"type": "LogAction"}


def rule(transform, then=None, **source):
    return {
        "RuleName": "Orders",
        "input": {"type": "MQ", "MQName": "orders", **source},
        "transform": transform,
        "actions": [LOG | {"transform": then}],
    }


def fault_of(document, base=""):
    with pytest.raises(InvalidRule) as raised:
        load_document(document, "", str(base))
    return str(raised.value)


@pytest.mark.parametrize(
    ("transform", "said"),
    [
        ("SELEC 1", 'transform: this is not valid SQL: syntax error at or near "SELEC" (line 1'),
        ("SELECT 1; SELECT 2", "must be one SELECT"),
        ("SET threads = 4", "must be one SELECT"),
        ("FROM read_csv('a.csv')", "cannot read from read_csv()"),
        ("SELECT (FROM query('SELECT 1'))", "cannot read from query()"),
        ("FROM 'a.csv'", 'there is no table "a.csv"'),
        ("FROM record", 'Did you mean "records"?'),
        ("SELECT $salt", "$salt has no value"),
        ("SELECT '${env:HOME}'", 'Put that in "parameters"'),
        ({"sql": "SELECT 1", "function": "a:b"}, "exactly one of"),
        ({"sqlFile": "none.sql"}, "transform.sqlFile: there is no file"),
        ({"function": "absent_module:f"}, "transform.function: there is no module"),
    ],
)
def test_a_bad_transform_is_refused_with_its_cause(transform, said):
    assert said in fault_of(rule(transform))


def test_a_misspelt_column_is_refused_and_an_undeclared_one_is_not():
    schema = {"amount": "decimal(12,2)"}
    assert load_document(rule("SELECT shop, amount, _routing_key FROM records", schema=schema), "")
    said = fault_of(rule("SELECT shop, amont FROM records", schema=schema))
    assert 'the schema has no "amont". Did you mean "amount"?' in said


def test_protobuf_declares_every_column_through_both_transforms(tmp_path):
    (tmp_path / "r.proto").write_text('syntax = "proto3"; message R { int32 n = 1; }')
    (tmp_path / "q.sql").write_bytes(b"\xef\xbb\xbfSELECT n AS m\r\nFROM records;\r\n")
    source = {"messageFormat": "protobuf", "protoFile": "r.proto"}
    assert 'there is no column "zone"' in fault_of(
        rule("SELECT zone FROM records", **source), tmp_path
    )
    said = fault_of(rule({"sqlFile": "q.sql"}, "SELECT n FROM records", **source), tmp_path)
    assert said.startswith('actions[0].transform: there is no column "n"')


def test_a_json_lookup_is_not_taken_for_a_rule(tmp_path):
    (tmp_path / "shops.json").write_text('[{"shop": "a"}]')
    document = rule({"sql": "FROM shops", "lookups": {"shops": "shops.json"}})
    (tmp_path / "orders.json").write_text(json.dumps(document))
    definitions, faults = check_paths([tmp_path])
    assert (len(definitions), faults, len(documents_in([tmp_path]))) == (1, [], 1)


def test_a_rule_from_the_api_reads_only_tables_in_the_rules_directory(tmp_path):
    (rules := tmp_path / "rules").mkdir()
    for path in (rules / "in.csv", tmp_path / "out.csv", rules / "notes.txt"):
        path.write_text("a\n1\n")
    (rules / "link.csv").symlink_to(tmp_path / "out.csv")
    (rules / "other.json").write_text(json.dumps(rule(None)))

    def load(transform):
        document = rule(None, transform)
        return load_from_api(document, lambda _: None, allows_code=False, directory=rules)[0]

    def looking_up(name):
        return {"sql": "FROM t", "Lookups": {"t": name}}

    assert load(looking_up("in.csv")).rule.actions[0].transform.lookups == {"t": rules / "in.csv"}
    outside = ["../out.csv", str(tmp_path / "out.csv"), "link.csv", "${env:HOME}/a.csv"]
    for transform in (
        *map(looking_up, [*outside, "other.json"]),
        {"sqlFile": "notes.txt"},
        {"function": "json:loads"},
    ):
        with pytest.raises(InvalidRule, match=r"actions\[0\]\.transform.*only from a rule file"):
            load(transform)


def test_replace_is_refused_where_no_partitions_are_read():
    writes = {"type": "ParquetAction", "parameter": {"url": "/o", "Mode": "Replace"}}
    said = fault_of(rule("FROM records") | {"actions": [writes]})
    assert 'mode: "replace" is for a rule with a partitions trigger' in said
