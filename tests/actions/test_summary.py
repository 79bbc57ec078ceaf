"""`SummaryAction`: its groups and figures."""

import json

import pytest

from ruleweir.testing import Bodies, run_action


def test_summary_is_exact_across_chunks_and_mixed_numbers():
    first = [
        {"k": "a", "v": {"x": 2**62}},
        {"k": "a", "v": {"x": 2**62 + 1}},
        {"k": 1, "v": {"x": 1}},
        {"k": "a", "v": {"x": "2"}},
    ]
    second = [[{"k": 1, "v": {"x": 0.5}}, {"k": 1}], {}]
    batch = Bodies(*([json.dumps(one).encode() for one in chunk] for chunk in (first, second)))
    result = run_action(
        "SummaryAction", {"by": "k", **dict.fromkeys(("sum", "min", "max", "mean"), "v.x")}, batch
    )
    assert (list(result.rejected), [tuple(row.values())[:-2] for row in result.data]) == (
        [3],
        [
            ("a", 2, 2**63 + 1, 2**62, 2**62 + 1, 2.0**62),
            (1, 3, 1.5, 0.5, 1, 0.75),
            (None, 1, None, None, None, None),
        ],
    )
    assert list(result.data[0]) == [
        "k",
        "count",
        "sum_v_x",
        "min_v_x",
        "max_v_x",
        "mean_v_x",
        "period_start",
        "period_end",
    ]


@pytest.mark.parametrize(
    ("by", "field", "text"),
    [
        ("k", "n", "2 keys"),
        ("k", "totl", '2 keys. No message has "totl".'),
        ("body.k", "n", '1 key. No message has "body.k". Write a field without "body.".'),
    ],
)
def test_summary_names_a_field_that_no_message_has(by, field, text):
    assert (
        run_action("SummaryAction", {"by": by, "sum": field}, [{"k": 1, "n": 0}, {}]).text == text
    )
