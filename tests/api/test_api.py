"""The API, through both clients and the CLI's --server."""

import asyncio
import json
import socket
import subprocess
import sys
import time
from contextlib import closing
from datetime import date, timedelta
from http.client import HTTPConnection
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from ruleweir import AsyncClient
from ruleweir.api.server import IDLE_SECONDS, listen
from ruleweir.errors import InvalidRule, NotFound, Refused, Unavailable
from tests.support import ROOT
from tests.support.engine import cli
from tests.support.rules import count_window, numbered, numbers_in, parquet, rule

LOG = {"type": "LogAction"}
YEARLY = "0 0 1 1 *"


def test_a_built_schedule_is_applied_triggered_awaited_and_cancelled(client, probe):
    building = (
        client.schedule("Month end", owner="finance")
        .cron(YEARLY)
        .timezone("Europe/Berlin")
        .constraint("delay", for_=timedelta(minutes=5))
        .stage("LogAction", message="got {payload.n}", retries=1, timeout=timedelta(seconds=9))
        .stage("LogAction", message="again")
    )
    assert [building.apply().outcome for _ in range(2)] == ["created", "unchanged"]
    assert client.rule("MONTH END").definition == building.build()
    receipt = client.trigger("month end", {"n": 7})
    run = client.wait(receipt.run)
    assert (receipt.done, run.status) == (True, "COMPLETED")
    assert [stage.result for stage in run.stages] == ["got 7", "again"]
    assert client.wait("month end", 0.2) is None

    overview, forecast = client.overview(), client.forecast("month end", count=2)
    assert overview.next_due.rule == "Month end"
    assert overview.time < overview.next_due.at
    assert [moment[4:] for moment in forecast.next] == ["-01-01T00:00:00+01:00"] * 2
    client.pause("month end")
    assert (client.overview().next_due, client.overview().rules) == (None, {"Paused": 1})

    client.schedule("late").every("1s").constraint("delay", for_="1h").stage("LogAction").apply()
    while not (waiting := client.history("late", status="waiting").items):
        time.sleep(0.05)
    assert client.cancel(waiting[-1].id).done
    assert client.run(waiting[-1].id).status == "KILLED"


async def test_the_async_client_pages_and_hears_events(engine, client):
    async with AsyncClient(state=engine.state) as api:
        await api.apply(
            [api.schedule(f"r{n:04}").cron(YEARLY).stage("LogAction").build() for n in range(1100)]
        )
        names = [summary.name async for summary in api.iter_rules(kind="trigger")]
        assert names == [f"r{n:04}" for n in range(1100)] == [s.name for s in client.statuses()]
        after = api.schedule("after").on_status("job").on_partitions("sales").needing_all()
        assert (await after.stage("LogAction").apply()).version == 1
        heard = []

        async def listen():
            async for event in api.events():
                heard.append(event)
                if (event.get("program"), event.get("status")) == ("after", "COMPLETED"):
                    return

        listening = asyncio.create_task(listen())
        while not heard:
            await api.report({"kind": "status", "program": "hello", "status": "RUNNING"})
            await asyncio.sleep(0.1)
        report = {"kind": "partition", "dataset": "sales", "partition": "a", "id": "1"}
        assert [await api.report(report) for _ in range(2)] == [True, False]
        await api.report({"kind": "status", "program": "job", "status": "COMPLETED"})
        await asyncio.wait_for(listening, 20)
        assert [run.cause async for run in api.iter_history("after")] == ["event"]
        edges = {(edge.source, edge.target) for edge in (await api.graph()).edges}
        assert edges == {("program:job", "rule:after"), ("dataset:sales", "rule:after")}


@pytest.mark.parametrize(
    "odd", ["a/b", "..", "50% off?#", "<b>Été</b> 'x'", "a/pause", "%2F", '"a\\n"']
)
def test_any_name_works_in_a_path_as_a_queue_and_in_the_metrics(engine, client, rabbit, name, odd):
    client.apply(rule(name, LOG) | {"RuleName": odd})
    engine.until_subscribed(odd)
    rabbit.publish("tests", name, numbered(0, 1))
    engine.until(lambda: client.rule(odd).books.done == 1)
    families = text_string_to_metric_families(engine.http.get("/metrics").text)
    done = next(one for one in families if one.name == "ruleweir_done")
    assert done.type == "counter"
    assert [(one.labels, one.value) for one in done.samples] == [({"rule": odd}, 1)]
    client.pause(odd)
    assert client.rule(odd).summary.status == "Paused"
    client.delete(odd)


def test_errors_are_problem_details_and_come_back_as_they_were_raised(engine, client):
    with pytest.raises(InvalidRule) as invalid:
        client.schedule("r").cron("61 * * * *").stage("LogActon").apply()
    assert [fault.place for fault in invalid.value.faults] == ["schedule.cron", "actions[0].type"]
    client.schedule("Orders").cron(YEARLY).stage("LogAction").apply()
    with pytest.raises(NotFound, match='Did you mean "Orders"'):
        client.rule("ordrs")
    with pytest.raises(Refused, match="no input"):
        client.flush("orders")
    with pytest.raises(Refused, match="limit"):
        client.rules(limit=0)
    reply = engine.http.get("/api/v1/rules")
    assert reply.headers["content-type"] == "application/problem+json"
    assert reply.json().keys() >= {"type", "title", "status", "detail"}
    engine.stop()
    with pytest.raises(Unavailable, match="does not answer"):
        client.rules()


def test_a_rule_shows_its_window_backlog_files_and_dead_letters(engine, client, rabbit, name, out):
    made = rule(
        name, parquet(out, schema={"n": "long"}, newFields="reject"), schedule=count_window(4)
    )
    client.apply(made)
    engine.until_subscribed(name)
    rabbit.publish("tests", name, [b'{"n": 0}', *numbered(1, 4), b'{"n": 4}'])
    engine.until(
        lambda: client.rule(name).summary.window.messages == 1 == client.rule(name).books.done
    )
    assert client.rule(name).summary.window.closes_with == 4
    assert client.history(name).items[0].stages[0].files == list(map(str, out.glob("*.parquet")))
    metrics = engine.http.get("/metrics").text
    assert f'ruleweir_action_seconds_count{{rule="{name}"}} 1.0' in metrics
    assert f'ruleweir_spool_age_seconds{{rule="{name}"}} 0.0\n' not in metrics

    letters = list(client.iter_dead_letters(name))
    assert [letter.body.encode() for letter in letters] == numbered(1, 4)
    assert client.purge(name, ids=[letters[0].id]) == 1
    client.apply(made | {"actions": [parquet(out)]})
    assert client.replay(name).count == 2
    client.flush(name)
    engine.until_books(name, done=4, pending=0)
    assert numbers_in(out) == [0, 2, 3, 4]
    assert "text" in [column.name for column in client.columns(name)]

    client.pause(name)
    engine.until(lambda: not rabbit.queue(f"ruleweir.{name}").consumer_count)
    rabbit.publish("tests", name, numbered(5, 12))
    engine.until(lambda: client.rules().items[0].queued == 7)


def test_the_client_gives_runs_by_date_and_rates(client, name):
    client.schedule(name).every("1000d").stage("LogAction").apply()
    client.wait(client.trigger(name, logical_time="2027-01-02T12:00:00Z").run, 30)
    (row,) = client.grid(name, last=date(2027, 1, 3), days=2).rows
    assert [(cell.date, cell.counts) for cell in row.cells] == [
        ("2027-01-02", {"COMPLETED": 1}),
        ("2027-01-03", {}),
    ]
    assert client.rates(name).step_seconds == client.rates().step_seconds == 300


def test_a_rule_is_tried_on_messages_and_nothing_is_performed(client, web, name, out):
    call = {"type": "HttpAction", "parameter": {"url": f"http://127.0.0.1:{web.port}/"}}
    tried = client.try_rule(
        rule(name, parquet(out), call, when="!(body.n == `2`)"), [{"n": 1}, {"n": 2}, {"n": 3}]
    )
    assert (tried.books.done, tried.books.filtered, tried.rows[0]["n"]) == (2, 1, 1)
    assert [
        letter.line for letter in client.try_rule(rule(name, parquet(out)), [{}, 3]).dead_letters
    ] == [2]
    assert not out.exists()
    assert not web.requests


def test_each_command_prints_the_same_here_and_with_server(
    engine, client, rabbit, name, out, tmp_path
):
    remote = {"RULEWEIR_TOKEN": engine.token, "RULEWEIR_SERVER": engine.url}

    def there(*arguments):
        return cli(*arguments, env=remote, cwd="/")

    file = tmp_path / "both.json"
    daily = {
        "RuleName": "daily",
        "schedule": {"trigger": "cron", "cron": "@daily"},
        "actions": [LOG],
    }
    file.write_text(json.dumps([rule(name, parquet(out)), daily | {"owner": {}}]))
    assert f"{file}: [1].owner:" in there("apply", file).stderr
    file.write_text(json.dumps([rule(name, parquet(out)), daily]))
    assert there("apply", file).stdout.count("created") == 2
    engine.until_subscribed(name)
    rabbit.publish("tests", name, [*numbered(0, 2), b"garbled"])
    engine.until(lambda: client.rule(name).books.done == 2 and not client.rule(name).books.pending)
    run = there("trigger", "daily").stdout.strip()
    assert (
        "2 runs queued"
        in there("backfill", "daily", "--from", "2024-01-01", "--to", "2024-01-02").stdout
    )
    engine.until(lambda: len(client.history("daily", status="completed").items) == 3)
    commands = ["status", "status --json", "list", "history", "show daily", f"show {run}"]
    commands += [f"wait {run}", "next daily", f"schema {name}", f"schema {name} --ddl spark"]
    commands += [f"peek {name}", "dead list", "dead show 1", "dead export", "token list", "show x"]
    for command in map(str.split, commands):
        here, far = engine.cli(*command), there(*command)
        assert (far.returncode, far.stdout, far.stderr) == (
            here.returncode,
            here.stdout,
            here.stderr,
        )
        assert (far.returncode, bool(far.stdout)) == ((1, False) if "x" in command else (0, True))
    assert "1 dead letter replayed" in there("dead", "replay", name).stdout
    engine.until_books(name, dead_letters=1, pending=0)
    assert "1 dead letter purged" in there("dead", "purge", name, "--yes").stdout
    for command in (f"flush {name}", f"compact {name}", "report status job COMPLETED", "nodes"):
        assert there(*command.split()).returncode == 0
    for command in ("pause", "resume", "archive", "delete"):
        assert there(command, "daily").returncode == 0
    assert "/console/sign-in?ticket=" in engine.cli("console", "--print").stdout


def test_the_clients_are_typed_for_their_users(tmp_path):
    (tmp_path / "use.py").write_text(
        "from ruleweir import AsyncClient, Client\n"
        "version: int = Client().schedule('r').every('1h').stage('LogAction').apply().version\n"
        "names: list[str] = [rule.name for rule in Client().iter_rules()]\n"
        "async def main() -> int:\n"
        "    async for run in AsyncClient().iter_history():\n"
        "        return run.messages\n"
        "    return (await AsyncClient().trigger('r')).run\n"
        "Client().pause(7)\n"
    )
    command = [sys.executable, "-m", "mypy", "--strict", tmp_path / "use.py"]
    said = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    errors = [line.split(":")[1] for line in said.stdout.splitlines() if ": error:" in line]
    assert errors == ["7", "8"], said.stdout


def test_schemathesis_finds_no_server_error_and_no_reply_unlike_its_schema(
    engine, client, rabbit, name, out, tmp_path, request
):
    client.apply(rule(name, parquet(out)))
    client.schedule("daily").cron("@daily").stage("LogAction").apply()
    engine.until_subscribed(name)
    rabbit.publish("tests", name, [*numbered(0, 2), b"garbled"])
    engine.until_books(name, done=2)
    real = {"name": [name, "daily"], "run": [client.history().items[0].id]}
    (tmp_path / "schemathesis.toml").write_text(
        "".join(
            f"[dictionaries.{key}]\nvalues = {json.dumps(values)}\n" for key, values in real.items()
        )
        + '[parameters]\n"query.wait" = 0\n'
        + "".join(f'"path.{key}" = {{dictionary = "{key}", probability = 0.7}}\n' for key in real)
    )
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{engine.url}/openapi.json"]
    command += ["--header", f"Authorization: Bearer {engine.token}", "--seed", "1"]
    command += ["--checks", "not_a_server_error,response_schema_conformance"]
    command += ["--max-examples", "200" if request.config.getoption("--full") else "12"]
    command += ["--phases", "coverage,fuzzing" if request.config.getoption("--full") else "fuzzing"]
    # A stream has no end to wait for.
    command += ["--exclude-path", "/api/v1/events", "--exclude-path", "/readyz"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr
    assert not engine.events("api.crashed")


def test_a_client_drops_an_idle_connection_long_before_the_server_does(engine, client):
    expiry = client._http._transport._pool._keepalive_expiry
    assert 10 * expiry < IDLE_SECONDS
    with closing(HTTPConnection("127.0.0.1", engine.port)) as connection:
        connection.request("GET", "/healthz")
        connection.getresponse().read()
        # Left to its default, the server would close it at the same moment as the client.
        connection.sock.settimeout(expiry + 1)
        with pytest.raises(TimeoutError):
            connection.sock.recv(1)


def test_replies_are_not_held_back_for_an_acknowledgement():
    with (
        listen("127.0.0.1:0") as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as accepted,
    ):
        assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
