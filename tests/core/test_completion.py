"""Partitions are ten minutes long and named for their start. The lateness is two minutes."""

from statistics import median_low

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from ruleweir.core.completion import Bulk, CompletionState, after_commit, after_growth, while_idle

NEW, MINUTE = CompletionState(), 60_000


def commit(state, *times, now=1000, settled_until=None, behind=False):
    written = {str(time // 10 * 10): (time // 10 * 10 + 10) * MINUTE for time in times}
    bulk = None if behind else Bulk(median_low(times) * MINUTE, len(times))
    return after_commit(state, written, bulk, **clock(now, settled_until))


def idle(state, now, settled_until=None):
    return while_idle(state, **clock(now, settled_until))


def clock(now, settled_until):
    settled = settled_until and settled_until * MINUTE
    return {"lateness": 2 * MINUTE, "now": now * MINUTE, "settled_until": settled}


def test_a_partition_completes_once_the_bulk_passes_its_end_and_the_lateness():
    state, completed, _ = commit(NEW, 5, 11, 11)
    assert completed == []
    assert commit(state, 11, 11, 12).completed == []
    state, completed, watermark = commit(state, 11, 12, 12)
    assert (completed, list(state.open), watermark) == ([("0", False)], ["10"], 10 * MINUTE)


def test_rows_for_a_complete_partition_complete_it_again_as_late():
    state = commit(NEW, 5, 12, 12).state
    assert commit(state, 6, 13, 13).completed == [("0", True)]
    state, completed, _ = commit(state, 6, 7)
    assert (completed, idle(state, 1002).completed) == ([], [("0", True), ("10", False)])


def test_a_row_by_itself_needs_the_batch_before_to_agree():
    state, completed, _ = commit(commit(NEW, 5).state, 12)
    assert (completed, commit(state, 13).completed) == ([], [("0", False)])


def test_times_in_the_future_complete_nothing():
    assert commit(NEW, 5, 9999, 9999).completed == []
    assert commit(NEW, 5, 13, 13, now=11).completed == []


def test_a_batch_that_overtook_another_completes_nothing():
    assert commit(NEW, 5, 50, 50, behind=True).completed == []


def test_the_mark_waits_for_what_other_nodes_took_earlier():
    state, completed, _ = commit(NEW, 5, 12, 12, now=100, settled_until=100)
    assert completed == []
    state, completed, _ = commit(state, 6, now=110, settled_until=101)
    assert (completed, state.claims) == ([("0", False)], [])


def test_the_clock_completes_what_is_past_and_quiet_and_moves_the_mark_no_further():
    state = commit(NEW, 5, now=6).state
    assert idle(state, 11) == idle(state, 500, settled_until=11) == (state, [], None)
    state = commit(state, 6, now=499).state
    assert idle(state, 500).completed == []
    state, completed, _ = idle(state, 501)
    assert (completed, state.mark) == ([("0", False)], 12 * MINUTE)


def test_the_watermark_goes_on_through_empty_hours_for_a_day():
    state, told = commit(NEW, 5, now=6).state, []
    for now in range(7, 3000):
        state, _, watermark = idle(state, now)
        told += [watermark // MINUTE] if watermark else []
    assert told == [10, *range(15, 26 * 60 + 16, 15)]


def test_a_clock_that_was_ahead_leaves_no_mark_in_the_future():
    state = commit(NEW, 500_000, 500_000, 25, now=500_001).state
    state = commit(state, 35, 35, now=35).state
    assert commit(state, 45, 45, now=45).completed == [("30", False)]


def test_the_released_form_of_the_state_is_read():
    stored = {"mark": 5, "open": {"0": 10 * MINUTE}, "claims": [[90, 12 * MINUTE]]}
    assert commit(msgspec.convert(stored, CompletionState), 6).completed == [("0", False)]


@given(st.data(), st.lists(st.integers(0, 99), min_size=1, max_size=30), st.booleans())
def test_a_replay_in_order_with_pauses_and_a_stray_row_completes_each_partition_once(
    data, times, was_live
):
    times = sorted(times)
    times.insert(data.draw(st.integers(0, len(times))), data.draw(st.sampled_from([999, 10**7])))
    state = commit(NEW, 990, 990).state if was_live else NEW
    state = commit(state, 0, 0).state if was_live else state
    expected, done = {time // 10 * 10 for time in [*times, *[0] * was_live] if time < 100}, []
    while times:
        size = data.draw(st.integers(1, 4))
        batch, times = times[:size], times[size:]
        first = commit(state, *batch)
        state, more, _ = second = idle(first.state, 1001)
        done += [int(name) for name, _ in (*first.completed, *more)]
        assert not {time // 10 * 10 for time in times} & set(done)
        watermarks = filter(None, (first.watermark, second.watermark))
        assert all(one < (time // 10 + 1) * 10 * MINUTE for one in watermarks for time in times)
    done += [int(name) for name, _ in idle(state, 1002).completed]
    assert sorted(one for one in done if one < 100) == sorted(expected)


@given(st.lists(st.lists(st.integers(0, 99), min_size=1, max_size=4), max_size=12))
def test_every_write_is_followed_by_an_event_and_only_the_first_can_be_on_time(batches):
    state, waiting, announced = NEW, set(), set()
    for times in batches:
        before = state.mark
        state, completed, _ = commit(state, *times)
        assert state.mark >= before
        assert all(late for name, late in completed if name in announced)
        waiting = (waiting | {str(time // 10 * 10) for time in times}) - dict(completed).keys()
        announced |= dict(completed).keys()
    state, completed, _ = idle(state, 1002)
    assert (dict(completed).keys(), state.open, state.written_at) == (waiting, {}, {})


@given(st.lists(st.tuples(st.integers(0, 3), st.sets(st.sampled_from("abc")))))
def test_every_further_row_is_told_of_within_the_lateness_and_no_more_often(steps):
    state, now, untold = {}, 0, {}
    for pause, written in [*steps, (5, set())]:
        now += pause
        untold = dict.fromkeys(written, now) | untold
        state, due = after_growth(state, written, lateness=5, now=now)
        assert due == sorted(name for name, since in untold.items() if now - since >= 5)
        untold = {name: since for name, since in untold.items() if name not in due}
    assert state == untold == {}


def test_growth_that_a_clock_ahead_has_noted_is_due_by_the_right_clock():
    state, _ = after_growth({}, ["a"], lateness=5, now=10**9)
    state, due = after_growth(state, [], lateness=5, now=100)
    assert (due, after_growth(state, [], lateness=5, now=105)) == ([], ({}, ["a"]))
