"""Events and ticks, out to and in from a real broker; and the scheduler's commands."""

import json

from ruleweir.model import REPORTS
from tests.support.engine import cli
from tests.support.rabbit import Subscriber

ON_JOB = {"trigger": "status", "program": "job", "statuses": ["COMPLETED"]}
YEARLY = {"trigger": "cron", "cron": "0 0 0 1 1 ? 2199"}


def publish(topic, exchange="ticks", **keys):
    return {"type": "PublishAction", "parameter": {"exchange": exchange, "topic": topic}, **keys}


def test_a_tick_is_published_with_its_payload_owner_and_callback(engine, rabbit, name):
    heard = Subscriber(rabbit, "ticks", name)
    schedule = {"trigger": "every", "every": 1, "maxRuns": 1, "payload": {"text": "x" * 300_000}}
    engine.put(
        {
            "RuleName": name,
            "owner": "billing",
            "callbackReference": "ref-7",
            "schedule": schedule,
            "actions": [publish(name)],
        }
    )
    engine.start()
    ((properties, body),) = engine.until(heard.messages)
    assert (properties.delivery_mode, properties.content_type) == (2, "application/json")
    assert properties.message_id.startswith(body["run"])
    expected = {
        "rule": name,
        "owner": "billing",
        "callbackReference": "ref-7",
        "payload": schedule["payload"],
    }
    assert body.items() >= expected.items()


def test_an_unroutable_or_refused_message_fails_its_own_run_only(engine, rabbit, name):
    heard = Subscriber(rabbit, "ticks", name)
    with rabbit.channel() as channel:
        channel.queue_declare(
            f"{name}-full",
            durable=True,
            arguments={"x-max-length": 0, "x-overflow": "reject-publish"},
        )
    actions = {
        "good": publish(name),
        "unbound": publish(f"{name}-nowhere", retries=0),
        "reserved": publish(name, "amq.ours", retries=0),
        "full": publish(f"{name}-full", "", retries=0),
    }
    for kind, action in actions.items():
        engine.put({"RuleName": kind, "schedule": ON_JOB | {"timeout": "1s"}, "actions": [action]})
    engine.start()
    assert engine.cli("report", "status", "job", "completed").stdout == "Recorded.\n"
    ended = {
        kind: engine.until(lambda k=kind: [r for r in engine.history(k) if r.finished_at])[0]
        for kind in actions
    }
    assert [run.status for run in ended.values()] == ["COMPLETED", "FAILED", "FAILED", "FAILED"]
    assert "no queue is bound" in ended["unbound"].reason
    assert "ACCESS_REFUSED" in ended["reserved"].reason
    assert "is full" in ended["full"].reason
    assert len(heard.messages()) == 1


def test_events_wait_in_the_outbox_while_the_broker_is_down(engine, rabbit, name):
    heard = Subscriber(rabbit, "ruleweir.events", f"status.{name}.*")
    engine.put({"RuleName": name, "schedule": YEARLY, "actions": [{"type": "LogAction"}]})
    engine.start()
    rabbit.stop(kill=False)
    try:
        assert engine.cli("trigger", name, "--wait").returncode == 0
        engine.until(lambda: engine.events("events.trouble"))
        engine.kill()
        engine.start()
    finally:
        rabbit.start()
    engine.until(lambda: len(heard.messages()) == 3)
    assert [body["status"] for _, body in heard.messages()] == [
        "INITIALIZING",
        "RUNNING",
        "COMPLETED",
    ]


def test_reports_come_by_queue_and_a_bad_one_is_kept(engine, rabbit, name):
    engine.options = ["--reports-queue", name]
    schedule = {"trigger": "partitions", "dataset": "sales", "count": 2}
    engine.put({"RuleName": name, "schedule": schedule, "actions": [{"type": "LogAction"}]})
    engine.start().until(lambda: engine.events("reports.subscribed"))
    one, two = (
        json.dumps({"Kind": "partition", "dataset": "Sales", "partition": p}).encode() for p in "12"
    )
    rabbit.publish("", name, [one, one, b'{"kind": "partition"}', b" " * 70_000], ids="aabc")
    engine.until(lambda: len(engine.dead_letters(REPORTS)) == 2)
    assert "dataset: this is missing" in engine.dead_letters(REPORTS)[0].reason
    rabbit.publish("", name, [two])
    engine.until_books(name, runs=1)
    assert [event.partition for event in engine.run(engine.history(name)[0].id).input.events] == [
        "1",
        "2",
    ]


def test_the_command_line_operates_a_rule_from_apply_to_delete(engine, tmp_path, probe):
    def out(*arguments):
        done = engine.cli(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    path = tmp_path / "job.json"
    daily = {"trigger": "cron", "cron": "0 2 1 1 *", "timezone": "Europe/Berlin"}
    path.write_text(
        json.dumps({"RuleName": "Job", "schedule": daily, "actions": [probe.action(retries=0)]})
    )
    assert out("apply", path) == "Job: created, version 1\n"
    engine.start()
    assert out("next", "job", "--after", "2030-01-01", "-n", "1") == (
        "At 02:00 on the 1st in January (Europe/Berlin)\n  Tue 2030-01-01 02:00:00 CET\n"
    )
    assert "saw 0" in out("trigger", "job", "--payload", "[1]", "--wait")
    assert (
        out("backfill", "job", "--from", "2020-01-01", "--to", "2021-06-01") == "2 runs queued.\n"
    )
    engine.until(lambda: [run.open for run in engine.history("job")] == [False] * 3)
    probe.mode("hang")
    run = out("trigger", "job").strip()
    assert engine.cli("wait", "job", "--timeout", "100ms").returncode == 124
    assert out("cancel", run) == "The run is KILLED.\n"
    assert engine.cli("wait", run).returncode == 1
    assert "it was cancelled" in out("show", run)
    page = json.loads(out("history", "job", "--json", "--limit", "3"))
    assert [item["cause"] for item in page["items"]] == ["manual", "backfill", "backfill"]
    assert "COMPLETED" in out("history", "--cursor", page["next_cursor"])
    out("pause", "job")
    assert json.loads(out("list", "--json", "--status", "paused"))["items"][0]["fired"] == 4
    out("resume", "job")
    assert "Europe/Berlin" in out("show", "job")
    out("archive", "job")
    assert "Archived" in out("list")
    out("delete", "job")
    assert json.loads(out("status", "--json")) == []


def test_next_explains_an_expression_or_its_fault():
    done = cli("next", "--cron", "0 0 9 ? * MON#2", "--after", "2027-01-01", "--json", "-n", "1")
    assert json.loads(done.stdout) == {
        "schedule": "at 09:00 on the 2nd Monday of each month (UTC)",
        "timezone": "UTC",
        "next": ["2027-01-11T09:00:00Z"],
    }
    assert "never fires" in cli("next", "--cron", "0 0 30 2 *").stderr
