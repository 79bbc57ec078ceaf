"""`{date}`, `{time}` and the period, with offsets and formats."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from ruleweir.language.templates import Template, as_text, verbatim
from ruleweir.language.time_placeholders import time_scope
from ruleweir.testing import run_action

# 00:30 on 29 March in Berlin. The day before had 23 hours.
TICK, BEFORE = datetime(2027, 3, 28, 22, 30, tzinfo=UTC), datetime(2027, 3, 27, 23, 30, tzinfo=UTC)
BERLIN = ZoneInfo("Europe/Berlin")
SCOPE = time_scope(TICK, BEFORE, TICK, BERLIN)


@pytest.mark.parametrize(
    ("text", "rendered"),
    [
        ("{date}", "2027-03-29"),
        ("{date-1d}", "2027-03-28"),
        ("{DATE-1D}", "2027-03-28"),
        ("{date-24h}", "2027-03-27"),
        ("{date-1mo}", "2027-02-28"),
        ("{date+1y-1w}", "2028-03-22"),
        ("{date:%Y/%-m/%d}", "2027/3/29"),
        ("{time}", "2027-03-28T22:30:00.000Z"),
        ("{time-1d}", "2027-03-27T23:30:00.000Z"),
        ("{time-1h:%Y%m%d%H}", "2027032823"),
        ("{time+15m:%F %H:%M%z}", "2027-03-29 00:45+0200"),
        ("{epoc-1s}", "1806272999000"),
        ("{periodStart}/{period_end}", "2027-03-27T23:30:00.000Z/2027-03-28T22:30:00.000Z"),
        ("{periodStart:%F}", "2027-03-28"),
        ("{{date-1d}} {{date-1x}}", "{date-1d} {date-1x}"),
    ],
)
def test_a_time_is_moved_and_written_in_the_runs_zone(text, rendered):
    assert Template(text).render(SCOPE, as_text) == rendered
    assert Template(verbatim(text)).render({}, as_text) == text


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("{dat-1d}", 'Did you mean "date"'),
        ("{ds:%Y%m%d}", "is not a time"),
        ("{date-1}", "write a time as"),
        ("{date - 1d}", "with no spaces"),
        ("{date|%Y}", "write a time as"),
        ("{date-1day}", "is not a unit"),
        ("{date-1m}", "months or minutes"),
        ("{time-1M}", "months or minutes"),
        ("{date:yyyyMMdd}", "is not a format"),
        ("{date:%Y%Q}", "is not a format"),
        ("{date-9999y}", "Shorten it"),
    ],
)
def test_a_misspelt_time_is_refused(text, advice):
    with pytest.raises(ValueError, match=advice):
        Template(f"--day={text}")


@pytest.mark.parametrize(
    "code",
    [
        "{date: .d}",
        '{time: (now|strftime("%Y"))}',
        "{time+=$1}",
        "${date:-x}",
        "${date:0:4}",
        "{n-1}",
    ],
)
def test_code_in_other_languages_stays_text(code):
    assert Template(code).render(SCOPE, as_text) == code


def test_a_file_is_named_and_a_summary_is_dated_by_the_run(tmp_path):
    when = {"logical_time": TICK, "period": (BEFORE, TICK), "timezone": BERLIN}
    run_action(
        "FileAction", {"url": str(tmp_path), "fileName": "{date}_{date-1d:%j}"}, [{}], **when
    )
    assert [file.stem for file in tmp_path.iterdir()] == ["2027-03-29_087_1806273000000"]
    period = {"period_start": SCOPE["periodStart"], "period_end": SCOPE["periodEnd"]}
    assert run_action("SummaryAction", {}, [{}], **when).data == [{"count": 1, **period}]
