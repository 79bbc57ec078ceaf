"""Dividing rows among tables of bounded size."""

from hypothesis import given
from hypothesis import strategies as st

from ruleweir.records.schema.cells import slices


@given(st.lists(st.integers(1, 15)))
def test_each_row_is_in_one_table_and_only_a_single_row_exceeds_the_limit(sizes):
    tables = [sizes[part] for part in slices(sizes, 10)]
    assert [size for table in tables for size in table] == sizes
    assert all(len(table) == 1 or 0 < sum(table) <= 10 for table in tables)
