from hypothesis import given
from hypothesis import strategies as st

from ruleweir.core.stages import with_numbers


@given(st.sets(st.integers(0, 30)), st.sets(st.integers(0, 30)))
def test_ranges_hold_exactly_the_numbers_added(first, second):
    ranges = with_numbers(with_numbers((), first), second)
    assert [n for start, end in ranges for n in range(start, end)] == sorted(first | second)
