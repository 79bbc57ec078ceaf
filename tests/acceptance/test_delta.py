"""Delta tables, from RabbitMQ through a real engine."""

import json
import random

from tests.support.delta import delta_commits, delta_numbers, delta_rows
from tests.support.rules import count_window, numbered, rule


def delta(out, **parameter):
    return {"type": "DeltaAction", "parameter": {"url": str(out), **parameter}}


def test_shuffled_changes_under_kill_9_leave_the_latest_state(engine, rabbit, name, out, request):
    count, kills = (100_000, 12) if request.config.getoption("--full") else (3000, 1)
    draw = random.Random(16)
    changes = [
        {"id": draw.randrange(count // 10), "v": v, "op": draw.choice("cuud")} for v in range(count)
    ]
    latest = {change["id"]: change for change in changes}
    draw.shuffle(changes)
    upsert = delta(out, mode="upsert", key="id", newerBy="v", deleteWhen="body.op == 'd'")
    engine.put(rule(name, upsert, schedule=count_window(min(count // 20, 1000), maxWait="500ms")))
    engine.start()
    engine.until_subscribed(name)
    rabbit.publish("tests", name, [json.dumps(change).encode() for change in changes])
    for _ in range(kills):
        done = engine.books(name).done
        engine.until(lambda done=done: engine.books(name).done > done or done == count, 60, 0.02)
        engine.kill()
        engine.start()
    engine.until_settled(name, count, 120)
    expected = sorted([one["id"], one["v"]] for one in latest.values() if one["op"] != "d")
    assert delta_rows(out, "id, v", "ORDER BY id") == expected


def test_a_backlog_shares_commits_and_the_commands_read_the_table(engine, rabbit, name, out):
    engine.put(rule(name, delta(out), schedule=count_window(10)))
    engine.start()
    engine.until_subscribed(name)
    rabbit.publish("tests", name, numbered(0, 500))
    engine.until_settled(name, 500)
    assert len(delta_commits(out)) < 50
    assert "bigint" in engine.cli("schema", name).stdout
    assert "register_table" in engine.cli("schema", name, "--ddl", "trino").stdout
    assert "message 4" in engine.cli("peek", name).stdout
    assert "Merged 50 files into 1" in engine.cli("compact", name).stdout
    assert delta_numbers(out) == [*range(500)]
