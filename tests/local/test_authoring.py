"""Conditions and hand-offs through `ruleweir.testing`, and the tools for authors."""

import json

import pytest

from ruleweir.errors import InvalidRule, NeedsAttention
from ruleweir.language.secrets import mask_definition
from ruleweir.rules import reference
from ruleweir.rules.catalog import action_names
from ruleweir.testing import run_rule
from tests.support import ROOT
from tests.support.engine import cli
from tests.support.rules import count_window, parquet, query, rows_per_file, rule

PUBLISH = {"type": "PublishAction", "parameter": {"exchange": "x"}}


def published(outcome):
    return [json.loads(message.body) for _, message in outcome.published]


def test_a_window_counts_what_passes_and_an_unreadable_body_is_a_dead_letter(out):
    messages = [*({"n": n} for n in range(10)), {}, b"oops", b'\xef\xbb\xbf{"n": 10}']
    outcome = run_rule(
        rule("r", parquet(out), when="body.n >= `4`", schedule=count_window(3)), messages
    )
    books = outcome.status
    assert (books.received, books.done, books.filtered, books.dead_letters) == (13, 7, 5, 1)
    assert (rows_per_file(out), outcome.dead_letters[0].body) == ([3, 3, 1], b"oops")


def test_each_action_gets_its_own_matches_and_fields(out):
    select = {"id": "body.n", "os": "body.d.os || 'none'", "key": "routingKey", "exact": "body.x"}
    actions = [
        PUBLISH | {"when": "body.n > `1`", "select": select},
        PUBLISH | {"when": "body.n > `99`"},
    ]
    actions.append(parquet(out) | {"select": ["body.n", "body.d.os"]})
    messages = [
        {"n": 1},
        b'{"n": 2, "d": {"os": "ios"}, "x": 0.12345678901234567891}',
        [{"n": 3}],
        b"oops",
    ]
    outcome = run_rule(rule("r", *actions, schedule=count_window(4)), messages)
    assert [message.body for _, message in outcome.published] == [
        b'{"id":2,"os":"ios","key":"r","exact":0.12345678901234567891}'
    ]
    assert outcome.runs[0].stages[1].text.startswith("skipped")
    assert query(out, "n, d_os") == [(1, None), (2, "ios"), (3, None)]
    assert (outcome.status.done, outcome.status.dead_letters) == (3, 1)


def test_a_summary_is_handed_to_the_next_action_only(out):
    summary = {"type": "SummaryAction", "parameter": {"by": "k", "sum": "v"}}
    made = rule(
        "r", summary, PUBLISH | {"when": "body.sum_v > `2`"}, parquet(out), schedule=count_window(9)
    )
    outcome = run_rule(made, [{"k": "a", "v": 1}, {"k": "b", "v": 1}, {"k": "a", "v": 2}])
    assert (published(outcome), rows_per_file(out)) == ([{"k": "a", "count": 2, "sum_v": 3}], [3])


def test_in_a_scheduled_run_the_payload_is_the_body(out):
    def scheduled(payload, *actions):
        return run_rule(
            {
                "RuleName": "r",
                "schedule": {"trigger": "every", "every": "1d", "payload": payload},
                "actions": list(actions),
            }
        )

    outcome = scheduled({"go": True}, PUBLISH | {"when": "body.go"}, PUBLISH | {"when": "!body.go"})
    assert [body["payload"] for body in published(outcome)] == [{"go": True}]
    with pytest.raises(NeedsAttention, match="a row was refused"):
        scheduled([1], parquet(out))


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


def test_a_literal_secret_is_hidden_when_a_definition_is_shown():
    parameters = [
        {"name": "password", "value": "x"},
        {"url": "smtp://u:x@localhost", "Authorization": "x", "token": "${env:T}"},
    ]
    assert mask_definition(parameters) == [
        {"name": "password", "value": "***"},
        {"url": "smtp://u:***@localhost", "Authorization": "***", "token": "${env:T}"},
    ]


def test_the_reference_page_is_what_the_models_say():
    ours = [name for name in action_names() if name not in ("ProbeAction", "PlainAction")]
    page = ROOT / "docs" / "action-reference.md"
    assert page.read_text() == reference.markdown(ours) + "\n"


def test_init_writes_rules_that_can_be_tried_and_overwrites_nothing(tmp_path):
    assert cli("init", cwd=tmp_path).returncode == 0
    assert cli("validate", "rules", cwd=tmp_path).stdout.count("ok:") == 2
    assert (
        "2 done, 1 filtered"
        in cli("try", "rules/orders.json", "rules/sample.jsonl", cwd=tmp_path).stdout
    )
    assert "exists already" in cli("init", cwd=tmp_path).stderr
    assert "ioTimeout" in cli("actions", "httpaction").stdout
