"""Partitions are ten units long and named for their start. The lateness is two units."""

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from ruleweir.core.completion import CompletionState, after_commit, while_idle

NEW = CompletionState()


def commit(state, *times, now=1000, settled_until=None, behind=False):
    written = {str(time // 10 * 10): time // 10 * 10 + 10 for time in times}
    latest = None if behind else max(times)
    return after_commit(state, written, latest, lateness=2, now=now, settled_until=settled_until)


def test_a_partition_completes_once_a_row_passes_its_end_and_the_lateness():
    state, completed = commit(NEW, 5, 11)
    assert completed == []
    state, completed = commit(state, 12)
    assert (completed, state.open) == ([("0", False)], {"10": 20})


def test_a_row_for_a_complete_partition_completes_it_again_as_late():
    state, _ = commit(NEW, 5, 12)
    assert commit(state, 6) == (state, [("0", True)])


def test_a_time_in_the_future_counts_as_now():
    state, completed = commit(NEW, 5, 9999, now=8)
    assert (completed, state.mark) == ([], 8)


def test_a_batch_that_overtook_another_completes_nothing():
    assert commit(NEW, 5, 50, behind=True)[1] == []


def test_the_mark_waits_for_what_other_nodes_took_earlier():
    state, completed = commit(NEW, 5, 12, now=100, settled_until=100)
    assert completed == []
    state, completed = commit(state, 6, now=110, settled_until=101)
    assert (completed, state.claims) == ([("0", False)], [])


def test_the_clock_completes_what_is_open_and_moves_the_mark_no_further():
    state, _ = commit(NEW, 5)
    assert while_idle(state, lateness=2, now=11, settled_until=None) == (state, [])
    assert while_idle(state, lateness=2, now=500, settled_until=11) == (state, [])
    state, completed = while_idle(state, lateness=2, now=500, settled_until=None)
    assert (completed, state.mark) == ([("0", False)], 12)


def test_the_released_form_of_the_state_is_read():
    stored = {"mark": 5, "open": {"0": 10}, "claims": [[90, 12]]}
    assert commit(msgspec.convert(stored, CompletionState), 6)[1] == [("0", False)]


@given(st.lists(st.lists(st.integers(0, 99), min_size=1, max_size=4), max_size=12))
def test_every_write_is_followed_by_an_event_and_only_the_first_can_be_on_time(batches):
    state, waiting, announced = NEW, set(), set()
    for times in batches:
        before = state.mark
        state, completed = commit(state, *times)
        assert state.mark >= before
        assert all(late for name, late in completed if name in announced)
        waiting = (waiting | {str(time // 10 * 10) for time in times}) - dict(completed).keys()
        announced |= dict(completed).keys()
    state, completed = while_idle(state, lateness=2, now=1000, settled_until=None)
    assert (dict(completed).keys(), state.open) == (waiting, {})
