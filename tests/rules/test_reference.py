"""The actions' reference page, which is made from their settings."""

from ruleweir.rules import reference
from ruleweir.rules.catalog import action_names
from tests.support import ROOT


def test_the_reference_page_is_what_the_models_say():
    ours = [name for name in action_names() if name not in ("ProbeAction", "PlainAction")]
    page = ROOT / "docs" / "action-reference.md"
    assert page.read_text() == reference.markdown(ours) + "\n"
