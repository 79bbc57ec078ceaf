"""Operating a real engine from the console."""

import json
import re
from contextlib import ExitStack, closing, contextmanager

import pytest
from playwright.sync_api import expect

from tests.support import ROOT
from tests.support.browser import Console, chromium
from tests.support.engine import EngineProcess
from tests.support.rules import count_window, numbered, numbers_in, parquet, rule
from tests.support.waiting import until

LOG = {"type": "LogAction"}
MARKUP = '<img src=x onerror="alert(1)"><em>&amp;'


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@contextmanager
def started(directory, rabbit):
    with closing(EngineProcess(directory, rabbit.url)) as process:
        process.environment["PYTHONPATH"] = str(ROOT / "tests" / "plugin")
        yield process.start()
    assert not process.events("engine.crashed") + process.events("api.crashed"), process.log


@pytest.fixture(scope="module")
def engine(tmp_path_factory, rabbit):
    """One for most of the tests, since it takes longer to start than they do to run."""
    with started(tmp_path_factory.mktemp("console"), rabbit) as process:
        yield process


@pytest.fixture
def client(engine):
    with engine.client() as admin:
        yield admin


@pytest.fixture
def alone(browser, tmp_path, rabbit):
    """The console and the client of an engine that has no rule."""
    with (
        started(tmp_path, rabbit) as process,
        process.client() as admin,
        Console(browser, admin.console_link()) as opened,
    ):
        yield opened, admin


@pytest.fixture
def console(browser, client):
    with Console(browser, client.console_link()) as opened:
        yield opened


def timed(name, *actions, **schedule):
    schedule = schedule or {"trigger": "cron", "cron": "0 0 1 1 *"}
    return {"RuleName": name, "schedule": schedule, "actions": list(actions) or [LOG]}


def edit(console, **changes):
    console.write(json.dumps(json.loads(console.text()) | changes))


def test_from_an_empty_console_to_a_schedule_that_fires_and_is_paused(alone, name):
    console, client = alone
    assert "token" not in console.page.url
    console.shows("No rules yet")
    console.follow("Graph")
    console.shows("Give a rule the trigger partitions or status")
    console.follow("Schedules")
    console.shows("No schedules yet")

    console.follow("Build a schedule")
    console.tab("Seconds").click()
    console.field("Number of seconds").select_option("1")
    console.field("Time zone").fill("Asia/Tokyo")
    console.follow("Use in a rule")
    edit(console, RuleName=name)
    console.button("Apply").click()
    console.main.locator("summary", has_text="Completed").first.click()
    console.shows("tick at 20")
    schedule = client.rule(name).definition["schedule"]
    assert schedule == {"trigger": "cron", "cron": "* * * * * ?", "timezone": "Asia/Tokyo"}

    console.follow("Schedules")
    expect(console.row(name)).to_contain_text("Every second")
    console.button(f"Pause: {name}").click()
    expect(console.row(name)).to_contain_text("Paused")
    assert client.rule(name).summary.status == "Paused"
    console.button(f"Run now: {name}").click()
    expect(console.page.get_by_role("status")).to_contain_text("Started a run")
    assert client.history(name).items[0].cause == "manual"


def test_a_dead_letter_is_replayed_once_its_rule_is_corrected(
    console, client, engine, rabbit, name, out
):
    strict = parquet(out, schema={"n": "long"}, newFields="reject")
    client.apply(rule(name, strict))
    engine.until_subscribed(name)
    rabbit.publish("tests", name, [*numbered(0, 2), b"not JSON"])
    console.row(name).get_by_role("link", name="3", exact=True).click()
    console.shows('"message 1"')

    console.follow("Edit")
    edit(console, actions=[parquet(out)])
    console.button("Apply").click()
    console.tab("Dead letters").click()
    console.main.get_by_role("button", name="Replay: dead letter").first.click()
    engine.until_books(name, done=1, dead_letters=2)
    assert numbers_in(out) == [0]

    console.follow("Overview")
    console.button(f"Replay: {name}").click()
    console.answer("Replay")
    engine.until_books(name, done=2, dead_letters=1)
    console.go("rule", name=name, tab="letters")
    console.button(f"Purge all: {name}").click()
    console.answer("Cancel")
    assert client.count_letters(name).count == 1
    console.button(f"Purge all: {name}").click()
    console.answer("Purge")
    console.shows("No dead letters")

    console.tab("Files and schema").click()
    expect(console.row("text")).to_contain_text("string")
    console.shows(".parquet")
    console.button("Show the newest rows").click()
    console.shows("message 1")
    console.field("Query engine").select_option("trino")
    console.shows("external_location")


def test_the_overview_shows_trouble_and_fixes_it(console, client, engine, rabbit, probe, name):
    probe.mode("fault")
    client.apply(rule(name, probe.action("the sink", retries=0), schedule=count_window(100)))
    engine.until_subscribed(name)
    console.shows("No messages are coming")
    rabbit.publish("tests", name, numbered(0, 30))
    console.shows("Data is flowing")
    expect(console.row(name)).to_contain_text("30 of 100")

    console.button(f"Flush: {name}").click()
    console.shows(f"{name} has 30 messages parked")
    console.shows("the sink refuses")
    probe.mode("")
    console.button(f"Retry parked: {name}").click()
    engine.until_books(name, done=30, pending=0)

    def with_a_lost_node(route):
        overview = route.fetch().json()
        lost = {"id": "n2", "host": "far", "path": "/srv/state", "state": "lost", "pending": 1234}
        overview["nodes"].append(overview["nodes"][0] | lost)
        route.fulfill(json=overview)

    console.page.route("**/api/v1/overview", with_a_lost_node)
    console.shows("Node n2 on far is lost, and holds 1,234 messages")
    console.shows("Start it, or run ruleweir drain on its state directory, /srv/state")
    console.page.unroute_all(behavior="wait")
    console.expected.append("net::ERR_INTERNET_DISCONNECTED")
    console.page.context.set_offline(True)
    console.shows("The engine does not answer")


def test_markup_stays_text_and_every_page_fits_a_phone(
    console, client, engine, rabbit, probe, name, out
):
    writer, listener = f"{MARKUP}/{name}?#%", MARKUP + "w" * 120
    probe.mode("fault")
    engine.put({"RuleName": "x", MARKUP: 1}, "<em>.json")
    client.apply(
        [
            rule(name, parquet(out, dataset="landed"), RuleName=writer, RuleDescription=MARKUP),
            timed(
                listener, probe.action(MARKUP, retries=0), trigger="partitions", dataset="landed"
            ),
            timed(".."),
        ]
    )
    engine.until_subscribed(writer)
    rabbit.publish("tests", name, [json.dumps({"text": MARKUP}).encode(), MARKUP.encode()])
    console.page.set_viewport_size({"width": 360, "height": 740})

    def check(*texts):
        for text in texts:
            console.shows(text)
        assert console.page.locator("em, img:not([src='icon.svg'])").count() == 0
        assert console.overflow() <= 0

    check(writer, f"{MARKUP} refuses", "<em>.json")
    console.follow("Schedules")
    check(listener, f"{MARKUP} refuses")
    console.follow("..")
    check("No runs yet")
    console.follow("Graph")
    check(writer, f"Its partitions trigger {listener}")
    console.go("rule", name=listener)
    console.main.locator("summary").click()
    check(listener, f"{MARKUP} refuses", "No action has finished")
    console.go("rule", name=writer, tab="letters")
    console.main.locator("summary").click()
    expect(console.main.locator("pre").first).to_have_text(MARKUP)
    console.button(f"Purge all: {writer}").click()
    expect(console.page.get_by_role("dialog")).to_contain_text(writer)
    check(writer)
    console.answer("Cancel")
    console.tab("Files and schema").click()
    console.button("Show the newest rows").click()
    expect(console.field("Rows")).to_contain_text(MARKUP)
    check()
    console.tab("Definition").click()
    check(json.dumps(MARKUP))
    console.follow("Edit")
    edit(console, Status=MARKUP)
    check(writer, "Status", "<img src=x")
    console.expect_refusal(422)
    console.go("cron", expression="<em> * * * *")
    check('"<EM>" is not a minute')
    console.go("cron", expression="0 0 9 ? MAR-MAY MON#2")
    check("Next times")
    console.expect_refusal(404)
    console.go("rule", name="<em>")
    check('"<em>" is not a rule')


def test_the_editor_checks_tries_and_guards_what_exists(console, client, engine, name, out):
    engine.put(rule(name, parquet(out)))
    big = timed("Big", trigger="every", every="1d", payload={"id": 2**63 + 1})
    client.apply(big)
    engine.until_subscribed(name)

    console.go("editor", rule=name)
    console.shows(f"{name}.json")
    expect(console.button("Apply")).to_have_count(0)
    edit(console, schedule={"trigger": "periodic", "window": "cuont"})
    console.shows('Did you mean "count"?')
    edit(console, schedule=count_window(5))
    console.shows("No faults")
    console.field("Messages, one on each line").fill('{"city": "Oslo"}\nnot JSON')
    console.button("Try").click()
    console.shows("2 messages: 1 done, 0 filtered, 1 dead letter")
    console.shows("line 2")
    expect(console.field("Rows")).to_contain_text("Oslo")
    assert not out.exists()

    console.go("editor", rule="Big")
    console.follow("Choose a schedule")
    console.follow("Use in “Big”")
    console.button("Apply").click()
    console.shows("At 09:00 every day")
    taken = {"trigger": "cron", "cron": "0 0 9 * * ?", "timezone": "UTC"}
    assert client.rule("Big").definition["schedule"] == taken | {"payload": {"id": 2**63 + 1}}

    console.follow("Editor")
    edit(console, RuleName="big")
    console.button("Apply").click()
    console.answer("Cancel")
    console.go("rule", name="Big", tab="text")
    console.shows("Version 2")
    console.expect_refusal(404)  # The page may ask for the rule once more as it goes.
    console.button("Delete: Big").click()
    console.answer("Delete")
    expect(console.row(name)).to_be_visible()
    assert "Big" not in [one.name for one in client.iter_rules()]


def test_updates_leave_the_reader_alone_and_the_keyboard_reaches_all(console, client, name):
    page, keys = console.page, console.page.keyboard
    client.apply(timed(name, trigger="every", every="1s"))
    page.set_viewport_size({"width": 900, "height": 300})

    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(100):
            keys.press("Tab")
            if target.evaluate("node => node === document.activeElement"):
                assert target.evaluate("node => getComputedStyle(node).outlineStyle") == "solid"
                return
        raise AssertionError(f"Tab does not reach {target}")

    tab_to(console.row(name).get_by_role("link"))
    keys.press("Enter")
    tab_to(console.tab("Runs"))
    for key, tab in (("ArrowLeft", "Definition"), ("Home", "Runs")):
        keys.press(key)
        expect(console.tab(tab)).to_be_focused()
        expect(console.tab(tab)).to_have_attribute("aria-selected", "true")
    tab_to(console.main.locator("summary").last)
    keys.press("Enter")
    console.main.locator("[open] code").select_text()

    place = """() => [
        String(getSelection()), scrollY, document.querySelector("[open]").id,
        document.activeElement.parentNode.id,
    ]"""
    before = page.evaluate(place)
    assert all(before)
    console.shows("Newer runs wait")
    assert page.evaluate(place) == before
    client.pause(name)


def test_many_rules_are_paged_and_a_hidden_console_asks_nothing(alone):
    console, client = alone
    client.apply([timed(f"tick {n:02}") for n in range(60)])
    page = console.page
    console.follow("Schedules")
    expect(console.row("tick")).to_have_count(25)
    for first in ("tick 25", "tick 50"):
        console.button("Next").click()
        console.shows(first)
    console.button("Previous").click()
    console.shows("tick 49")
    console.field("Search rules").fill("tick 07")
    expect(console.row("tick")).to_have_count(1)
    expect(console.field("Search rules")).to_be_focused()

    page.clock.install()
    console.go("rule", name="tick 07")
    page.reload()
    console.shows("No runs yet")
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 60"))
    page.evaluate("""() => {
        const real = fetch;
        window.calls = 0;
        window.fetch = (...given) => (calls++, real(...given));
    }""")

    def calls_in(seconds):
        page.evaluate("calls = 0")
        for _ in range(seconds * 4):
            page.clock.run_for(250)
        return page.evaluate("calls")

    assert 0 < calls_in(10) <= 21
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true})")
    assert calls_in(10) == 0


def test_the_totals_cover_the_rules_beyond_the_page(alone, rabbit, name, out):
    console, client = alone
    first = [rule(f"a{n:03}", LOG, Status="Created") for n in range(110)]
    last = rule(name, parquet(out), schedule=count_window(5))
    client.apply([*first, last])
    console.shows("No messages are coming")
    until(lambda: (queue := rabbit.queue(f"ruleweir.{name}")) and queue.consumer_count)
    rabbit.publish("tests", name, [b"bad", b"bad", *numbered(0, 6)])
    flow = console.field("Flow")
    expect(flow).to_contain_text(re.compile(r"Pending\s*3\D+Dead letters\s*2\D"))
    client.pause(name)
    until(lambda: not rabbit.queue(f"ruleweir.{name}").consumer_count)
    rabbit.publish("tests", name, numbered(0, 7))
    expect(flow).to_contain_text(re.compile(r"Backlog\s*7\s*waiting"))
    expect(console.row(name)).to_have_count(0)


def test_a_read_token_is_offered_no_change_and_a_revoked_one_is_told_what_to_do(
    browser, client, engine, rabbit, name, out
):
    client.apply([rule(name, parquet(out)), timed("Yearly")])
    engine.until_subscribed(name)
    rabbit.publish("tests", name, [b"not JSON"])
    changes = re.compile("Pause|Run now|Flush|Replay|Purge|Archive|Delete|Apply|Try|Use in")
    with ExitStack() as stack:
        reader = stack.enter_context(engine.client(client.create_token("wall", "read").token))
        console = stack.enter_context(Console(browser, reader.console_link()))
        expect(console.page.get_by_role("banner")).to_contain_text("Read-only")
        for page, query, text in (
            ("", {}, name),
            ("rule", {"name": name, "tab": "letters"}, "not JSON"),
            ("rule", {"name": "Yearly", "tab": "text"}, "0 0 1 1 *"),
            ("cron", {}, "Next times"),
            ("editor", {"rule": name}, "Your token can only read"),
        ):
            console.go(page, **query)
            console.shows(text)
            assert console.main.locator("button, a").filter(has_text=changes).count() == 0
        expect(console.field("Rule")).not_to_be_editable()

        console.page.reload()
        console.shows("Your token can only read")
        console.expect_refusal(401)
        client.revoke_token("wall")
        console.shows("Run ruleweir console")
        assert "check" not in console.calls()
