"""The README and the manual, where a program can hold them to the product."""

import json
import re

import pytest

from ruleweir.rules.files import load_document
from tests.support import ROOT
from tests.support.engine import cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def samples(page):
    return list(map(json.loads, re.findall(r"```json\n(\{.*?)```", page.read_text(), re.DOTALL)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_tutorials_rule_is_the_one_that_init_writes(tmp_path):
    cli("init", tmp_path)
    written = json.loads((tmp_path / "orders.json").read_text())
    del written["$schema"]
    assert samples(ROOT / "docs" / "tutorial.md") == [written]


@each_page
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


# The action reference's examples need variables and a module, and have a test of their own.
@pytest.mark.parametrize(
    "page", [one for one in PAGES if one.name != "action-reference.md"], ids=lambda page: page.name
)
def test_every_sample_of_a_rule_an_action_or_a_schedule_loads(page, monkeypatch):
    monkeypatch.setenv("SHOP_SALT", "pepper")
    usual = {
        "RuleName": "r",
        "input": {"type": "MQ", "MQName": "q"},
        "actions": [{"type": "LogAction"}],
    }
    for sample in samples(page):
        if "RuleName" in sample:
            load_document(sample, page.name, str(ROOT / "rules"))
        elif "type" in sample:
            load_document(usual | {"actions": [sample]}, page.name)
        elif "trigger" in sample:
            load_document(usual | {"schedule": sample}, page.name)
        elif "input" in sample:
            load_document(usual | sample, page.name)


def test_the_architecture_names_real_code_and_every_layer():
    named = set(re.findall(r"`([\w/]+(?:/|\.py))`", (ROOT / "docs/architecture.md").read_text()))
    package = ROOT / "engine" / "ruleweir"
    for path in named:
        assert any((top / path).exists() for top in (package, ROOT / "actions", ROOT)), path
    layers = {one.name + "/" * one.is_dir() for one in package.glob("[a-z]*")} - {"py.typed"}
    assert layers <= named


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert linked == {page.name for page in PAGES[1:]}
