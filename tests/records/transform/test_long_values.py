"""A number in a message cannot make a query build a value that fills the memory."""

import pytest

from ruleweir.records.transform.statement import parse
from ruleweir.testing import run_rule
from tests.support.rules import count_window, parquet, query, rule


@pytest.mark.parametrize(
    ("call", "length"),
    [
        ("range(n)", 3),
        ("n.range()", 3),
        ("range(1, n)", 2),
        ("range(n, 0, -1)", 3),
        ("generate_series(1, n, 2)", 2),
        ("range(DATE '2027-01-01', DATE '2027-01-01' + to_seconds(n), INTERVAL 1 SECOND)", 3),
        ("repeat('ab', n)", 6),
        ("list_resize([1], n)", 3),
        ("lpad('7', n::INT, '0')", 3),
    ],
)
def test_a_huge_length_costs_its_message_alone(call, length, out):
    sql = f"SELECT length({call}) AS n FROM records"
    made = rule("r", parquet(out), transform=sql, schedule=count_window(2))
    (letter,) = run_rule(made, [{"n": 3}, {"n": 2 * 10**9}]).dead_letters
    assert "would make a value that is over 20,000 long" in letter.reason
    assert query(out, "n") == [(length,)]


@pytest.mark.parametrize("schema", ["system", "system.main", "pg_catalog"])
def test_the_limit_holds_whichever_way_the_function_is_named(schema):
    with pytest.raises(ValueError, match="through a schema"):
        parse(f"SELECT {schema}.range(n) FROM records")
