"""`ruleweir demo --console`, and the cron generator, which needs no more of an engine than that."""

import os
import re
import shlex
import signal
import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.support.browser import Console, chromium
from tests.support.engine import RULEWEIR, cli

# A tab, its choices, the expression, and part of its meaning. True ticks or unticks a box.
BUILT = [
    ("Seconds", {"Number of seconds": "15"}, "*/15 * * * * ?", "15 seconds"),
    ("Minutes", {"Number of minutes": "10"}, "0 */10 * * * ?", "10 minutes"),
    ("Hourly", {"Number of hours": "6", "Minute": "45"}, "0 45 */6 * * ?", "45"),
    ("Daily", {"Number of days": "10", "Hour": "07"}, "0 0 7 */10 * ?", "11th, 21st"),
    ("Daily", {"Every working day, Monday to Friday": True}, "0 0 9 ? * MON-FRI", "to Friday"),
    ("Weekly", {"Sunday": True, "Wednesday": True}, "0 0 9 ? * MON,WED,SUN", "Wednesday and Sun"),
    ("Monthly", {"Day of the month": "last"}, "0 0 9 L * ?", "last day of each month"),
    (
        "Monthly",
        {"Day to be nearest to": "15", "Starting month": "February", "Step in months": "4"},
        "0 0 9 15W 2/4 ?",
        "nearest the 15th in February, June and October",
    ),
    (
        "Monthly",
        {"Occurrence": "second", "Starting month": "March", "Number of months": "3"},
        "0 0 9 ? MAR-MAY MON#2",
        "2nd Monday in March to May",
    ),
    (
        "Monthly",
        {"Starting month": "November", "Number of months": "4"},
        "0 0 9 1 NOV-FEB ?",
        "January, February, November and December",
    ),
    ("Yearly", {"Day of the month": "24", "Month": "December"}, "0 0 9 24 DEC ?", "24th in Dec"),
    ("Yearly", {"Day to be nearest to": "last"}, "0 0 9 LW JAN ?", "last weekday in January"),
    (
        "Yearly",
        {"Occurrence": "last", "Weekday": "Friday", "Month": "June"},
        "0 0 9 ? JUN FRIL",
        "last Friday in June",
    ),
]
# Other spellings, with their tab and how the generator writes them.
OPENED = [
    ("@weekly", "Weekly", "0 0 0 ? * SUN"),
    ("30 6 * * 1-5", "Daily", "0 30 6 ? * MON-FRI"),
    ("0 30 6 ? * 1-5", "Weekly", "0 30 6 ? * MON,TUE,WED,THU,SUN"),
    ("0 8 * * fri-mon", "Weekly", "0 0 8 ? * MON,FRI,SAT,SUN"),
    ("0 8 * * 0-7", "Weekly", "0 0 8 ? * MON,TUE,WED,THU,FRI,SAT,SUN"),
    ("0 0/5 * * * ? *", "Minutes", "0 */5 * * * ?"),
    ("0 0 12 ? */3 6L", "Monthly", "0 0 12 ? 1/3 FRIL"),
    ("0 12 * 7 7#1", "Yearly", "0 0 12 ? JUL SUN#1"),
]
UNSHOWN = ["0 9,17 * * *", "0 0 1 * 1", "0 0 9 L-3 * ?", "0 0 9 1 1 ? 2190", "0 5/10 * * * ?"]


@contextmanager
def demo(scratch):
    """The process, and what it has printed."""
    quiet = {"BROWSER", "DISPLAY", "WAYLAND_DISPLAY"}
    environment = {name: value for name, value in os.environ.items() if name not in quiet}
    with subprocess.Popen(
        [RULEWEIR, "demo", "--console"],
        env=environment | {"TMPDIR": str(scratch)},
        cwd=scratch,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process, "".join(process.stdout.readline() for _ in range(6))
        finally:
            process.kill()


def link_in(text):
    return re.search(r"http://127\.0\.0\.1:\S+", text)[0]


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def console(browser, tmp_path_factory):
    with (
        demo(tmp_path_factory.mktemp("demo")) as (_, printed),
        Console(browser, link_in(printed)) as opened,
    ):
        yield opened


def test_the_demo_is_lively_and_leaves_nothing_behind(browser, tmp_path):
    with demo(tmp_path) as (process, printed):
        another = shlex.split(re.search("For another: ruleweir (.*)", printed)[1])
        with Console(browser, link_in(cli(*another, "--print").stdout)) as console:
            console.shows("Data is flowing")
            console.shows(re.compile(r"Forward refunds has \d+ messages parked"))
            expect(console.row("Refresh dashboard")).to_contain_text("Completed")
            console.follow("Graph")
            expect(console.main.locator(".chain").first.locator("b")).to_have_text(
                ["Orders", "price-import", "orders", "Compact orders", "Refresh dashboard"]
            )
            console.go("editor", rule="Forward refunds")
            console.write(console.text().replace("refnud", "refund"))
            console.button("Apply").click()
            console.shows(re.compile(r"\b0 parked"))
            expect(console.main.locator("summary", has_text="Completed").first).to_be_visible()
        assert list(tmp_path.rglob("*.parquet"))
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
    assert not list(tmp_path.iterdir())


def test_the_demo_shows_a_notice_a_transform_and_a_dated_chain(console):
    console.go("")
    console.shows("Clicks: rescued-values, stay")
    console.go("rule", name="Orders", tab="data")
    console.shows("buyer")
    expect(console.main).not_to_contain_text("email")
    console.go("rule", name="Daily revenue", tab="dates")
    console.main.get_by_role("button", name=re.compile("^Fetch rates, .*: 1 failed")).click()
    expect(console.main.get_by_role("log")).to_contain_text("the bank did not answer")
    console.main.get_by_role("button", name="Retry: ").click()
    done = console.main.get_by_role("button", name=re.compile("^Daily revenue, .*: 1 completed"))
    expect(done.nth(13)).to_be_visible()


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        (["--listen", "127.0.0.1:0"], "Add --console"),
        (["--console", "--out", "x"], "Drop --out"),
        (["--console", "--listen", "nowhere"], "is not HOST:PORT"),
    ],
)
def test_the_demo_refuses_options_that_it_cannot_follow(arguments, fix):
    done = cli("demo", *arguments)
    assert done.returncode == 1
    assert fix in done.stderr


@pytest.mark.parametrize(("tab", "choices", "expression", "meaning"), BUILT)
def test_a_tab_gives_its_expression_and_opens_it_again(console, tab, choices, expression, meaning):
    console.go("cron")
    console.tab(tab).click()
    for label, choice in choices.items():
        control = console.field(label)
        control.click() if choice is True else control.select_option(label=choice)
    expect(console.field("Expression")).to_have_value(expression)
    expect(console.main.locator(".meaning")).to_contain_text(meaning)
    expect(console.field("Result").get_by_role("listitem")).to_have_count(5)

    console.go("cron", expression="@hourly")
    console.field("Expression").fill(expression)
    expect(console.tab(tab)).to_have_attribute("aria-selected", "true")
    for label, choice in choices.items():
        if choice is True:
            expect(console.field(label)).to_be_checked()
        else:
            expect(console.field(label).locator(":checked")).to_have_text(choice)


@pytest.mark.parametrize(("written", "tab", "rewritten"), OPENED)
def test_an_expression_keeps_its_meaning_when_a_tab_opens_it(console, written, tab, rewritten):
    console.go("cron", expression=written)
    expect(console.tab(tab)).to_have_attribute("aria-selected", "true")
    expect(console.field("Expression")).to_have_value(written)
    times = console.main.locator(".times")
    before = times.text_content()
    console.main.get_by_role("combobox").filter(has_text="59").last.dispatch_event("change")
    expect(console.field("Expression")).to_have_value(rewritten)
    if tab != "Minutes":  # Its next times may move on between two looks.
        console.go("cron", expression=rewritten, zone="UTC")
        expect(times).to_have_text(before)


@pytest.mark.parametrize("expression", UNSHOWN)
def test_an_expression_that_no_tab_can_show_is_still_explained(console, expression):
    console.go("cron", expression=expression)
    console.shows("No tab can show this expression")
    console.shows("Next times")
    expect(console.main.get_by_role("tab", selected=True)).to_have_count(0)


def test_times_are_in_the_chosen_zone_and_faults_are_said(console):
    console.go("cron", expression="0 30 6 ? * MON")
    console.field("Time zone").fill("Asia/Kolkata")
    first = console.main.locator(".times li").first
    expect(first).to_have_text(re.compile(r"Monday.*06:30:00UTC\+05:30"))
    console.field("Monday").uncheck()
    console.shows("Choose at least one day")
    console.expect_refusal(422)
    console.field("Expression").fill("0 0 9 30 FEB ?")
    console.shows("This never fires")
    expect(console.button("Use in a rule")).to_be_disabled()
