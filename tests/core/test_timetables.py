"""The vectors, the calendar table, and a walker that looks at every minute."""

import calendar
import json
import random
from datetime import UTC, date, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim
from hypothesis import given
from hypothesis import strategies as st

from ruleweir import next_fire_times
from ruleweir.model import ProgramScope
from ruleweir.rules.forecast import read_schedule
from tests.support.rules import CASES

MINUTE = timedelta(minutes=1)


def vectors(*names):
    files = (CASES / "schedules" / f"{name}.jsonl" for name in names)
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def times(schedule, after, count=3):
    found = next_fire_times(schedule, datetime.fromisoformat(after), count)
    return [
        f"{moment:%Y-%m-%d %H:%M:%S}".removesuffix(":00").removesuffix(" 00:00") for moment in found
    ]


def cron(expression, **keys):
    return {"trigger": "cron", "cron": expression, **keys}


def by_calendar(interval, time, **keys):
    return {"trigger": "calendar", "interval": interval, "time": time, **keys}


@pytest.mark.parametrize("case", vectors("unix", "quartz", "dst"), ids=lambda case: case["cron"])
def test_the_vectors(case):
    found = next_fire_times(
        cron(case["cron"], timezone=case["timezone"]), datetime.fromisoformat(case["after"]), 5
    )
    assert found == [datetime.fromisoformat(text) for text in case["next"]]


@pytest.mark.parametrize("case", vectors("invalid"), ids=lambda case: case["why"])
def test_the_invalid_vectors_are_refused(case):
    with pytest.raises(ValueError, match=r"^schedule\.cron: "):
        times(cron(case["cron"]), "2027-01-01T00:00Z")


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        # The calendar table. The start is Friday 1 January 2027 at noon.
        (by_calendar("1M", "15d"), ["2027-01-15", "2027-02-15", "2027-03-15"]),
        (by_calendar("1W", "2F"), ["2027-01-04", "2027-01-11", "2027-01-18"]),
        (
            by_calendar("1W", "2FT7:30"),
            ["2027-01-04 07:30", "2027-01-11 07:30", "2027-01-18 07:30"],
        ),
        (
            by_calendar("1:00:00", "*:30"),
            ["2027-01-01 12:30", "2027-01-01 13:30", "2027-01-01 14:30"],
        ),
        (by_calendar("1H", "*:30"), ["2027-01-01 12:30", "2027-01-01 13:30", "2027-01-01 14:30"]),
        (by_calendar("0:01:00", "0"), ["2027-01-01 12:01", "2027-01-01 12:02", "2027-01-01 12:03"]),
        (
            by_calendar("1D", "2:00:00"),
            ["2027-01-02 02:00", "2027-01-03 02:00", "2027-01-04 02:00"],
        ),
        (
            by_calendar("1M", "1FT2:00:00"),
            ["2027-01-03 02:00", "2027-02-07 02:00", "2027-03-07 02:00"],
        ),
        (
            by_calendar("4W", "4FT12:00"),
            ["2027-01-27 12:00", "2027-02-24 12:00", "2027-03-24 12:00"],
        ),
        # The rest of the calendar.
        (by_calendar("1M", "31d"), ["2027-01-31", "2027-02-28", "2027-03-31"]),
        (by_calendar("1M", "2W2F"), ["2027-01-04", "2027-02-08", "2027-03-08"]),
        (by_calendar("1M", "1W1F"), ["2027-08-01", "2028-10-01", "2029-04-01"]),
        (by_calendar("3M", "2M10d"), ["2027-02-10", "2027-05-10", "2027-08-10"]),
        (by_calendar("1Y", "60D"), ["2027-03-01", "2028-02-29", "2029-03-01"]),
        (by_calendar("1Y", "2w"), ["2027-01-03", "2028-01-02", "2029-01-07"]),
        (
            by_calendar("1Y", "12M25d6H"),
            ["2027-12-25 06:00", "2028-12-25 06:00", "2029-12-25 06:00"],
        ),
        (by_calendar("7H", "0:10"), ["2027-01-01 14:10", "2027-01-01 21:10", "2027-01-02 00:10"]),
        (by_calendar("3D", "0", startAt="2026-12-31"), ["2027-01-03", "2027-01-06", "2027-01-09"]),
        # Where cron programs disagree.
        (cron("@weekly"), ["2027-01-03", "2027-01-10", "2027-01-17"]),
        (cron("@ANNUALLY"), ["2028-01-01", "2029-01-01", "2030-01-01"]),
        (cron("0 0 */2 * mon"), ["2027-01-11", "2027-01-25", "2027-02-01"]),
        (cron("0 0 0 1 MAR/3 ?"), ["2027-03-01", "2027-06-01", "2027-09-01"]),
        (cron("0 0 0 31W * ?"), ["2027-01-29", "2027-03-31", "2027-05-31"]),
        (cron("0 0 0 1 1 ? 2020"), []),
        (cron("0 0 0 ? 2 MON#5"), ["2044-02-29", "2072-02-29", "2112-02-29"]),
        # Bounds and the other triggers.
        (
            {"trigger": "every", "every": "90s"},
            ["2027-01-01 12:01:30", "2027-01-01 12:03", "2027-01-01 12:04:30"],
        ),
        (
            {"trigger": "every", "every": "1d", "startAt": "2027-02-01", "maxRuns": 2},
            ["2027-02-01", "2027-02-02"],
        ),
        (
            {"trigger": "once", "at": "2027-06-01 02:00", "timezone": "europe/berlin"},
            ["2027-06-01"],
        ),
        ({"trigger": "once", "at": "2027-01-01T12:00Z"}, []),
        (
            cron("@daily", endAt="2027-01-04", exclude="2027-01-03", jitter="1h"),
            ["2027-01-02", "2027-01-04"],
        ),
        (
            cron("* * * * * *", exclude=["2027-01-01"]),
            ["2027-01-02", "2027-01-02 00:00:01", "2027-01-02 00:00:02"],
        ),
        (
            {"trigger": "any", "of": [cron("@daily"), cron("0 0,6 2 * *")]},
            ["2027-01-02", "2027-01-02 06:00", "2027-01-03"],
        ),
        (
            {"trigger": "all", "of": [cron("@hourly"), cron("@monthly")]},
            ["2027-02-01", "2027-03-01", "2027-04-01"],
        ),
        (
            {"trigger": "all", "of": [cron("@hourly"), {"trigger": "partitions", "dataset": "d"}]},
            [],
        ),
        (
            {"trigger": "periodic", "window": "time", "interval": 12, "unit": "hours"},
            ["2027-01-02", "2027-01-02 12:00", "2027-01-03"],
        ),
    ],
    ids=str,
)
def test_schedules_fire_when_the_manual_says(schedule, expected):
    assert times(schedule, "2027-01-01T12:00Z") == expected


def test_the_two_clock_changes_that_cronsim_gets_wrong():
    assert times(cron("30 3 * * *", timezone="Europe/Tallinn"), "2025-10-26T01:10Z", 1) == [
        "2025-10-27 01:30"
    ]
    assert times(cron("40 * * * *", timezone="Australia/Lord_Howe"), "2025-10-04T15:10Z", 1) == [
        "2025-10-04 15:40"
    ]


@pytest.mark.parametrize(
    ("schedule", "words"),
    [
        (by_calendar("1W", "15d"), "does not lie within"),
        (by_calendar("1H", "1:30"), "does not lie within"),
        (by_calendar("1M", "15D"), "Use d"),
        (by_calendar("2M", "3M"), "from 1 to 2"),
        (by_calendar("1m", "0"), "is not an interval"),
        (by_calendar("36H", "0"), '"every"'),
        (by_calendar("1D", "24:00"), "no hour 24"),
        (by_calendar("1M", "15"), "is not an offset"),
        ({"trigger": "every", "every": "1500ms"}, "whole seconds"),
        (cron("@daily", startAt="2027-02-01", endAt="2027-01-01"), "never fires"),
        (cron("@monthly", startAt="2027-01-02", endAt="2027-01-30"), "never fires"),
        ({"trigger": "once", "at": "2027-05-01T10:00Z", "exclude": ["2027-05-01"]}, "never fires"),
        (cron("@daily", timezone="Europe/Berln"), 'Did you mean "Europe/Berlin"'),
        (cron("@daily", exclude=["01/02/2027"]), "is not a date"),
        (
            cron("@daily", constraints=[{"type": "timeWindow", "start": "9:00", "end": "09:00"}]),
            "ends when it starts",
        ),
        (
            cron("@daily", constraints=[{"type": "delay", "for": "1m", "ifNotMet": "abort"}]),
            "can only wait",
        ),
        (
            cron("@daily", constraints=[{"type": "delay", "for": "2d"}]),
            "every run would be dropped",
        ),
        (cron("@daily", payload={}, batchSize=2), "splits a list"),
        (
            {"trigger": "any", "of": [cron("@daily", overlap="skip")]},
            r"of\[0\].overlap: this key is not known",
        ),
        ({"trigger": "status", "program": "p", "statuses": ["DONE"]}, "is not a status"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_schedule_names_its_cause(schedule, words):
    with pytest.raises(ValueError, match=words):
        times(schedule, "2027-01-01T00:00Z")


@pytest.mark.parametrize(
    ("schedule", "words"),
    [
        (cron("30 9 * * 1-5"), "at 09:30 on Monday to Friday (UTC)"),
        (cron("*/15 * * * *"), "every 15 minutes (UTC)"),
        (cron("*/10 9-17 * * *"), "every 10 minutes of hours 9 to 17 (UTC)"),
        (cron("5 * * * *"), "at minute 5 of every hour (UTC)"),
        (cron("0 0 1,15 * mon"), "at 00:00 on the 1st and 15th and on Monday (UTC)"),
        (
            cron("0 0 8 LW * ?", timezone="Asia/Tokyo"),
            "at 08:00 on the last weekday of each month (Asia/Tokyo)",
        ),
        (
            cron("0 0 8 ? 3-5 MON#2 2028"),
            "at 08:00 on the 2nd Monday in March to May, in 2028 (UTC)",
        ),
        (by_calendar("4W", "4FT12:00"), "every 4 weeks on Wednesday at 12:00 (UTC)"),
        (by_calendar("1M", "1FT2:00:00"), "every month on the first Sunday at 02:00 (UTC)"),
        ({"trigger": "every", "every": 120, "maxRuns": 3}, "every 2 minutes, 3 times at most"),
    ],
    ids=str,
)
def test_schedules_in_plain_words(schedule, words):
    assert read_schedule(schedule).describe() == words


@given(
    st.lists(
        st.text("0123456789*/-,?LW#MONJA", min_size=1, max_size=4) | st.just("*"),
        min_size=5,
        max_size=7,
    ).map(" ".join),
    st.text("0123456789*:TYMWwDdFH", max_size=8),
    st.sampled_from(["1Y", "2M", "1W", "1D", "5H", "0:0:7"]),
)
def test_any_text_gives_rising_times_or_is_refused(expression, offset, interval):
    for schedule in (cron(expression), by_calendar(interval, offset), by_calendar(offset, "0")):
        try:
            found = next_fire_times(schedule, datetime(2027, 1, 1, tzinfo=UTC), 3)
        except ValueError as error:
            found = [] if str(error).startswith("schedule") else None
        else:
            assert read_schedule(schedule).describe()
        assert found == sorted(set(found))


ZONES = [
    *("America/New_York", "America/Havana", "America/Santiago", "America/St_Johns", "America/Nuuk"),
    *("Europe/Berlin", "Europe/Dublin", "Europe/Tallinn", "Africa/Cairo", "Africa/Casablanca"),
    *(
        "Asia/Beirut",
        "Asia/Kathmandu",
        "Australia/Lord_Howe",
        "Antarctica/Troll",
        "Pacific/Chatham",
    ),
    *("Pacific/Apia", "Atlantic/Azores", "UTC"),
]


def near_a_clock_change(draw, zone):
    days = [
        datetime(2011 if zone.key == "Pacific/Apia" else 2025, 1, 1, tzinfo=UTC) + timedelta(n)
        for n in range(366)
    ]
    changes = [
        d
        for d in days
        if d.astimezone(zone).utcoffset() != (d + timedelta(1)).astimezone(zone).utcoffset()
    ]
    return draw.choice(changes or days) + draw.randrange(-600, 1500) * MINUTE


def walk(matches, elapsed, zone, after, until):
    """Look at the wall clock each minute. A fixed time fires when the clock first passes it."""
    found, moment = [], after - timedelta(hours=3)
    highest = moment.astimezone(zone).replace(tzinfo=None)
    while (moment := moment + MINUTE) <= until:
        wall = moment.astimezone(zone).replace(tzinfo=None)
        passed = [highest + n * MINUTE for n in range(1, (wall - highest) // MINUTE + 1)]
        highest = max(highest, wall)
        if moment > after and any(map(matches, [wall] if elapsed else passed)):
            found.append(moment)
    return found


def field(draw, size):
    first, step = draw.randrange(size // 2), draw.choice([2, 3, 7])
    some = {draw.choice([0, 1, 2, 3, size - 1, size // 2]) for _ in range(3)}
    return draw.choice(
        [
            ("*", range(size)),
            (f"*/{step}", range(0, size, step)),
            (f"{first}-{size - 1}/{step}", range(first, size, step)),
            *[(",".join(map(str, some)), some)] * 3,
        ]
    )


@pytest.mark.parametrize("zone", list(map(ZoneInfo, ZONES)), ids=str)
def test_times_of_day_agree_with_the_walker_through_clock_changes(zone):
    draw = random.Random(zone.key)
    for _ in range(8):
        (minute, minutes), (hour, hours) = field(draw, 60), field(draw, 24)
        at, step = draw.choice([0, 30, 90, 150, 1410]), draw.choice([20, 45, 60, 300])
        elapsed = "*" in minute + hour

        def on_cron(wall, minutes=minutes, hours=hours):
            return wall.minute in minutes and wall.hour in hours

        cases = [
            (cron(f"{minute} {hour} * * *"), on_cron, elapsed),
            (cron(f"0 {minute} {hour} ? * *"), on_cron, elapsed),
            (
                by_calendar("1D", f"{at // 60}:{at % 60}"),
                lambda w, at=at: w.hour * 60 + w.minute == at,
                False,
            ),
            (
                by_calendar(f"{step // 60}:{step % 60}", "0:05"),
                lambda w, n=step: (w.hour * 60 + w.minute) % n == 5,
                True,
            ),
        ]
        after = near_a_clock_change(draw, zone)
        for schedule, matches, elapsed in cases:
            until = after + timedelta(hours=36)
            expected = walk(matches, elapsed, zone, after, until)
            *found, later = next_fire_times(
                schedule | {"timezone": zone.key}, after, len(expected) + 1
            )
            assert (found, later > until) == (expected, True), (schedule, after)


def test_days_agree_with_a_day_by_day_walk():
    def length(day):
        return calendar.monthrange(day.year, day.month)[1]

    def nearest_weekday(day, n):
        weekdays = [d for d in range(1, length(day) + 1) if day.replace(day=d).weekday() < 5]
        return 1 <= n <= length(day) and day.day == min(weekdays, key=lambda d: abs(d - n))

    def week_of_month(day):
        return 1 + sum(day.replace(day=d).weekday() == 6 for d in range(2, day.day + 1))

    draw = random.Random(1)
    for _ in range(25):
        n, k, f = draw.choice([1, 2, 15, 29, 30, 31]), draw.randint(1, 5), draw.randint(1, 7)
        start = date(2027, 1, 1) + timedelta(draw.randrange(1500))
        days = [start + timedelta(n) for n in range(1, 400)]
        on_f = [d for d in days if d.isoweekday() % 7 + 1 == f]
        cases = [
            (cron(f"0 0 0 {n}W * ?"), [d for d in days if nearest_weekday(d, n)]),
            (cron(f"0 0 0 L-{k}W * ?"), [d for d in days if nearest_weekday(d, length(d) - k)]),
            (cron(f"0 0 0 L-{n - 1} * ?"), [d for d in days if d.day == length(d) - n + 1]),
            (cron(f"0 0 0 ? * {f}#{k}"), [d for d in on_f if (d.day + 6) // 7 == k]),
            (cron(f"0 0 0 ? * {f}L"), [d for d in on_f if d.day + 7 > length(d)]),
            (by_calendar("1M", f"{k}W{f}F"), [d for d in on_f if week_of_month(d) == k]),
            (
                by_calendar(f"{k}M", f"{n}d"),
                [
                    d
                    for d in days
                    if (d.month - start.month + 12 * (d.year - start.year)) % k == 0
                    and d.day == min(n, length(d))
                ],
            ),
            (by_calendar(f"{n}D", "0"), [d for d in days if (d - start).days % n == 0]),
        ]
        for schedule, expected in cases:
            found = next_fire_times(
                schedule,
                datetime(start.year, start.month, start.day, tzinfo=UTC),
                len(expected) + 1,
            )
            assert [moment.date() for moment in found if moment.date() <= days[-1]] == expected, (
                schedule
            )


def test_unix_cron_agrees_with_cronsim_where_clocks_do_not_change():
    draw, after = random.Random(2), datetime(2027, 1, 1, tzinfo=UTC)
    for _ in range(300):
        days = [
            draw.choice(["*", "*/3", "1,15", "10-20/5", "L"]),
            draw.choice(["*", "2-4", "*/5", "DEC"]),
        ]
        expression = " ".join(
            [
                field(draw, 60)[0],
                field(draw, 24)[0],
                *days,
                draw.choice(["*", "7", "1-5", "*/2", "sat", "5L", "1#2"]),
            ]
        )
        assert next_fire_times(cron(expression), after, 5) == list(
            islice(CronSim(expression, after), 5)
        ), expression


@given(st.sampled_from(["* * * * * *", "*/7 3 * * *", "0 0 1 * *"]), st.integers(0, 10**10))
def test_the_last_tick_of_a_stretch_is_found_without_walking_it(expression, span):
    clock = read_schedule(cron(expression)).build(ProgramScope())
    first = clock.next_after(1_800_000_000_000, 0)
    last = clock.last_until(first, first + span, 0)
    assert clock.next_after(last - 1, 0) == last <= first + span < clock.next_after(last, 0)
