"""The tick before another, with which a run's period starts."""

from itertools import islice, pairwise

import pytest

from ruleweir.model import ProgramScope
from ruleweir.rules.forecast import read_schedule

START = 1_800_000_000_000


@pytest.mark.parametrize(
    "schedule",
    [
        {"trigger": "cron", "cron": "30 2 * * MON-FRI", "timezone": "Europe/Berlin"},
        {"trigger": "cron", "cron": "* 1 28-31 * *", "timezone": "America/New_York"},
        {"trigger": "cron", "cron": "0 0 0 29 2 ?"},
        {"trigger": "calendar", "interval": "4W", "time": "4FT12:00"},
        {"trigger": "every", "every": "7h", "exclude": ["2027-01-20"]},
        {"trigger": "every", "every": "90s"},
    ],
)
def test_periods_follow_each_other_with_no_gap(schedule):
    clock = read_schedule(schedule).build(ProgramScope())
    ticks = list(islice(clock.after(START, START), 130))
    assert len(ticks) > 30
    for earlier, later in pairwise(ticks):
        assert clock.before(later, START) == earlier


def test_the_first_tick_has_a_whole_period_and_a_single_tick_has_none():
    daily = {"trigger": "cron", "cron": "0 8 * * *", "startAt": "2027-01-15"}
    assert read_schedule(daily).build(ProgramScope()).before(START, 0) == START - 86_400_000
    once = read_schedule({"trigger": "once", "at": "2027-01-15T08:00Z"})
    assert once.build(ProgramScope()).before(START, 0) == START
