"""A declared type takes its common forms, and a number is never guessed into an absurd time."""

from datetime import UTC, date, datetime

import pytest

from ruleweir.records.schema.declared import read_declaration
from tests.records.json.test_conversion import encoded, run

TEN = datetime(2027, 1, 3, 10, tzinfo=UTC)


def read(kind, value):
    """The column's value, which must be the same in a first batch and in a later one."""
    bodies = encoded([{"v": value}])
    first, second = run(bodies, bodies, declared={"v": kind})[1]
    assert first == second
    assert (first["v"] is None) == bool(first["_rescued"])
    return first["v"]


@pytest.mark.parametrize(
    "sent",
    [
        "2027-01-03T11:00:00+01:00[Europe/Paris]",
        "2027-01-03T11:00[Europe/Paris]",
        "2027-01-03 11:00:00 Europe/Paris",
        "2027-01-03 10:00:00 UTC",
        "2027-01-03 11:00:00 +0100 CET m=+0.001",
        "2027/01/03 10:00:00",
        "Sun, 03 Jan 2027 10:00:00 GMT",
        "Sun, 3 Jan 2027 11:00:00 +0100",
        "03/Jan/2027:05:00:00 -0500",
        "Sun Jan 03 10:00:00 +0000 2027",
        "Sun Jan  3 10:00:00 UTC 2027",
        "Sun Jan 03 2027 11:00:00 GMT+0100 (Central European Standard Time)",
        "/Date(1798970400000+0100)/",
        [2027, 1, 3, 10, 0],
        {"$date": {"$numberLong": "1798970400000"}},
        {"$date": "2027-01-03T10:00:00Z"},
        {"_seconds": 1798970400, "_nanoseconds": 0},
    ],
)
def test_the_forms_of_a_time(sent):
    assert read("timestamp", sent) == TEN


@pytest.mark.parametrize(
    "sent",
    [
        0,
        -1,
        2027,
        20821,
        20270103,
        202701031000,
        20270103100000,
        639345672000000000,
        "20270103100000",
        "2027-01-03 10:00:00 IST",
        "2027-01-03T10:00[No/Where]",
        [1, 2, 3],
    ],
)
def test_what_is_not_plainly_a_time_is_rescued(sent):
    assert read("timestamp", sent) is None


@pytest.mark.parametrize(
    "sent",
    [
        20821,
        20270103,
        "20270103",
        "2027/01/03",
        "03-Jan-2027",
        "2027-01-03+01:00",
        [2027, 1, 3],
        "2027-01-03T00:00:00",
        "2027-01-03T00:00:00.000+08:00",
        1798934400000,
    ],
)
def test_the_forms_of_a_date(sent):
    assert read("date", sent) == date(2027, 1, 3)


@pytest.mark.parametrize(
    ("kind", "sent", "expected"),
    [
        ("timestamp('%Y%m%d%H')", 2027010310, TEN),
        ("timestamp('%Y%m%d')", 2027113, None),
        ("timestamp('%Y%m%d')", 1798970400, None),
        ("Array<Timestamp( '%d/%m/%Y %H:%M' )>", ["03/01/2027 10:00"], [TEN]),
        ("date('%d.%m.%Y')", "03.01.2027", date(2027, 1, 3)),
        ("date", 1798970400, None),
        ("long", "9007199254740993", 2**53 + 1),
        ("long", "12.0", 12),
        ("long", "007", None),
        ("long", True, None),
        ("double", "-1.5e3", -1500.0),
        ("boolean", "False", False),
        ("boolean", 1, True),
        ("boolean", 2, None),
        ("string", 1.5, "1.5"),
        ("string", True, "true"),
        ("string", "\ud800", None),
    ],
)
def test_formats_and_other_spellings(kind, sent, expected):
    assert read(kind, sent) == expected


@pytest.mark.parametrize("pattern", ["yyyyMMdd", "%H:%M", "%Y%Y", "%Q"])
def test_a_format_that_cannot_give_a_year_is_refused(pattern):
    with pytest.raises(ValueError, match="not a time format"):
        read_declaration({"v": f"timestamp('{pattern}')"})
