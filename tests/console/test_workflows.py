"""Runs by date, logs, messages, notices and rates in a browser.

All of it runs as a larger site would: two nodes on PostgreSQL, which a proxy with TLS and a path
prefix asks in turn.
"""

import json
import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from ruleweir.model.rates import ALL_RULES, STEP_MS, Flow
from ruleweir.service import open_service
from tests.support.browser import Console, chromium
from tests.support.cluster import Cluster
from tests.support.rules import count_window, numbered, parquet, query, rule
from tests.support.tls_proxy import tls_proxy
from tests.support.waiting import until

LOG = {"type": "LogAction"}
MARKUP = "<img src=x onerror=alert(1)>"
NIGHTLY = {"trigger": "cron", "cron": "30 0 * * *", "timezone": "Asia/Tokyo", "endAt": "2999-01-01"}


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def nodes(tmp_path_factory, rabbit, postgres):
    directory = tmp_path_factory.mktemp("nodes")
    with closing(Cluster(directory, rabbit.url, postgres.new_database())) as cluster:
        for _ in range(2):
            cluster.add("--allow-api-code").start()
        yield cluster
    for node in cluster:
        assert not node.events("engine.crashed") + node.events("api.crashed"), node.log


@pytest.fixture
def client(nodes):
    with nodes[0].client() as admin:
        yield admin


@pytest.fixture
def console(browser, nodes, client):
    with tls_proxy(*(node.port for node in nodes)) as address:
        link = client.console_link().replace(nodes[0].url, address)
        with Console(browser, link) as opened:
            yield opened


def script(text, directory):
    command = ["sh", "-c", text, "sh", "{date}"]
    return {"type": "CommandAction", "parameter": {"command": command, "directory": str(directory)}}


def triggered(name, schedule, action=LOG):
    return {"RuleName": name, "schedule": schedule, "actions": [action]}


def after(name):
    return {"trigger": "status", "program": name, "statuses": "COMPLETED"}


def subscribe(nodes, client, document):
    client.apply(document)
    for node in nodes:
        node.until_subscribed(document["RuleName"])


def test_a_chain_is_backfilled_from_its_grid_and_its_failed_day_is_retried(
    console, client, tmp_path
):
    load = 'echo "loading $1"; test $1 != 2026-03-02 -o -e mended || exit 3; echo loaded'
    client.apply(
        [
            triggered("publish", after("load")),
            triggered("load", after("extract"), script(load, tmp_path)),
            triggered("extract", NIGHTLY | {"payload": {"id": 9007199254740993}}),
        ]
    )
    console.go("rule", name="load")
    console.tab("By date").click()
    expect(console.main.locator(".grid th a")).to_have_text(["extract", "load", "publish"])
    console.button("Backfill extract").click()
    dialog = console.page.get_by_role("dialog")
    dialog.get_by_label("From").fill("2026-03-01")
    dialog.get_by_label("To", exact=True).fill("2026-03-03")
    console.answer("Backfill")
    expect(console.page.get_by_role("status")).to_contain_text("Queued 3 runs.")
    expect(console.button("publish, 2026-03-03: 1 completed")).to_be_visible()
    expect(console.button("publish, 2026-03-02: no runs")).to_be_visible()

    console.button("load, 2026-03-02: 1 failed").click()
    log = console.main.get_by_role("log")
    expect(log).to_have_text("CommandAction, attempt 1loading 2026-03-02")
    console.shows("1 Mar 2026, 00:30:00 to 2 Mar 2026, 00:30:00")
    (tmp_path / "mended").touch()
    console.main.get_by_role("button", name="Retry: ").click()
    expect(log).to_contain_text(re.compile(r"attempt 2loading 2026-03-02\s+loaded"))
    expect(console.main.locator(".attempts li")).to_contain_text(["failed", "done"])
    expect(console.main.locator(".facts .pair a")).to_have_text(["extract", "publish"])
    expect(console.button("publish, 2026-03-02: 1 completed")).to_be_visible()

    console.button("publish, 2026-02-28: no runs").click()
    console.page.reload()
    console.button("Run for this date: publish").click()
    expect(console.button("publish, 2026-02-28: 1 completed")).to_be_visible()
    console.button("load, 2026-03-01: 1 completed").click()
    console.main.locator(".facts").get_by_role("link", name="extract").click()
    console.shows("extract, 1 Mar 2026, 00:30:00")
    console.shows('"id": 9007199254740993')
    assert [len(client.history(one).items) for one in ("load", "publish")] == [3, 4]


def test_a_long_log_shows_only_its_end(console, client, name, tmp_path):
    client.apply(triggered(name, NIGHTLY, script("seq 600000", tmp_path)))
    console.go("run", id=client.wait(client.trigger(name).run, 60).id)
    console.shows("This is its end")
    lines = console.main.get_by_role("log").text_content().removeprefix("CommandAction, attempt 1")
    numbers = list(map(int, lines.split()))
    assert 10_000 < len(numbers) < 15_000
    assert numbers == list(range(600_001 - len(numbers), 600_001))


def test_an_open_run_shows_its_log_as_it_grows_and_ends_outside_the_filter(
    console, client, name, tmp_path
):
    wait = "until test -e {0}; do sleep 0.05; done; echo {0}"
    text = f"echo '{MARKUP}'; {wait.format('second')}; {wait.format('last')}"
    client.apply(triggered(name, NIGHTLY, script(text, tmp_path)))
    runs = [client.trigger(name).run for _ in range(2)]
    console.go("rule", name=name)
    console.field("Outcome").select_option("RUNNING")
    badges = console.main.locator("summary .badge")
    expect(badges).to_have_text(["Running"] * 2)
    badges.first.click()
    log = console.main.get_by_role("log")
    expect(log).to_contain_text(MARKUP)
    (tmp_path / "second").touch()
    expect(log).to_contain_text("second")
    expect(console.button(f"Cancel run: {runs[1]}")).to_be_visible()
    (tmp_path / "last").touch()
    expect(badges).to_have_text(["Completed"] * 2)
    expect(log).to_have_text(f"CommandAction, attempt 1{MARKUP} second last")
    expect(console.button(f"Cancel run: {runs[1]}")).to_have_count(0)


def test_a_notice_leads_to_the_live_messages_and_to_its_repair(
    console, nodes, client, rabbit, name, out
):
    subscribe(nodes, client, rule(name, parquet(out, schema={"n": "long"})))
    rabbit.publish("tests", name, [b'{"n": "many"}'])
    notice = console.main.locator(".notice", has_text=f"{name}: rescued-values")
    expect(notice.locator("code", has_text="ruleweir repair")).to_be_visible()
    notice.get_by_role("link", name="See messages").click()
    messages = console.main.locator("#tail summary")
    expect(messages).to_contain_text(['"many"'])
    console.page.mouse.move(0, 0)
    exact = json.dumps({"n": 9007199254740993, "text": MARKUP}).encode()
    rabbit.publish("tests", name, [exact, b"not JSON"])
    expect(messages).to_have_count(3)
    expect(messages.filter(has_text="not JSON")).to_contain_text("Unreadable")
    messages.filter(has_text=MARKUP).click()
    console.shows('"n": 9007199254740993,\n')
    console.shows("New messages wait while you read.")

    client.apply(rule(name, parquet(out, schema={"n": "string"})))
    notice.get_by_role("button", name="Repair").click()
    console.answer("Repair")
    expect(notice).to_have_count(0)
    assert ("many",) in query(out, "n")


def test_rates_survive_a_reload_and_time_that_nobody_watched_is_a_gap(
    console, nodes, client, rabbit, name
):
    page = console.page
    subscribe(nodes, client, rule(name, LOG, schedule=count_window(1000)))
    rabbit.publish("tests", name, numbered(0, 200))
    with open_service(nodes[0].state) as service:
        until(lambda: sum(point.received for point in service.rates(name).points) == 200)
        assert service.rates(name).points[-1].lag_seconds > 0
        flow, then = Flow(5000 * 300, 7_200_000), service.clock() - 20 * 3_600_000
        service.store.add_flows(then - STEP_MS, then, {ALL_RULES: flow, name: flow})
    console.go("rule", name=name)
    console.button("24 hours").click()
    page.reload()
    charts = console.main.locator(".chart")
    expect(charts).to_contain_text(["Messages a second · peak 5,000", "Lag · peak 2 h"])
    line = charts.first.locator(".line")
    expect(line).to_have_attribute("d", re.compile(r"^M0\.00[^M]+M9\d\.[^M]+$"))

    console.button("Live").click()
    # With fewer than three points, the gap may leave only one of them, which draws no line.
    expect(line).to_have_attribute("d", re.compile("^M[^M]+L[^M]+L[^M]+$"))
    console.go("cron")
    rabbit.publish("tests", name, numbered(0, 200))
    until(lambda: client.rule(name).books.received == 400)
    page.evaluate("() => { const real = Date.now; Date.now = () => real() + 60_000 }")
    console.go("rule", name=name)
    expect(line).to_have_attribute("d", re.compile("^M[^M]+M[^M]+$"))
    expect(charts).to_have_attribute("aria-label", re.compile(r"The peak was 0\.$"))


def test_every_page_works_with_a_dataset_on_hdfs(console, nodes, client, rabbit, hdfs, name):
    action = parquet(hdfs.url(f"/data/{name}"), dataset=name, hadoop_user_name="ingest")
    client.apply(triggered(f"after {name}", {"trigger": "partitions", "dataset": name}))
    subscribe(nodes, client, rule(name, action, schedule=count_window(1000)))
    rabbit.publish("tests", name, numbered(0, 6))
    until(lambda: client.rule(name).books.pending == 6)
    expect(console.field("Nodes").locator(".badge")).to_have_text(["running"] * 2)
    assert [cookie["secure"] for cookie in console.page.context.cookies()] == [True]

    console.go("rule", name=name)
    console.button(f"Flush: {name}").click()
    until(lambda: client.rule(name).books.done == 6)
    console.main.locator("summary", has_text="Completed").first.click()
    expect(console.main.locator(".facts .pair a")).to_have_text([f"after {name}"])
    console.main.get_by_role("tab", name="Files").click()
    console.button("Show the newest rows").click()
    console.shows("message 5")
    files = [one.name for one in hdfs.listing(f"/data/{name}") if one.name.endswith(".parquet")]
    assert files
    for file in files:
        console.shows(file)
    for tab, text in (
        ("By date", f"after {name}"),
        ("Messages", "message 4"),
        ("Dead letters", "No dead letters"),
        ("Definition", "hdfs://"),
    ):
        console.tab(tab).click()
        expect(console.main.get_by_role("tabpanel")).to_contain_text(text)
    for page, text in (
        ("Schedules", f"after {name}"),
        ("Graph", f"after {name}"),
        ("Editor", "No faults"),
        ("Cron generator", "Next times"),
    ):
        console.follow(page)
        console.shows(text)

    console.page.set_viewport_size({"width": 375, "height": 700})
    for tab, text in (("dates", "Earlier"), ("messages", "message 4")):
        console.go("rule", name=name, tab=tab)
        console.shows(text)
        assert console.overflow() <= 0
