"""Rule files that come, change and go while the engine runs."""

import json

from msgspec.structs import replace

from ruleweir.service import open_service
from tests.support.rules import count_window, numbered, numbers_in, parquet, rows_per_file, rule


def test_an_edit_applies_to_the_open_window_and_disturbs_no_connection(engine, rabbit, name, out):
    engine.put(rule(f"{name}-other", parquet(out / "other")))
    engine.start()
    engine.put(rule(name, parquet(out / "old"), schedule=count_window(100)))
    engine.until_subscribed(name)
    rabbit.publish("tests", name, numbered(0, 25))
    engine.until_books(name, pending=25)
    engine.put(rule(name, parquet(out / "new"), schedule=count_window(10)))
    engine.until_books(name, done=20, pending=5)
    assert rows_per_file(out / "new") == [10, 10]
    assert len(engine.events("intake.subscribed")) == 2


def test_a_broken_file_leaves_the_last_good_version_running_even_after_a_restart(
    engine, rabbit, name, out
):
    path = engine.put(rule(name, parquet(out)))
    engine.start()
    good = path.read_text()
    path.write_text(good[:40])
    engine.until(lambda: "not valid JSON" in engine.books(name).problem)
    assert path.name in engine.events("rule.refused")[-1]["reason"]
    engine.stop()
    engine.start()
    rabbit.publish("tests", name, numbered(0, 2))
    engine.until_books(name, done=2)
    path.write_text(good)
    engine.until_books(name, problem="")
    assert len(engine.events("rule.loaded")) == 1


def test_two_files_with_one_name_are_both_named_and_the_running_one_stays(
    engine, rabbit, name, out
):
    first = engine.put(rule(name, parquet(out / "first")), "z.json")
    engine.start()
    engine.put(rule(name.upper(), parquet(out / "second")), "a.json")
    (refusal,) = engine.until(lambda: engine.events("rule.refused"))
    assert "a.json" in refusal["reason"]
    assert "z.json" in refusal["reason"]
    rabbit.publish("tests", name, numbered(0, 1))
    engine.until_books(name, done=1)
    first.unlink()
    engine.until_books(name, name=name.upper())
    assert [path.name for path in out.iterdir()] == ["first"]


def test_a_stopped_rule_collects_and_a_created_one_declares_nothing(engine, rabbit, name, out):
    made, queue = rule(name, parquet(out)), f"ruleweir.{name}"
    engine.put(rule(f"{name}-draft", parquet(out), Status="Created"))
    engine.put(made)
    engine.start()
    engine.put(made | {"Status": "Stopped"})
    engine.until(lambda: rabbit.queue(queue).consumer_count == 0)
    rabbit.publish("tests", name, numbered(0, 4))
    engine.until(lambda: rabbit.queue(queue).message_count == 4)
    assert (engine.books(name).status, engine.answers("/readyz")) == ("Stopped", 200)
    engine.put(made)
    engine.until_books(name, done=4)
    assert rabbit.queue(f"{queue}-draft") is None


def test_changing_the_topic_removes_the_old_binding(engine, rabbit, name, out):
    made = rule(name, parquet(out))
    engine.put(made)
    engine.start().stop()
    made["input"]["topic"] = f"{name}-new"
    engine.put(made)
    engine.start()
    rabbit.publish("tests", name, numbered(0, 1))
    rabbit.publish("tests", f"{name}-new", numbered(1, 2))
    engine.until_books(name, done=1)
    assert numbers_in(out) == [1]


def test_a_removed_rule_finishes_its_spool_collects_for_a_day_and_may_return(
    engine, rabbit, name, out
):
    made = rule(name, parquet(out), schedule=count_window(100))
    path = engine.put(made)
    engine.start()
    rabbit.publish("tests", name, numbered(0, 7))
    engine.until_books(name, pending=7)
    path.unlink()
    engine.until_books(name, status="Removed", done=7)
    rabbit.publish("tests", name, numbered(7, 9))

    with open_service(engine.state) as service:
        service.store.revise_rules(
            [name], lambda _, old: replace(old, changed_at=old.changed_at - 86_400_000)
        )
    engine.until(lambda: engine.events("intake.unbound"))
    rabbit.publish("tests", name, numbered(90, 99))

    engine.put(made | {"schedule": count_window(1)})
    engine.until_books(name, status="Running", done=9)
    assert numbers_in(out) == list(range(9))


def test_a_configmap_swap_is_an_edit(engine, rabbit, name, out):
    def publish_version(version):
        (engine.rules / f"..{version}").mkdir()
        (engine.rules / f"..{version}" / "r.json").write_text(
            json.dumps(rule(name, parquet(out / version)))
        )
        (engine.rules / "..data_tmp").symlink_to(f"..{version}")
        (engine.rules / "..data_tmp").replace(engine.rules / "..data")

    publish_version("v1")
    (engine.rules / "r.json").symlink_to("..data/r.json")
    engine.start()
    publish_version("v2")
    engine.until(lambda: len(engine.events("rule.loaded")) == 2)
    assert engine.cli("flush", name).returncode == 0
    rabbit.publish("tests", name, numbered(0, 1))
    engine.until_books(name, done=1)
    assert numbers_in(out / "v2") == [0]
    assert not engine.events("rule.refused") + engine.events("rule.removed")
