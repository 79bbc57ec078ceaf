"""Lookup files as people and spreadsheets save them."""

from datetime import date

import duckdb
import pytest

from ruleweir.errors import NeedsAttention
from ruleweir.records.transform.lookups import Lookups


def read(path, text):
    path.write_text(text)
    with duckdb.connect() as connection:
        Lookups({"p": path}).refresh(connection)
        return connection.sql("FROM p").fetchall()


@pytest.mark.parametrize("written", ["02/01/2024", "01-02-2024", "10-11-12", "02/01/2024 10:00:00"])
def test_only_a_date_that_starts_with_its_year_is_read_as_one(tmp_path, written):
    assert read(tmp_path / "p.csv", f"a;n\n{written};5\n;6\n") == [(written, 5), (None, 6)]
    assert read(tmp_path / "p.csv", "a\n2024-02-01\n") == [(date(2024, 2, 1),)]
    as_json = f'[{{"a": "{written}", "b": "2024-02-01"}}, {{}}]'
    assert read(tmp_path / "p.json", as_json) == [(written, date(2024, 2, 1)), (None, None)]


@pytest.mark.parametrize("line", ["  ", "b", "b,2,x"])
def test_an_uneven_line_is_named_and_the_lines_before_it_are_not_skipped(tmp_path, line):
    with pytest.raises(NeedsAttention, match="header has 2 fields, and line 3 has"):
        read(tmp_path / "p.csv", f"sku,price\na,1\n{line}\nc,3\nd,4\n")


def test_no_line_is_a_comment_and_one_column_may_have_a_comma_in_its_name(tmp_path):
    assert read(tmp_path / "p.csv", "sku,n\n#1,1\n'a',2\n") == [("#1", 1), ("'a'", 2)]
    assert read(tmp_path / "p.csv", '"last, first"\n"a, b"\nc\n') == [("a, b",), ("c",)]
