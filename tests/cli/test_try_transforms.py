"""`ruleweir try` on a rule with transforms."""

import json

from click.testing import CliRunner

from ruleweir.cli.rehearse import try_rule
from ruleweir.local.rehearsal import rehearse_in_subprocess
from ruleweir.rules.files import load_document

RULE = {
    "RuleName": "Orders",
    "input": {"type": "MQ", "MQName": "orders"},
    "transform": {
        "sql": "SELECT id, total::DECIMAL(6,2) AS total, $salt AS salt FROM records",
        "parameters": {"salt": "${env:ORDER_SALT}"},
    },
    "actions": {
        "type": "HttpAction",
        "parameter": {"url": "http://localhost:1/orders"},
        "transform": "SELECT sum(total) AS revenue FROM records",
    },
}
MESSAGES = '{"id": 1, "total": "0.1"}\n{"id": 2, "total": "free"}\n{"id": 3, "total": "0.2"}\n'


def test_try_shows_the_columns_and_rows_of_each_transform(tmp_path, monkeypatch):
    monkeypatch.setenv("ORDER_SALT", "pepper")
    (rule := tmp_path / "rule.json").write_text(json.dumps(RULE))
    (messages := tmp_path / "messages").write_text(MESSAGES)
    said = CliRunner().invoke(try_rule, [str(rule), str(messages)], catch_exceptions=False).output
    assert "transform: id bigint, total decimal(6,2), salt string\n" in said
    assert 'actions[0].transform: revenue decimal(38,2)\n  {"revenue": "0.30"}' in said
    assert 'line 2: the query failed: Could not convert string "free"' in said


def test_a_trial_over_the_api_does_not_show_a_variable(monkeypatch):
    monkeypatch.setenv("ORDER_SALT", "pepper")
    trial = rehearse_in_subprocess(load_document(RULE, "")[0], MESSAGES)
    assert [row["salt"] for row in trial.transforms[0].rows] == ["***", "***"]
