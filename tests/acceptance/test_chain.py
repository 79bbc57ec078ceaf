"""Three partitions fire a second rule. That and an outside report fire a third, which publishes."""

import json
import sys
from collections import Counter

import pytest

from tests.support.cluster import order
from tests.support.rabbit import Subscriber
from tests.support.rules import count_window, numbered, numbers_in, parquet, rule

STEPS = [
    *("fixed window", "prepared window", "completed window"),
    *("gathered second", "fixed second", "completed second"),
    *("gathered third", "fixed third", "completed third", "published third"),
]


@pytest.mark.timeout(600)
def test_no_run_is_lost_or_doubled_with_a_kill_at_each_step(engine, rabbit, hdfs, name, probe):
    finals, statuses = Subscriber(rabbit, "chain", name), Subscriber(rabbit, f"{name}.events", "#")
    engine.options = ["--reports-queue", name, "--events-exchange", f"{name}.events"]
    writes = parquet(hdfs.url(f"/data/{name}"), hadoop_user_name="ingest", dataset="readings")
    engine.put(rule(name, writes, schedule=count_window(10)) | {"RuleName": "window"})
    engine.put(
        {
            "RuleName": "second",
            "schedule": {"trigger": "partitions", "dataset": "readings", "count": 3},
            "actions": [probe.action()],
        }
    )
    both = [
        {"trigger": "status", "program": program, "statuses": ["COMPLETED"]}
        for program in ("second", "outside")
    ]
    publishes = {"type": "PublishAction", "parameter": {"exchange": "chain", "topic": name}}
    engine.put(
        {"RuleName": "third", "schedule": {"trigger": "all", "of": both}, "actions": [publishes]}
    )
    engine.start().until(lambda: engine.events("reports.subscribed"))
    engine.stop()

    crashes = [f"{moment} {step}" for step in STEPS for moment in ("before", "after")]
    whole = engine.command
    for turn, crash in enumerate(crashes):
        ids = range(30 * turn, 30 * turn + 30)
        # Events that are heard together fire their rule at once, and nothing is gathered.
        early, bodies = 10 if "gathered" in crash else 30, numbered(ids.start, ids.stop)
        rabbit.publish("tests", name, bodies[:early], ids=ids[:early])
        report = {"kind": "status", "program": "outside", "status": "COMPLETED", "id": turn}
        rabbit.publish("", name, [json.dumps(report).encode()] * 2)
        engine.command = [sys.executable, "-m", "faulty"]
        order(engine, "crash", crash)
        engine.launch()
        assert engine.process.wait(60) == -9, crash
        rabbit.publish("tests", name, bodies[early:], ids=ids[early:])
        engine.command = whole
        engine.start().until(
            lambda n=turn + 1: [run.status for run in engine.history("third")] == ["COMPLETED"] * n
        )
        engine.stop()

    engine.start()
    rounds = len(crashes)
    expected = {
        (program, status): count * rounds
        for program, count in (("window", 3), ("second", 1), ("third", 1))
        for status in ("INITIALIZING", "RUNNING", "COMPLETED")
    }
    expected |= {("window", None): 3 * rounds, ("outside", "COMPLETED"): rounds}

    def heard_events():
        unique = {(body["program"], body["id"]): body for _, body in statuses.messages()}
        return Counter((body["program"], body.get("status")) for body in unique.values())

    engine.until(lambda: heard_events() == expected)
    assert numbers_in(hdfs.fetch(f"/data/{name}")) == list(range(30 * rounds))
    assert [run.status for run in engine.history("second")] == ["COMPLETED"] * rounds
    handed = {call["run"]: [event["path"] for event in call["events"]] for call in probe.calls}
    written = [hdfs.url(f"/data/{name}/{entry.name}") for entry in hdfs.listing(f"/data/{name}")]
    assert [len(paths) for paths in handed.values()] == [3] * rounds
    assert sorted(path for paths in handed.values() for path in paths) == sorted(written)
    # A publish whose success was not yet recorded repeats, with the same id.
    heard = {properties.message_id: body["run"] for properties, body in finals.messages()}
    assert list(heard.values()) == [run.id for run in engine.history("third")]
