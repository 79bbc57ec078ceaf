"""A renamed rule is the same rule, and what a rule leaves behind is never hidden."""

from tests.support.engine import cli
from tests.support.rules import count_window, numbered, numbers_in, parquet, rows_per_file, rule


def notices(engine, name):
    books = engine.books(name)
    return {one.kind: one.text for one in books.notices} if books else {}


def test_a_renamed_file_keeps_queue_spool_history_letters_files_and_listeners(
    engine, rabbit, name, out
):
    new, log = f"{name} new", {"type": "LogAction"}
    made = rule(name, parquet(out / "first"), schedule=count_window(10))
    listeners = {
        "on-status": {"trigger": "status", "program": name, "statuses": ["COMPLETED"]},
        "on-partition": {"trigger": "partitions", "dataset": name},
    }
    engine.put(made, "job.json")
    for listener, schedule in listeners.items():
        engine.put({"RuleName": listener, "schedule": schedule, "actions": [log]})
    engine.start()
    rabbit.publish("tests", name, [b"not JSON", *numbered(0, 12)])
    engine.until_books(name, done=9, dead_letters=1, pending=3)
    engine.stop()

    rabbit.publish("tests", name, numbered(12, 19))
    engine.put(made | {"RuleName": new}, "job.json")
    engine.start()
    engine.until_books(new, done=19, dead_letters=1, pending=0)
    for listener in listeners:
        engine.until_books(listener, runs=2)
        assert new in engine.until(lambda one=listener: notices(engine, one).get("old-name"))

    # A new rule takes the old name, and with it the listeners, but nothing else.
    engine.put(rule(f"{name}-2", parquet(out / "second")) | {"RuleName": name}, "second.json")
    engine.until_subscribed(name, times=2)
    rabbit.publish("tests", f"{name}-2", numbered(100, 101))
    engine.until_books(name, received=1, done=1, dead_letters=0)
    engine.until_books("on-status", runs=3, notices=[])
    with engine.client() as client:
        assert [run.rule for run in client.history(new).items] == [new, new]
        assert client.count_letters(new).count == 1
        client.compact(new)
    assert (numbers_in(out / "first"), numbers_in(out / "second")) == (list(range(19)), [100])
    assert rows_per_file(out / "first") == [19]


def test_the_backlog_of_a_replaced_or_deleted_rule_is_named(engine, rabbit, name, out):
    queue, applied = f"ruleweir.{name}", f"{name}-applied"
    engine.put(rule(name, parquet(out / "old"), Status="Stopped"), "job.json")
    engine.start()
    engine.until(lambda: rabbit.queue(queue))
    with engine.client() as client:
        client.apply(rule(applied, parquet(out / "applied")))
        engine.until_subscribed(applied)
        client.pause(applied)
    engine.until(lambda: rabbit.queue(f"ruleweir.{applied}").consumer_count == 0)
    rabbit.publish("tests", name, numbered(0, 4))
    rabbit.publish("tests", applied, numbered(0, 2))

    engine.put(rule(f"{name}-unrelated", parquet(out / "new")), "job.json")
    said = f'"{queue}" holds 4 messages'
    engine.until(lambda: said in notices(engine, name).get("unread-queue", ""))
    assert "Renamed" in engine.cli("rename", applied, "Later", "--server", engine.url).stdout
    deleted = engine.cli("delete", "later").stdout
    assert f'2 of its messages still wait in "ruleweir.{applied}"' in deleted
    engine.until(lambda: f'"ruleweir.{applied}" holds 2' in engine.cli("status").stdout, every=0.5)
    doctor = cli("doctor", engine.rules, "--state", engine.state, "--broker", rabbit.url)
    assert doctor.stdout.count(said) == 1

    engine.put(rule("rescue", parquet(out / "old"), input={"type": "MQ", "MQName": queue}))
    engine.until_books("rescue", done=4)
    engine.until_books(name, notices=[])
    assert not (out / "new").exists()
