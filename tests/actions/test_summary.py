"""`SummaryAction`: its groups and figures."""

import json
import random
from decimal import Decimal

import pytest

from ruleweir.testing import Bodies, run_action, run_rule
from tests.support.rules import count_window, parquet, query, rule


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


def test_sums_of_money_are_exact_and_fit_a_decimal_column(out):
    draw = random.Random(3)
    cents = [(n % 100, draw.randrange(-500, 100_000)) for n in range(2000)] + [(100, 10), (100, 20)]
    summary = {"type": "SummaryAction", "parameter": {"by": "shop", "sum": "total"}}
    writes = parquet(out, schema={"sum_total": "decimal(12,2)"})
    messages = [{"shop": shop, "total": amount / 100} for shop, amount in cents]
    run_rule(rule("r", summary, writes, schedule=count_window(9999)), messages)
    assert query(out, "shop, sum_total", "ORDER BY shop") == [
        (shop, Decimal(sum(amount for one, amount in cents if one == shop)) / 100)
        for shop in range(101)
    ]


def test_numbers_that_no_decimal_holds_are_added_up_as_doubles():
    values = {"a": [1e-20, 2e-20], "b": [1e300, 1, -0.00001], "c": [1 / 3, 0.5]}
    messages = [{"k": key, "v": value} for key, some in values.items() for value in some]
    parameters = {"by": "k", **dict.fromkeys(("sum", "min", "max", "mean"), "v")}
    rows = run_action("SummaryAction", parameters, messages).data
    assert [tuple(row.values())[2:-2] for row in rows] == [
        (sum(some), min(some), max(some), sum(some) / len(some)) for some in values.values()
    ]
