"""The editor and the commands, on one engine behind a TLS proxy with a path prefix."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from playwright.sync_api import expect

from ruleweir.errors import Conflict, Refused
from tests.support.browser import Console, chromium
from tests.support.engine import EngineProcess
from tests.support.rules import count_window, numbered, parquet, rule
from tests.support.tls_proxy import tls_proxy

LOG = {"type": "LogAction"}
MESSAGES = "Messages, one on each line"
NINE = {"trigger": "cron", "cron": "0 0 9 * * ?"}


@pytest.fixture(scope="module")
def engine(tmp_path_factory, rabbit):
    with closing(EngineProcess(tmp_path_factory.mktemp("editing"), rabbit.url)) as process:
        yield process.start()
    assert not process.events("engine.crashed") + process.events("api.crashed"), process.log


@pytest.fixture(scope="module")
def client(engine):
    with engine.client() as admin:
        yield admin


@pytest.fixture(scope="module")
def link_for(engine):
    with tls_proxy(engine.port) as url:
        yield lambda client: f"{url}/console/{client.console_link().partition('/console/')[2]}"


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def shared_console(browser, client, link_for):
    with Console(browser, link_for(client)) as opened:
        yield opened


@pytest.fixture
def console(shared_console):
    yield shared_console
    shared_console.page.unroute_all(behavior="ignoreErrors")
    shared_console.page.keyboard.press("Escape")
    # Or the next test would take this one's toast for its own.
    shared_console.page.evaluate("document.querySelector('#toasts button')?.click()")


def yearly(name, **keys):
    schedule = {"trigger": "cron", "cron": "0 0 1 1 *"}
    return {"RuleName": name, "schedule": schedule, "actions": [LOG]} | keys


def edit(console, **changes):
    console.write(json.dumps(json.loads(console.text()) | changes))


def toast(console):
    return console.page.locator("#toasts")


def holding(console, path):
    """Hold back the next call to a path. The result waits for it, and returns its route."""
    held, pattern = [], re.compile(rf"/api/v1/{path}(\?|$)")
    console.page.route(pattern, lambda route: held.append(route), times=1)

    def arrived():
        while not held:
            console.page.evaluate("new Promise(requestAnimationFrame)")
        return held[0]

    return arrived


def test_of_writers_with_the_same_version_only_one_wins(client, name):
    client.apply(yearly(name), version=0)

    def apply(owner):
        try:
            return client.apply(yearly(name, owner=owner), version=1) and owner
        except Conflict:
            return None

    with ThreadPoolExecutor(6) as pool:
        (winner,) = filter(None, pool.map(apply, "abcdef"))
    assert client.rule(name).definition["owner"] == winner
    with pytest.raises(Conflict, match="exists already"):
        client.apply([yearly(f"{name}-new"), yearly(name)], version=[0, 0])
    assert not client.rules(search=f"{name}-new").items
    client.archive(name)
    with pytest.raises(Conflict, match="archived"):
        client.apply(yearly(name), version=2)
    client.delete(name)
    with pytest.raises(Conflict, match="deleted"):
        client.apply(yearly(name), version=2, revive=True)


def test_requests_with_one_idempotency_key_make_one_run(client, name):
    client.apply(yearly(name))
    with ThreadPoolExecutor(4) as pool:
        receipts = set(pool.map(lambda _: client.trigger(name, 1, idempotency_key=name), range(4)))
    assert [run.id for run in client.history(name).items] == [one.run for one in receipts]
    with pytest.raises(Refused, match="another request"):
        client.trigger(name, 2, idempotency_key=name)


def test_apply_shows_a_change_that_came_between_and_asks_before_reviving(console, client, name):
    client.apply(yearly(name))
    dialog = console.page.get_by_role("dialog")
    console.go("editor", rule=name)
    edit(console, owner="mine")
    sending = holding(console, "rules")
    console.expect_refusal(412)
    console.button("Apply").click()
    route = sending()
    client.apply(yearly(name, owner="theirs"))
    route.continue_()
    expect(dialog.locator(".cm-deletedChunk")).to_contain_text('"owner": "theirs"')
    expect(dialog.locator(".cm-changedLine")).to_contain_text('"owner": "mine"')
    assert client.rule(name).definition["owner"] == "theirs"
    console.answer("Replace")
    expect(toast(console)).to_contain_text("is updated")
    assert client.rule(name).definition["owner"] == "mine"

    console.go("editor", rule=name)
    edit(console, owner="late")
    client.archive(name)
    console.button("Apply").click()
    expect(dialog).to_contain_text("It is archived")
    console.answer("Cancel")
    assert client.rule(name).summary.status == "Archived"
    client.delete(name)
    console.expect_refusal(404)
    console.button("Apply").click()
    console.answer("Create")
    expect(toast(console)).to_contain_text("is created")


def test_a_double_click_counts_once(console, client, engine, rabbit, name, out):
    def slow_double_click(button, settled):
        """The second click comes once the first has been answered, and the page has changed."""
        button.click()
        settled()
        expect(console.main.locator('button[aria-label][aria-disabled="true"]')).to_have_count(0)
        console.page.mouse.down(click_count=2)
        console.page.mouse.up(click_count=2)

    client.apply([yearly(name), rule(letters := f"{name}-in", parquet(out))])
    before = len(console.calls())
    console.go("schedules")
    slow_double_click(
        console.button(f"Run now: {name}"),
        lambda: expect(toast(console)).to_contain_text("Started"),
    )
    slow_double_click(
        console.button(f"Pause: {name}"), expect(console.button(f"Resume: {name}")).to_be_visible
    )
    engine.until_subscribed(letters)
    rabbit.publish("tests", letters, [b"bad 1", b"bad 2", b"bad 3"])
    engine.until_books(letters, dead_letters=3)
    first = client.dead_letters(letters).items[0].id
    console.go("rule", name=letters, tab="letters")
    replay = console.button(f"Replay: dead letter {first}")
    slow_double_click(replay, lambda: expect(replay).to_have_count(0))
    console.go("schedules")
    expect(console.row(name).first).to_contain_text("Paused")
    verbs = [path.rpartition("/")[2] for path in console.calls()[before:]]
    assert [verbs.count(one) for one in ("trigger", "pause", "resume", "replay")] == [1, 1, 0, 1]


def test_a_rule_that_fails_keeps_its_row(console, client, name):
    failing = {"type": "PublishAction", "parameter": {"exchange": name}, "retries": 0}
    client.apply([yearly(f"{name}-a"), yearly(f"{name}-b", actions=[failing])])
    assert client.wait(client.trigger(f"{name}-b", {"n": 1}).run).status == "FAILED"
    console.go("")
    console.go("schedules")
    expect(console.row(name)).to_contain_text([f"{name}-a", "Failing"])


def test_a_lost_reply_makes_no_second_run_and_its_toast_goes(console, client, name):
    client.apply(yearly(name))
    console.go("rule", name=name)
    console.expected.append("net::ERR_FAILED")
    sending = holding(console, f"rules/{name}/trigger")
    console.button(f"Run now: {name}").click()
    route = sending()
    assert route.fetch().ok
    route.abort()
    expect(toast(console)).to_contain_text("does not answer")
    expect(toast(console)).to_be_empty(timeout=15_000)
    console.button(f"Run now: {name}").click()
    expect(toast(console)).to_contain_text("Started a run")
    assert len(client.history(name).items) == 1


def test_a_run_takes_a_payload_and_a_bad_one_is_offered_again(console, client, name):
    echo = LOG | {"parameter": {"message": "id {payload.id}"}}
    client.apply(yearly(name, actions=[echo]))
    console.go("rule", name=name)
    console.button(f"Run with a payload: {name}").click()
    box = console.page.get_by_label("Payload, as JSON")
    box.fill('{"id": 9007199254740993')
    console.expect_refusal(422)
    console.answer("Run")
    expect(console.page.get_by_role("alert")).to_contain_text("not valid JSON")
    box.fill(box.input_value() + "}")
    console.answer("Run")
    expect(toast(console)).to_contain_text(f"Started a run of “{name}”")
    (run,) = client.history(name).items
    assert client.wait(run.id).stages[0].result == "id 9007199254740993"


def test_choosing_a_schedule_changes_only_the_timing(console, client, name):
    def chosen(schedule=None):
        if schedule:
            edit(console, schedule=schedule)
        console.follow("Choose a schedule")
        console.main.get_by_role("link", name="Use in").click()
        return json.loads(console.text())

    console.go("editor")
    template = json.loads(console.text())
    assert chosen() == template | {"schedule": NINE | {"timezone": "UTC", "maxWait": "1m"}}
    zone, limits = {"timezone": "Asia/Tokyo"}, {"maxBytes": "1MB", "catchUp": "all"}
    calendar = {"trigger": "calendar", "interval": "daily"}
    assert chosen(calendar | zone | limits)["schedule"] == NINE | zone | limits
    assert chosen(count_window(5, maxBytes=9))["schedule"]["maxBytes"] == 9
    data, both = {"trigger": "partitions", "dataset": "x"}, {"trigger": "all"} | zone
    assert chosen(both | {"of": [calendar, data]})["schedule"] == both | {"of": [NINE, data]}
    assert chosen(both | {"of": [data]})["schedule"] == both | {"of": [data, NINE]}


def test_the_generator_shows_no_words_of_an_earlier_expression(console):
    console.go("cron")
    console.shows("At 09:00")
    asking = holding(console, "forecast")
    console.field("Expression").fill("0 30 7 * * ?")
    route = asking()
    assert "09:00" not in console.field("Result").inner_text()
    route.continue_()
    console.shows("At 07:30")


def test_text_outlasts_an_apply_and_messages_a_discard(console, client, name):
    client.apply(yearly(name))
    console.go("editor", rule=name)
    console.field(MESSAGES).fill("pasted")
    edit(console, owner="first")
    sending = holding(console, "rules")
    console.button("Apply").click()
    route = sending()
    edit(console, owner="second")
    route.continue_()
    expect(toast(console)).to_contain_text("not applied yet")
    assert json.loads(console.text())["owner"] == "second"
    console.button("Discard").click()
    console.answer("Discard")
    expect(console.field("Rule")).to_contain_text('"owner": "first"')
    expect(console.field(MESSAGES)).to_have_value("pasted")


def test_text_outlasts_the_session(browser, engine, client, link_for, name):
    with (
        engine.client(client.create_token(name, "admin").token) as guest,
        Console(browser, link_for(guest)) as console,
    ):
        console.go("editor")
        edit(console, RuleName="Half written")
        console.expect_refusal(401)
        client.revoke_token(name)
        console.shows("You are signed out")
        console.shows("Half written")
        console.context.new_page().goto(link_for(client))
        expect(console.field("Rule")).to_contain_text("Half written")


def test_a_refusal_of_an_earlier_token_signs_nobody_out(browser, engine, client, link_for, name):
    with (
        engine.client(client.create_token(name, "admin").token) as guest,
        Console(browser, link_for(guest)) as console,
    ):
        held = []
        console.expect_refusal(401)
        console.page.route("**/api/v1/**", lambda route: held.append(route), times=1)
        while not held:
            console.page.wait_for_timeout(50)
        client.revoke_token(name)
        other = console.context.new_page()
        other.goto(link_for(client))
        expect(other.get_by_role("heading", level=1)).to_be_visible()
        with console.page.expect_response(lambda reply: reply.ok and "/api/" in reply.url):
            held[0].continue_()
        expect(console.page.get_by_role("navigation", name="Pages")).to_be_visible()


def test_check_meets_what_apply_would_and_marks_it(console, client, engine, name, out):
    def after(own, other):
        return yearly(own, schedule={"trigger": "status", "program": other, "statuses": ["FAILED"]})

    engine.put(rule(name, LOG))
    client.apply(after(f"{name}-a", f"{name}-b"))
    engine.until_subscribed(name)
    console.go("editor")
    bad_url = rule("New", parquet("hfds://h/x"))
    listed = {"type": "ParquetAction", "parameter": [{"name": "URL", "value": "hfds://h/y"}]}
    for text, said, marked in (
        (json.dumps(yearly(name)), "is defined by", f'"RuleName": "{name}"'),
        (json.dumps(after(f"{name}-b", f"{name}-a")), "each other for ever", '"schedule": {'),
        (json.dumps(bad_url, indent=2), "actions[0].parameter.url", '"url": "hfds://h/x"'),
        (json.dumps(rule("New", listed)), "parameter.URL", '"value": "hfds://h/y"'),
        ('{\n"a": "😀" x}', "line 2, column 10", "x"),
        ("[]", "holds no rule", "["),
    ):
        console.write(text)
        console.shows(said)
        assert "".join(console.main.locator(".cm-lintRange-error").all_text_contents()) == marked
    console.button("Apply").click()
    expect(toast(console)).to_contain_text("Nothing was applied")
    console.write("[{}]")
    assert not toast(console).inner_text()


def test_keys_and_values_are_completed_from_the_schema(console, client, name):
    client.apply(yearly(name))
    with console.page.expect_response(re.compile("/schema$")) as schema:
        console.go("editor", rule=name)
    schema.value.finished()
    keys, options = console.page.keyboard, console.main.get_by_role("option")
    expect(console.main.locator(".cm-lineNumbers")).to_contain_text("123")
    for before, typed, after, offered, written in (
        ('{"schedule": {', '"cou', ', "trigger": "periodic"}}', ["countsize"], '"countsize": '),
        ('{"schedule": {"trigger": ', '"cal', "}}", ["calendar"], '"calendar"'),
        (
            '{"actions": [{"type": "logaction", "parameter": {',
            "lev",
            "}}]}",
            ["level"],
            '"level": ',
        ),
        ('[{"Actions": [{"type": ', "Parq", "}]}]", ["ParquetAction"], '"ParquetAction"'),
    ):
        console.write(f"{before} {after}")
        for _ in f" {after}":
            keys.press("ArrowLeft")
        keys.type(typed)
        expect(options).to_have_text(offered)
        options.first.click()
        assert console.text() == f"{before}{written} {after}"


def test_sql_is_tried_on_recent_messages_and_try_shows_each_file(
    console, client, engine, rabbit, name, out
):
    totals = parquet(out / "totals", dataset="totals") | {
        "transform": "SELECT count(*) AS seen FROM records"
    }
    client.apply(rule(name, parquet(out / "all"), totals, schedule=count_window(2)))
    engine.until_subscribed(name)
    rabbit.publish("tests", name, [*numbered(0, 3), b'{\n  "n": 9007199254740993\n}'])
    engine.until_books(name, received=4)
    console.go("editor", rule=name)
    query = 'SELECT sum(n) AS "total"\nFROM records'
    console.write(query, "Query")
    assert json.loads(console.text())["actions"][1]["transform"] == query
    console.button("Run the query").click()
    result = console.field("Result of the query")
    expect(result).to_contain_text("From 4 messages: 1 row")
    expect(result.get_by_role("cell")).to_have_text(["9007199254740996"])

    console.button("Try").click()
    console.shows("4 messages: 4 done")
    for value in ("message 0", "message 2", "9007199254740993", "1"):
        expect(console.main.get_by_role("cell", name=value, exact=True).first).to_be_visible()
    console.write("SELECT 1", "Query")
    expect(console.field("Rows")).to_have_count(0)
    console.shows("have changed since the last result")
