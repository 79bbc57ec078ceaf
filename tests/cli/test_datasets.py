"""Datasets and dead letters in the running engine, and their commands."""

import json

from ruleweir.adapters.spool.spool import DiskSpool
from ruleweir.model import Group, LetterQuery
from ruleweir.service import open_service
from tests.support.rules import count_window, numbered, numbers_in, parquet, rows_per_file, rule


def readings(start, stop):
    return [json.dumps({"n": n, "at": "2024-03-01T10:00:00Z"}).encode() for n in range(start, stop)]


def test_the_clock_completes_a_partition_only_when_idle_and_that_fires_its_compaction(
    engine, rabbit, name, out
):
    writer = rule(
        name,
        parquet(out, partitionBy={"time": "at", "unit": "day"}, lateness="1s"),
        schedule=count_window(10),
    )
    engine.put(writer)
    engine.put(
        {
            "RuleName": "tidy",
            "schedule": {"trigger": "partitions", "dataset": name},
            "actions": [{"type": "CompactAction"}],
        }
    )
    yearly = {"trigger": "cron", "cron": "0 0 0 1 1 ? 2199"}
    engine.put(
        {
            "RuleName": "expire",
            "schedule": yearly,
            "actions": [{"type": "RetentionAction", "parameter": {"rule": name, "keep": "30d"}}],
        }
    )
    engine.start()
    rabbit.publish("tests", name, readings(0, 35))
    engine.until_books(name, done=30, pending=5)

    # These take some seconds, in which the open window must hold the partition open.
    columns = json.loads(engine.cli("schema", name, "--json").stdout)
    assert [(one["name"], one["type"]) for one in columns] == [
        ("n", "bigint"),
        ("at", "string"),
        ("_rescued", "string"),
        ("dt", "string"),
    ]
    assert (
        "PARTITIONED BY (\n  `dt` string\n)" in engine.cli("schema", name, "--ddl", "hive").stdout
    )
    assert [
        row["n"] for row in json.loads(engine.cli("peek", name, "-n", "12", "--json").stdout)
    ] == list(range(18, 30))
    assert (list(out.rglob("_SUCCESS")), engine.history("tidy")) == ([], [])

    rabbit.publish("tests", name, readings(35, 40))
    (tidied,) = engine.until(lambda: [run for run in engine.history("tidy") if not run.open])
    assert tidied.stages[0].text == "rewrote 4 files as 1"
    assert (rows_per_file(out), len(list(out.rglob("_SUCCESS")))) == ([40], 1)
    assert engine.cli("compact", name).stdout == "Nothing to compact.\n"
    assert "removed 1 file" in engine.cli("trigger", "expire", "--wait").stdout
    assert (list(out.iterdir()), len(engine.history("tidy"))) == ([], 1)


def test_dead_letters_are_listed_exported_replayed_through_the_new_rule_and_purged(
    engine, rabbit, name, out
):
    engine.put(rule(name, parquet(out, schema={"n": "long"}, newFields="reject")))
    engine.start()
    rabbit.publish("tests", name, [*numbered(0, 3), b"\xff\x1b[2J"], ids="abcd", headers={"h": "v"})
    engine.until_books(name, dead_letters=4)
    assert "/text is not in the schema" in engine.cli("dead", "list", name).stdout
    page = json.loads(engine.cli("dead", "list", "--json", "--limit", "3").stdout)
    (last,) = json.loads(
        engine.cli("dead", "list", "--json", "--cursor", page["next_cursor"]).stdout
    )["items"]
    shown = json.loads(engine.cli("dead", "show", last["id"]).stdout)
    assert (shown["body"], shown["body_encoding"], shown["routing_key"]) == (
        "/xtbMko=",
        "base64",
        name,
    )
    assert shown["properties"] == {"delivery_mode": 2, "message_id": "d", "headers": {"h": "v"}}
    exported = [json.loads(line) for line in engine.cli("dead", "export", name).stdout.splitlines()]
    assert [one["body"].encode() for one in exported[:3]] == numbered(0, 3)

    engine.put(rule(name, parquet(out)))
    engine.until(lambda: len(engine.events("rule.loaded")) == 2)
    assert engine.cli("dead", "replay", name).stdout == "4 dead letters replayed, 0 left.\n"
    engine.until_books(name, received=4, done=3, dead_letters=1)
    assert numbers_in(out) == [0, 1, 2]
    assert "Add --yes" in engine.cli("dead", "purge", name).stderr
    assert engine.cli("dead", "purge", name, "--yes").stdout == "1 dead letter purged.\n"
    with open_service(engine.state) as service:
        assert (service.store.dead_bytes(name), engine.dead_letters(name)) == (0, [])


def test_a_replay_that_a_crash_cut_short_doubles_nothing(engine, rabbit, name, out):
    engine.put(rule(name, parquet(out, schema={"n": "long"}, newFields="reject")))
    engine.start()
    rabbit.publish("tests", name, numbered(0, 3))
    engine.until_books(name, dead_letters=3)
    engine.stop()
    assert "is kept" in engine.cli("dead", "replay", name).stderr
    with open_service(engine.state) as service:
        letters = service.store.dead_letters(LetterQuery(name), 2)
        spool = DiskSpool(service.state.spool_of(name), 3)
    spool.append_again(
        Group([one.envelope for one in letters.values()], [one.body for one in letters.values()]),
        list(letters),
        1,
    )
    spool.close()
    engine.put(rule(name, parquet(out)))
    engine.start().until_books(name, received=3, done=3, dead_letters=0, duplicates=0)
    assert numbers_in(out) == [0, 1, 2]


def test_at_their_quota_dead_letters_stop_the_intake_and_none_is_dropped(engine, rabbit, name, out):
    engine.options = ["--dead-limit", "10kB"]
    engine.put(rule(name, parquet(out)))
    engine.start()
    rabbit.publish("tests", name, [b"x" * 20_000])
    engine.until_books(name, dead_letters=1)
    rabbit.publish("tests", name, numbered(0, 1))
    engine.until(lambda: "--dead-limit" in engine.books(name).problem)
    engine.until(lambda: not rabbit.queue(f"ruleweir.{name}").consumer_count)
    waiting = 3 - engine.books(name).received  # The intake may have stopped before the second.
    rabbit.publish("tests", name, numbered(1, 2))
    engine.until(lambda: rabbit.queue(f"ruleweir.{name}").message_count == waiting)
    engine.cli("dead", "purge", name, "--yes")
    engine.until_books(name, done=2, problem="")
