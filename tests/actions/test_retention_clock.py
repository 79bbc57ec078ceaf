"""`RetentionAction` does not delete by a time that has only just leapt forward."""

from contextlib import nullcontext
from types import SimpleNamespace

from ruleweir.model import to_datetime
from tests.support.actions import Bodies, MemoryState, built, context

DAY = 86_400_000


def days_expired(*days, loaded=None):
    """For a nightly run on each of these days, the day before which it removes partitions."""
    state, expired = MemoryState(), []
    dataset = SimpleNamespace(expire=lambda _, before, dry_run: expired.append(before / DAY) or "")
    with built("RetentionAction", rule="w", keep="30d") as action:
        if loaded:
            action.follow_up(context(state, clock=lambda: loaded * DAY))
        for now in (round(day * DAY) for day in days):
            run = context(
                state,
                logical_time=to_datetime(now),
                period=(to_datetime(now - DAY), to_datetime(now)),
                clock=lambda now=now: now,
                open_dataset=lambda *_: nullcontext((dataset, None)),
            )
            for key, value in action.run(run, Bodies([])).saves.items():
                state.save(key, state.load(key)[0], value)
    return expired


def test_a_clock_that_is_briefly_a_year_ahead_removes_only_two_periods_more():
    assert days_expired(100, 101, 465, 465.001, 102, 103) == [70, 71, 73, 73, 72, 73]


def test_a_leap_that_lasts_is_believed_by_the_next_run():
    assert days_expired(100, 200, 201) == [70, 72, 171]


def test_a_first_run_counts_from_when_its_rule_was_loaded():
    assert days_expired(465, 101, loaded=100) == [72, 71]
    assert days_expired(101, loaded=100) == [71]
