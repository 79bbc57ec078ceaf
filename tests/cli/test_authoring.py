"""The commands for authors: `init`, `actions` and `schema`."""

import json

from tests.support.engine import cli


def test_init_writes_rules_that_can_be_tried_and_overwrites_nothing(tmp_path):
    assert cli("init", cwd=tmp_path).returncode == 0
    assert cli("validate", "rules", cwd=tmp_path).stdout.count("ok:") == 2
    assert (
        "2 done, 1 filtered"
        in cli("try", "rules/orders.json", "rules/sample.jsonl", cwd=tmp_path).stdout
    )
    assert "exists already" in cli("init", cwd=tmp_path).stderr
    assert "ioTimeout" in cli("actions", "httpaction").stdout


def test_schema_prints_json():
    assert "RuleName" in json.loads(cli("schema").stdout)["$defs"]["Rule"]["properties"]
