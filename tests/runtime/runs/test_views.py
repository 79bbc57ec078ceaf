"""What each action is given: its matches, its fields, a hand-off or the payload."""

import json
from unittest.mock import ANY

import pytest

from ruleweir.errors import NeedsAttention
from ruleweir.testing import run_rule
from tests.support.rules import count_window, parquet, query, rows_per_file, rule

PUBLISH = {"type": "PublishAction", "parameter": {"exchange": "x"}}


def published(outcome):
    return [json.loads(message.body) for _, message in outcome.published]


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
        b'{"id":2,"os":"ios","key":"r","exact":0.12345678901234567891}',
        b'[{"id":3,"os":"none","key":"r","exact":null}]',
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
    row = {"k": "a", "count": 2, "sum_v": 3, "period_start": ANY, "period_end": ANY}
    assert (published(outcome), rows_per_file(out)) == ([row], [3])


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
