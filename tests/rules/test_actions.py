"""The validation of a rule's actions."""

import pytest

from ruleweir.errors import InvalidRule
from ruleweir.testing import run_rule
from tests.support.rules import rule

PUBLISH = {"type": "PublishAction", "parameter": {"exchange": "x"}}


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (
            {"type": "HttpAction", "parameter": {"url": "http://{body.host}/x"}},
            "no placeholder in the host",
        ),
        (
            {"type": "HttpAction", "parameter": {"url": "http://localhost{body.x}"}},
            "no placeholder in the host",
        ),
        ({"type": "CommandAction", "parameter": {"command": "ls -l"}}, "no shell"),
        (
            {"type": "CommandAction", "parameter": {"command": ["{body.program}"]}},
            "must not choose the program",
        ),
        (
            {"type": "PythonAction", "parameter": {"function": "absent_module:f"}},
            "there is no module",
        ),
        (
            {"type": "SqlAction", "parameter": {"url": "localhost/db", "table": "t"}},
            "not an SQLAlchemy URL",
        ),
        (
            {
                "type": "EmailAction",
                "parameter": {"url": "smtp://localhost", "from": "a@localhost", "to": "{body.to}"},
            },
            "not one address",
        ),
        (PUBLISH | {"when": "n > 1"}, r"actions\[0\]\.when"),
    ],
)
def test_a_mistake_in_an_action_is_found_at_validation(action, words):
    with pytest.raises(InvalidRule, match=words):
        run_rule(rule("r", action))
