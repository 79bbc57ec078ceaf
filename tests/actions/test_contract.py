"""What every action owes: one message, a batch and a scheduled run, through an outage and back.

Each sink gives an action, the text that has reached its server, and a way to take that down.
"""

import json
import sys
from types import SimpleNamespace

import pytest

from ruleweir.rules.catalog import action_names
from ruleweir.service import open_service
from ruleweir.testing import run_rule
from tests.support.rabbit import Subscriber
from tests.support.rules import count_window, query, rule

HANDLER = """
import os, ruleweir
def handle(data):
    if os.path.exists("down"):
        raise ruleweir.Unavailable("it is down")
    with open("got", "a") as file:
        file.write(repr(data))
    return "written"
"""
SCRIPT = (
    "import os, sys; os.path.exists('../down') and sys.exit(75); "
    "open('../got', 'a').write(sys.stdin.read())"
)


def sink(parameter, received, stop=None, start=None):
    return SimpleNamespace(
        parameter=parameter, received=lambda: str(received()), stop=stop, start=start
    )


def sink_for(kind, request, name, home):
    server = request.getfixturevalue
    match kind:
        case "HttpAction":
            web = server("web")
            return sink(
                {"url": web.url}, lambda: [one.body for one in web.requests], web.stop, web.start
            )
        case "PublishAction":
            rabbit = server("rabbit")
            heard = Subscriber(rabbit, name, "#")
            with rabbit.channel() as channel:
                channel.queue_declare(
                    name,
                    durable=True,
                    arguments={"x-max-length": 0, "x-overflow": "reject-publish"},
                )

            def bind(method):
                with rabbit.channel() as channel:
                    getattr(channel, method)(name, name, "#")

            # The intake shares this broker, so here the outage is a queue that refuses everything.
            return sink(
                {"exchange": name},
                heard.messages,
                lambda: bind("queue_bind"),
                lambda: bind("queue_unbind"),
            )
        case "MqttAction":
            broker = server("mosquitto")
            parameter = {"url": f"mqtt://127.0.0.1:{broker.port}", "topic": f"open/{name}"}
            return sink(
                parameter,
                lambda: [one.payload for one in broker.messages],
                broker.stop,
                broker.start,
            )
        case "SqlAction":
            database = server("postgres")
            database.sql(f'CREATE TABLE "{name}" (v text)')
            return sink(
                {"url": database.url, "table": name},
                lambda: database.sql(f'TABLE "{name}"'),
                database.stop,
                database.start,
            )
        case "EmailAction":
            smtp = server("smtp")
            parameter = {
                "url": f"smtp://127.0.0.1:{smtp.port}",
                "from": "a@localhost",
                "to": "b@localhost",
                "limit": 99,
            }
            parameter["body"] = "{body.v} {payload}"
            return sink(
                parameter, lambda: [one.get_content() for one in smtp.mails], smtp.stop, smtp.start
            )
        case "FileAction" | "ParquetAction":
            hdfs, path = server("hdfs"), f"/data/{name}"

            def read():
                copy = hdfs.fetch(path)
                return (
                    query(copy, "v")
                    if kind == "ParquetAction"
                    else [one.read_text() for one in copy.iterdir()]
                )

            parameter = {"url": hdfs.url(path, "webhdfs"), "hadoop_user_name": "ingest"}
            return sink(
                parameter,
                read,
                lambda: hdfs.control("stop-namenode"),
                lambda: hdfs.control("start-namenode"),
            )
    (home / "rules" / "handlers.py").write_text(HANDLER)
    parameter = (
        {"function": "handlers:handle"}
        if kind == "PythonAction"
        else {"command": [sys.executable, "-c", SCRIPT]}
    )
    return sink(parameter, (home / "got").read_text, (home / "down").touch, (home / "down").unlink)


KINDS = [
    "HttpAction",
    "PublishAction",
    "MqttAction",
    "SqlAction",
    "EmailAction",
    "FileAction",
    "ParquetAction",
    "CommandAction",
    "PythonAction",
]
WITHOUT_A_SERVER = [
    "DeltaAction",
    "IcebergAction",
    "LogAction",
    "SummaryAction",
    "CompactAction",
    "RetentionAction",
    "ProbeAction",
    "PlainAction",
]


def test_every_installed_action_is_accounted_for():
    assert sorted(KINDS + WITHOUT_A_SERVER) == action_names()


@pytest.mark.parametrize("kind", KINDS)
def test_an_action_serves_each_kind_of_run_through_an_outage(
    kind, request, engine, rabbit, name, tmp_path
):
    target = sink_for(kind, request, name, tmp_path)
    action = {"type": kind, "parameter": target.parameter, "retries": 0}
    engine.put(rule(f"{name}-one", action))
    engine.put(rule(f"{name}-batch", action, schedule=count_window(3)))
    on_report = {
        "trigger": "status",
        "program": "job",
        "statuses": "COMPLETED",
        "payload": [{"v": "tick-0"}],
    }
    engine.put({"RuleName": "tick", "schedule": on_report, "actions": [action]})
    engine.start()

    def send(turn):
        for mode in ("one", "batch"):
            rabbit.publish(
                "tests",
                f"{name}-{mode}",
                [json.dumps({"v": f"{mode}-{turn}-{n}"}).encode() for n in range(3)],
            )

    send(0)
    with open_service(engine.state) as service:
        service.report(b'{"kind": "status", "program": "job", "status": "COMPLETED"}')
    engine.until(lambda: [run.status for run in engine.history("tick")] == ["COMPLETED"])
    for mode in ("one", "batch"):
        engine.until_books(f"{name}-{mode}", done=3)
    target.stop()
    try:
        send(1)
        for mode in ("one", "batch"):
            engine.until(lambda m=mode: kind in engine.books(f"{name}-{m}").problem)
    finally:
        target.start()
    for mode in ("one", "batch"):
        engine.until_books(f"{name}-{mode}", done=6, parked=0, problem="")
    expected = [
        "tick-0",
        *(f"{mode}-{turn}-{n}" for mode in ("one", "batch") for turn in (0, 1) for n in range(3)),
    ]
    engine.until(lambda: all(value in target.received() for value in expected))
    if kind != "PublishAction":  # Its other queue has taken each attempt.
        assert [target.received().count(value) for value in expected] == [1] * len(expected)
    engine.stop()


@pytest.mark.parametrize("action", [{"type": "LogAction"}, {"type": "SummaryAction"}])
@pytest.mark.parametrize("mode", ["one", "batch", "tick"])
def test_an_action_with_no_server_serves_each_kind_of_run(action, mode):
    made = rule("r", action, schedule=count_window(2) if mode == "batch" else None)
    if mode == "tick":
        made = {
            "RuleName": "r",
            "schedule": {"trigger": "every", "every": "1d", "payload": [{}]},
            "actions": [action],
        }
    outcome = run_rule(made, [{}, {}] if mode != "tick" else [])
    assert [(run.status, bool(run.stages[0].text)) for run in outcome.runs] == [("COMPLETED", True)]
