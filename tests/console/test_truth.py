"""What the console shows is so: files, the graph, problems, outcomes and counts."""

import json
import re
import socket
from contextlib import closing

import httpx
import pytest
from playwright.sync_api import expect

from tests.support import ROOT
from tests.support.browser import Console, chromium
from tests.support.engine import EngineProcess
from tests.support.rules import count_window, numbered, parquet, rule
from tests.support.waiting import until

LOG = {"type": "LogAction"}
YEARLY = {"trigger": "cron", "cron": "0 0 1 1 *"}
CROSSINGS = """canvas => {
    const boxes = [...canvas.querySelectorAll(".vertex, .join")];
    const inside = (box, {x, y}) => x > box.offsetLeft + 2 && y > box.offsetTop
        && x < box.offsetLeft + box.offsetWidth - 2 && y < box.offsetTop + box.offsetHeight;
    return [...canvas.querySelectorAll("path:not(.head)")].flatMap(path => {
        const points = Array.from({length: path.getTotalLength() / 3}, (_, n) =>
            path.getPointAtLength(3 * n));
        return boxes.filter(box => points.some(point => inside(box, point)));
    }).map(box => box.innerText);
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def engine(tmp_path_factory, rabbit):
    with closing(EngineProcess(tmp_path_factory.mktemp("truth"), rabbit.url)) as process:
        process.environment["PYTHONPATH"] = str(ROOT / "tests" / "plugin")
        yield process.start()
    assert not process.events("engine.crashed") + process.events("api.crashed"), process.log


@pytest.fixture
def client(engine):
    """Each test's rules are archived after it, so the next finds no problem left."""
    with engine.client() as admin:
        yield admin
        for one in admin.iter_rules():
            admin.archive(one.name)


@pytest.fixture
def console(browser, client):
    with Console(browser, client.console_link()) as opened:
        yield opened


def timed(name, *actions, **schedule):
    return {"RuleName": name, "schedule": schedule or YEARLY, "actions": list(actions) or [LOG]}


def after(program, *statuses):
    return {"trigger": "status", "program": program, "statuses": list(statuses or ["COMPLETED"])}


def column(console, table, at=0):
    return console.field(table).locator(f"tbody td:nth-child({at + 1})")


def toast(console):
    return console.page.get_by_role("status")


def test_a_dataset_shows_its_own_files_as_they_are_now(console, client, engine, rabbit, name, out):
    shared, by_text, other = out / "shared", out / "by-text", f"z{name}"
    actions = [parquet(shared, schema={"n": "long"}), parquet(by_text, partitionBy=["text"])]
    lines = {"type": "FileAction", "parameter": {"url": str(out / "lines"), "dataset": "lines"}}
    client.apply(rule(name, *actions, lines, schedule=count_window(2)))
    client.apply(rule(other, parquet(shared)))
    engine.until_subscribed(name)
    engine.until_subscribed(other)
    console.go("rule", name=name, tab="data")
    console.shows("It has no files yet")

    rabbit.publish("tests", other, [b'{"n": 99, "text": "of the other rule"}'])
    engine.until_books(other, done=1)
    rabbit.publish("tests", name, [*numbered(0, 5), b'{"n": "six", "text": "message 0"}'])
    expect(column(console, "Latest files", 1)).to_have_text(["2", "2", "2"])
    expect(column(console, "Rescued fields")).to_have_text(["/n"])
    expect(console.field("Contents")).to_contain_text(re.compile(r"Files4.*written(now|\d+ s ago)"))

    client.compact(name, dataset="actions[0]")
    console.button("Refresh").click()
    (merged,) = shared.glob(f"{name}*.parquet")
    expect(column(console, "Latest files")).to_have_text([merged.name])
    console.button("Show the newest rows").click()
    expect(console.field("Rows").locator("tbody tr")).to_have_count(6)
    expect(console.field("Rows")).not_to_contain_text("other rule")

    console.field("Dataset").select_option("actions[1]")
    names = sorted((one.name for one in by_text.glob("text=*")), reverse=True)
    expect(column(console, "Partitions")).to_have_text(names)
    expect(column(console, "Partitions", 1)).to_have_text(["1", "1", "1", "1", "2"])
    console.field("Dataset").select_option("lines")
    names = sorted((one.name for one in (out / "lines").iterdir()), reverse=True)
    expect(column(console, "Latest files")).to_have_text(names)
    expect(console.button("Show the newest rows")).to_have_count(0)


def test_a_table_shows_the_files_of_its_snapshot(console, client, engine, rabbit, name, out):
    table = {"type": "DeltaAction", "parameter": {"url": str(out), "schema": {"n": "long"}}}
    client.apply(rule(name, table, schedule=count_window(2)))
    engine.until_subscribed(name)
    console.go("rule", name=name, tab="data")
    console.shows("It has no files yet")
    rabbit.publish("tests", name, [*numbered(0, 3), b'{"n": "four"}'])
    expect(column(console, "Latest files", 1)).to_have_text(["2", "2"])
    client.compact(name)
    console.button("Refresh").click()
    expect(column(console, "Latest files", 1)).to_have_text(["4"])
    expect(column(console, "Rescued fields")).to_have_text(["/n"])
    assert len(list(out.glob("*.parquet"))) == 3  # The merged files stay for older versions.
    expect(console.field("Columns")).not_to_contain_text("1970")


def test_the_graph_hides_no_arrow_and_no_name(console, client):
    long = "Publish the nightly sales report for the region of the "
    both = {"trigger": "all", "of": [after("Extract"), after("Clean")]}
    either = {"trigger": "any", "of": [after("Clean", "FAILED"), after("Legacy"), YEARLY]}
    client.apply([timed("Extract"), timed("Legacy"), timed("Clean", **after("Extract"))])
    client.apply([timed(f"{long}north", **both), timed(f"{long}south", **either)])
    client.archive("Legacy")
    client.rename("Extract", "Fetch")
    console.follow("Graph")
    canvas = console.main.locator(".canvas")
    expect(canvas.locator(".vertex")).to_have_count(6)
    expect(canvas.get_by_role("link", name=re.compile("^Legacy"))).to_contain_text("Archived")
    expect(canvas.get_by_role("link", name=re.compile("^Fetch"))).to_contain_text(f"{long}north")
    expect(canvas).not_to_contain_text("Outside program")
    assert sorted(canvas.locator(".join").all_text_contents()) == ["all", "any"]
    assert sorted(canvas.locator(".condition").all_inner_texts()) == [*["COMPLETED"] * 4, "FAILED"]
    assert canvas.locator("path:not(.head)").count() == 8
    assert canvas.evaluate(CROSSINGS) == []
    overflows = "box => box.scrollHeight > box.clientHeight || box.scrollWidth > box.clientWidth"
    assert not any(box.evaluate(overflows) for box in canvas.locator(".vertex").all())


def test_every_failing_rule_is_counted_and_found(console, client, probe):
    probe.mode("fault")
    names = [f"Job {n:02}" for n in range(23)]
    jobs = [timed(one, probe.action(one, retries=0), **after("start")) for one in names]
    client.apply([timed("start"), *jobs])
    client.trigger("start")
    count = console.page.get_by_title("Needs attention")
    expect(count).to_have_text("23")
    console.shows("And 18 more failing rules")
    console.follow("Show failing rules")
    expect(column(console, "Schedules").locator("a")).to_have_text(names)
    console.follow("Graph")
    expect(console.main.get_by_text("Rule · Failing")).to_have_count(23)
    assert console.main.locator(".canvas").evaluate(CROSSINGS) == []
    client.archive(names[0])
    expect(count).to_have_text("22")
    assert client.rule(names[0]).summary.health == "ok"


def test_an_outage_of_the_broker_is_one_problem(browser, tmp_path):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        broker = f"amqp://127.0.0.1:{refusing.getsockname()[1]}/"
        with closing(EngineProcess(tmp_path, broker)) as engine:
            for n in range(7):
                engine.put(rule(f"r{n}", LOG))
            engine.start(ready=False)
            with engine.client() as client, Console(browser, client.console_link()) as console:
                console.shows("7 rules have the same problem")
                expect(console.main.locator(".notice.bad")).to_have_count(1)
                console.shows("r0, r1, r2, r3, r4 and 2 more")


def test_a_schedule_past_its_last_tick_has_ended(console, client):
    spent = timed("Spent", trigger="every", every="1s", maxRuns=1)
    client.apply([spent, timed("Bygone", **YEARLY, endAt="2020-01-01T00:00"), timed("Going")])
    console.shows("1 running")
    console.shows("2 ended")
    console.field("Status").select_option("Ended")
    expect(column(console, "Schedules")).to_have_text(["Bygone", "Spent"])
    expect(column(console, "Schedules", 1)).to_have_text(["Ended", "Ended"])


def test_dead_letters_are_told_as_they_are(console, client, engine, rabbit, name):
    client.apply(rule(name, LOG, when="body.n > `0`"))
    engine.until_subscribed(name)
    rabbit.publish("tests", name, [b"not JSON"] * 21, headers={"order": 2**53 + 1})
    engine.until_books(name, dead_letters=21)
    console.go("rule", name=name, tab="letters")
    console.main.locator("summary").first.click()
    console.shows('"order": 9007199254740993')
    console.button(f"Replay all: {name}").click()
    console.answer("Replay")
    expect(toast(console)).to_contain_text("21 dead letters could not be replayed")

    console.button("Next").click()
    expect(console.main.locator(".letter")).to_have_count(1)
    client.purge(name, ids=[client.count_letters(name).last])
    expect(console.main.locator(".letter")).to_have_count(20)

    client.archive(name)
    expect(console.main.get_by_role("button", name="Replay")).to_have_count(0)
    console.tab("Definition").click()
    console.shows("It can be deleted once")
    expect(console.button(f"Delete: {name}")).to_have_count(0)
    client.purge(name)
    expect(console.button(f"Delete: {name}")).to_be_visible()
    console.follow("Overview")
    expect(console.field("Flow")).to_contain_text("all purged")
    expect(console.row(name)).to_be_visible()
    expect(console.main.locator("b.warn, a.warn")).to_have_count(0)


def test_windows_and_counts_are_exact(console, client, engine, rabbit, name):
    client.apply([rule(name, LOG, schedule=count_window(10)), timed("Held") | {"Status": "Paused"}])
    engine.until_subscribed(name)
    console.go("schedules", search="Held")
    expect(console.button("Run now: Held")).to_be_visible()
    expect(console.button("Resume: Held")).to_have_count(0)
    console.go("rule", name=name)
    console.button(f"Flush: {name}").click()
    expect(toast(console)).to_contain_text("was empty")
    rabbit.publish("tests", name, numbered(0, 1))
    console.shows("1 of 10")
    console.button(f"Flush: {name}").click()
    expect(toast(console)).to_contain_text("Closed the window")

    def busy(route):
        detail = route.fetch().json()
        detail["summary"]["window"]["messages"] = 20
        detail["summary"]["books"]["received"] = 1_234_567
        route.fulfill(body=json.dumps(detail))

    console.page.route(f"**/api/v1/rules/{name}", busy)
    console.shows("Full · 20 waiting")
    console.shows("1,234,567")
    console.page.unroute_all(behavior="wait")


def test_a_search_finds_what_is_shown_and_outlasts_back_and_a_reload(console, client):
    page = console.page
    client.apply([timed(f"Tick {n:02}", trigger="cron", cron="0 9 * * MON") for n in range(55)])
    assert client.rules(search="actions").items == []
    console.follow("Schedules")
    console.field("Search rules").fill("monday ")
    until(lambda: page.wait_for_timeout(20) or any("monday" in url for url in console.requests))
    expect(column(console, "Schedules").first).to_have_text("Tick 00")
    console.button("Next").click()
    link = console.main.get_by_role("link", name="Tick 49")
    link.scroll_into_view_if_needed()
    position = page.evaluate("scrollY")
    assert position > 0
    link.click()
    console.shows("No runs yet")
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(link).to_be_in_viewport()
        expect(console.field("Search rules")).to_have_value("monday ")
        console.shows("Page 2")
        assert page.evaluate("scrollY") == position


def test_signing_out_ends_only_that_session(console, client, engine):
    token = console.page.evaluate("Object.values(localStorage)[0]")
    console.expect_refusal(401)
    console.expect_refusal(404)  # The refused page names no icon, so the browser guesses one.
    console.page.get_by_role("button", name="Sign out").click()
    console.shows("You are signed out")
    assert console.page.reload().status == 401
    headers = {"Authorization": f"Bearer {token}"}
    assert httpx.get(f"{engine.url}/api/v1/overview", headers=headers).status_code == 401
    assert engine.http.delete("/api/v1/session").is_client_error
    assert client.overview()
