"""The actions' reference page, which is made from their settings."""

import json

import pytest

from ruleweir.rules import reference
from ruleweir.rules.catalog import action_names
from ruleweir.rules.files import load_document
from tests.support import ROOT

OURS = [name for name in action_names() if name not in ("ProbeAction", "PlainAction")]


def test_the_reference_page_is_what_the_models_say():
    page = ROOT / "docs" / "action-reference.md"
    assert page.read_text() == reference.markdown(OURS) + "\n"


@pytest.mark.parametrize("name", OURS)
def test_each_action_has_an_example_that_loads(name, tmp_path, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "a token")
    monkeypatch.setenv("DB_PASSWORD", "a password")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "handlers.py").write_text("def on_order(body):\n    pass\n")
    action = json.loads(reference.example(name))
    assert action["type"] == name
    rule = {"RuleName": "r", "input": {"type": "MQ", "MQName": "q"}, "actions": [action]}
    load_document(rule, name)


def test_no_action_shows_the_example_of_the_one_that_it_extends():
    shown = {str(json.loads(reference.example(name))["parameter"]) for name in OURS}
    assert len(shown) == len(OURS)
