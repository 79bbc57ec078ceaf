"""Cron texts from Spring, Quartz, AWS, Jenkins and crontab files."""

import re
from datetime import datetime

import pytest

from ruleweir import next_fire_times
from ruleweir.core.timetables.cron import parse_cron


@pytest.mark.parametrize(
    ("written", "says", "offers"),
    [
        ("0 0 9 * * 1-5", "Spring.*Quartz", ["0 0 9 * * MON-FRI", "0 0 9 * * SUN-THU"]),
        ("0 0 9 * * 5#2,6L", "Spring", ["0 0 9 * * FRI#2,SATL", "0 0 9 * * THU#2,FRIL"]),
        ("0 0 9 * * 0", "Spring", ["0 0 9 * * SUN"]),
        ("0 12 * * ? *", "AWS", ["0 0 12 * * ?"]),
        ("cron(15 10 ? * 2-6 2027)", "AWS", ["0 15 10 ? * 2-6 2027"]),
        ("0 18 ? * MON-FRI *", "AWS", ["0 0 18 ? * MON-FRI"]),
        ("rate(5 minutes)", '"every": "5m"', []),
        ("H 22 * * 7", "jitter", ["0 22 * * 7"]),
        ("H/15 H(9-17) H * THU", "jitter", ["*/15 9 1 * THU"]),
        ("CRON_TZ=Asia/Tokyo 0 6 * * *", '"timezone": "Asia/Tokyo"', ["0 6 * * *"]),
        ("TZ=UTC\n0 6 * * * /bin/job", '"timezone": "UTC"', ["0 6 * * *"]),
        ("30 2 * * 1 /usr/bin/backup --all", "crontab", ["30 2 * * 1"]),
        ("30 2 * * * root backup.sh > /dev/null", "crontab", ["30 2 * * *"]),
        ("@daily backup", "crontab", ["@daily"]),
        ("0 0 9 * * FOO", "not a day of the week", []),
    ],
)
def test_a_refusal_gives_the_text_to_use(written, says, offers):
    with pytest.raises(ValueError, match=says) as refusal:
        parse_cron(written)
    assert re.findall(r'"(@\w+|\S+(?: [^\s"]+){4,6})"', str(refusal.value)) == offers
    assert all(map(parse_cron, offers))


@pytest.mark.parametrize("written", ["0 0 9 ? * 2-6", "0 0 9 * * MON-FRI", "0 0 9 * * 2-6 *"])
def test_weekdays_that_have_one_reading_are_taken(written):
    assert parse_cron(written) == parse_cron("0 9 * * 1-5")


@pytest.mark.parametrize("after", ["2027-10-30T23:30Z", "2027-03-27T23:30Z"])
@pytest.mark.parametrize(
    ("written", "twin"),
    [
        ("0 0 0/1 * * ?", "0 * * * *"),
        ("30 0-23 * * *", "30 * * * *"),
        ("0 0 0/2 * * ?", "0 */2 * * *"),
        ("0 0/30 2 * * ?", "*/30 2 * * *"),
    ],
)
def test_other_spellings_of_a_star_follow_elapsed_time(written, twin, after):
    def times(cron):
        schedule = {"trigger": "cron", "cron": cron, "timezone": "Europe/Berlin"}
        return next_fire_times(schedule, datetime.fromisoformat(after), 5)

    assert times(written) == times(twin)
