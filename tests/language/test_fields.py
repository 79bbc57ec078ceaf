"""Times, zones and amounts are refused, or read as they are written."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from ruleweir.language.fields import parse_duration, parse_size, parse_time, parse_zone
from tests.support.fuzzing import texts

TIMES = [
    "22-MAY-2018 06:57:55 UTC",
    "2018-05-22T06:57:55.250+02:00",
    "2018/5/22 6:57",
    "2018-05-22",
]
TIMES += ["1 january 2027 23:00:01 Europe/Berlin", "2018-05-22 06:57:55Z", "2018.05.22 06:57 -0330"]
TIME_SCRAPS = [*"-/.,:+TZW", "PM", "EST", "+02:00", "-05", "Etc/GMT+5", "__init__/", "../"]


@given(texts(TIMES, TIME_SCRAPS))
def test_any_start_time_is_refused_or_read_as_it_is_written(text):
    try:
        moment = parse_time(text)
    except ValueError as error:
        reason = str(error)
    else:
        reason = ""
        moment.astimezone(UTC)
        # With a date of three parts, the clock is what follows a space or T.
        if written := re.fullmatch(r"\s*[0-9]+([-/. ])\w+\1[0-9]{1,4}(.*)", text, re.DOTALL):
            clock = re.match(r"(?:\s+|[Tt])([0-9]{1,2})(?:[:.]?([0-9]{2}))?", written[2])
            hour, minute = (int(part or 0) for part in clock.groups()) if clock else (0, 0)
            assert (moment.hour, moment.minute) == (hour, minute)
    assert not reason or re.search("is not a date and time|is not a time zone|meanings", reason)


@pytest.mark.parametrize(
    "text",
    [
        "2018-05-22+02:00",
        "2018-05-22 -05:00",
        "2018-05-22 06.57",
        "2018-05-22T06:57.5",
        "2018-05-22T06:57:55:30",
        "2018-05-22T06:57+02:75",
        "2018-05-22T06:57:55.1234567 tomorrow+01:00",
        2001011012345,
        "2018-05-22 06:57 " + "a/1" * 10**5 + "!",
    ],
    ids=lambda text: str(text)[:45],
)
def test_a_time_that_python_would_misread_is_refused(text):
    with pytest.raises(ValueError, match="is not a date and time"):
        parse_time(text)


@given(
    st.datetimes(datetime(1900, 1, 1), datetime(9000, 1, 1)),  # noqa: DTZ001
    st.integers(-14 * 60, 14 * 60),
    st.sampled_from(["%Y-%m-%dT%H:%M:%S.%f%z", "%d-%b-%Y %H:%M:%S.%f %z", "%Y%m%dT%H%M%S,%f%z"]),
)
def test_any_instant_is_read_back_from_each_spelling(naive, minutes, form):
    moment = naive.replace(tzinfo=timezone(timedelta(minutes=minutes)))
    assert parse_time(moment.strftime(form)) == parse_time(moment.isoformat()) == moment


@given(texts(["Europe/Berlin", "utc", "America/Argentina/Salta"], [*"/._", "__init__", "a/" * 400]))
@example("__init__/x")
@example("a/" * 400 + "a")
def test_any_zone_is_refused_or_exists(text):
    try:
        name = parse_zone(text)
    except ValueError as error:
        name = str(error)
        assert re.search("is not a time zone|several meanings", name)
    else:
        assert ZoneInfo(name).utcoffset(datetime.now(UTC)) is not None


@given(texts(["1h30m", "500ms", "1.5d", "64MB", "1 GiB", "1000"], [*".-,ehmsdkib"]))
def test_any_amount_is_refused_or_whole_and_has_no_sign(text):
    for parse in (parse_duration, parse_size):
        with suppress(ValueError):
            amount = parse(text)
            assert type(amount) is int
            assert amount >= 0
            assert not set("-,") & set(text)
