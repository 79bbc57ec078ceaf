"""A mistyped schedule is refused, or fires at times that it names."""

import re
from datetime import UTC, datetime
from itertools import pairwise

from hypothesis import example, given
from hypothesis import strategies as st

from ruleweir import next_fire_times
from ruleweir.errors import InvalidRule
from ruleweir.rules.forecast import read_schedule
from tests.support.fuzzing import texts

CRONS = ["0 30 6 1/2 * ? *", "0 0 9 ? * MON-FRI", "*/5 22-2 L-3 FEB ?", "0 0 12 LW * ? 2027-2030"]
CRONS += ["0 0 0 ? 1,7 6#5", "15 2 31W * *", "0 0 29 2 7", "0 0 * * 5L", "@weekly", "* * * * * ?"]
CRON_SCRAPS = [*"*?,-/#LW@", "SUN", "dec", "31", "60", "2199"]
zones = st.sampled_from(["UTC", "America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia"])
instants = st.datetimes(timezones=st.just(UTC)) | st.integers(0, 2**32).map(
    lambda second: datetime.fromtimestamp(second, UTC)
)


def fire_times(schedule, after):
    """They rise, and the next is the same from any moment before it."""
    try:
        found = next_fire_times(schedule, after, 3)
    except InvalidRule:
        return []
    assert read_schedule(schedule)
    for earlier, later in pairwise([after, *found]):
        assert earlier < later
        if schedule["trigger"] == "cron" or "startAt" in schedule:
            assert next_fire_times(schedule, earlier + (later - earlier) / 2, 1) == [later]
    return found


@given(texts(CRONS, CRON_SCRAPS), zones, instants)
@example("@daily", "America/Sao_Paulo", datetime.min.replace(tzinfo=UTC))
def test_any_cron_is_refused_or_fires_at_times_that_it_names(expression, zone, after):
    found = fire_times({"trigger": "cron", "cron": expression, "timezone": zone}, after)
    fields = expression.split()
    fields = ["0", *fields] if len(fields) == 5 else fields
    for moment in found if zone == "UTC" else ():
        values = (moment.second, moment.minute, moment.hour, None, moment.month, None, moment.year)
        for field, value in zip(fields, values, strict=False):
            if value is not None and re.fullmatch("[0-9,]+", field):
                assert value in map(int, field.split(","))


INTERVALS = ["1M", "3M", "1W", "4w", "1Y", "100Y", "2D", "1H", "0:15:00", "48:00", "1200M"]
OFFSETS = ["15d", "2FT7:30", "*:30", "0", "2M5W*F", "366D", "54w7FT*:*:*", "12M31d6H", "*M*d"]
CALENDAR_SCRAPS = [*"YMWwDdFHT:*", "31", "60"]


@given(
    st.sampled_from(INTERVALS) | texts(INTERVALS, CALENDAR_SCRAPS),
    st.sampled_from(OFFSETS) | texts(OFFSETS, CALENDAR_SCRAPS),
    zones,
    instants,
)
def test_any_calendar_is_refused_or_fires_at_times_that_it_names(interval, time, zone, after):
    schedule = {"trigger": "calendar", "interval": interval, "time": time, "timezone": zone}
    fire_times(schedule, after)
    for moment in fire_times(schedule | {"startAt": "2001-02-03"}, after) if zone == "UTC" else ():
        if named := re.search("([0-9]+)F", time):
            assert moment.isoweekday() % 7 + 1 == int(named[1])
        if named := re.search("T([0-9]+):([0-9]+)", time):
            assert (moment.hour, moment.minute) == (int(named[1]), int(named[2]))
