from hypothesis import given
from hypothesis import strategies as st

from ruleweir.core.retries import Attempts, GiveUp, Retry
from ruleweir.core.stages import with_numbers
from ruleweir.errors import NeedsAttention, Unavailable


@given(st.sets(st.integers(0, 30)), st.sets(st.integers(0, 30)))
def test_ranges_hold_exactly_the_numbers_added(first, second):
    ranges = with_numbers(with_numbers((), first), second)
    assert [n for start, end in ranges for n in range(start, end)] == sorted(first | second)


def test_an_outage_never_uses_up_a_batchs_retries():
    attempts = Attempts()
    waits = [attempts.failed(Unavailable("down"), retries=1, has_batch=True) for _ in range(2000)]
    assert (waits[0], waits[-1]) == (Retry(0.25), Retry(15))
    assert attempts.failed(NeedsAttention("no"), retries=1, has_batch=True) == Retry(15)
    assert attempts.failed(KeyError(), retries=1, has_batch=True) == GiveUp()


def test_without_a_batch_an_outage_ends_too_and_may_name_its_wait():
    attempts = Attempts()
    assert attempts.failed(Unavailable("", retry_after=40), retries=1, has_batch=False) == Retry(40)
    assert attempts.failed(Unavailable(""), retries=1, has_batch=False) == GiveUp()
