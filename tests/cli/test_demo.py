"""`ruleweir demo`, without a broker."""

from tests.support.engine import cli
from tests.support.rules import query


def test_demo_writes_the_rows_that_it_reports(out):
    done = cli("demo", "--messages", 4000, "--out", out)
    assert "3,999 written, 1 dead letter, 1 value kept" in done.stdout
    assert query(out, "count(*), count(_rescued), count(DISTINCT filename)") == [(3999, 1, 8)]
