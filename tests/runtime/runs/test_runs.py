"""Windows, retries, parking and pressure, through a real broker."""

import json

import pytest

from tests.support.ports import free_port
from tests.support.probe import Probe
from tests.support.rules import (
    count_window,
    numbered,
    numbers_in,
    parquet,
    rows_per_file,
    rule,
    time_window,
)


def test_windows_close_early_by_wait_bytes_count_and_flush(engine, rabbit, name, out):
    schedules = {
        "wait": (count_window(99, maxWait="3s"), [10]),
        "bytes": (count_window(99, maxBytes=100), [4, 4, 2]),
        "count": (time_window(800_000, "hours", countsize=3), [3, 3, 3, 1]),
    }
    for kind, (schedule, _) in schedules.items():
        engine.put(rule(name + kind, parquet(out / kind), schedule=schedule))
    engine.start()
    for kind in schedules:
        rabbit.publish("tests", name + kind, numbered(0, 10))
    for kind, (_, sizes) in schedules.items():
        engine.until_books(name + kind, received=10)
        if kind != "wait":
            assert engine.cli("flush", (name + kind).upper()).stdout == "The window is closed.\n"
        engine.until_books(name + kind, done=10)
        assert rows_per_file(out / kind) == sizes


def test_an_open_time_window_survives_a_crash_and_a_flush_waits_for_the_engine(
    engine, rabbit, name, out
):
    engine.put(rule(name, parquet(out), schedule=time_window(800_000, "hours")))
    engine.start()
    rabbit.publish("tests", name, numbered(0, 6), ids=range(6))
    engine.until_books(name, pending=6)
    engine.kill()
    assert "is kept" in engine.cli("flush", name).stderr
    engine.start().until_books(name, done=6)
    assert rows_per_file(out) == [6]


def test_the_simple_form_gets_bytes_or_a_list_and_immediate_messages_share_runs(
    engine, rabbit, name, probe
):
    engine.put(rule(name, probe.action("one", "PlainAction")))
    engine.put(rule(f"{name}-list", probe.action("list", "PlainAction"), schedule=count_window(2)))
    engine.start()
    rabbit.publish("tests", f"{name}-list", [b"a", b"b"])
    rabbit.publish("tests", name, [b"x"] * 3000 + [b"bad"])
    engine.until_books(name, done=3000, dead_letters=1)
    engine.until_books(f"{name}-list", done=2)
    assert {call["data"] for call in probe.calls} == {"b'x'", "[b'a', b'b']"}
    assert len(engine.history(name)) < 100
    assert engine.history(f"{name}-list")[0].stages[0].text == "handled"


def test_an_outage_holds_the_order_and_repeats_no_finished_action(engine, rabbit, name, out, probe):
    probe.mode("outage")
    engine.put(rule(name, parquet(out), probe.action("sink", retries=0), schedule=count_window(3)))
    engine.start()
    rabbit.publish("tests", name, [b"bad", *numbered(0, 8)])
    engine.until(lambda: len(probe.calls) >= 3)
    assert engine.books(name).problem == "ProbeAction: sink is down"
    engine.kill()
    probe.mode("")
    engine.start().until_books(name, done=8, dead_letters=1, problem="")
    assert rows_per_file(out) == [2, 3, 3]
    *first, second, third = probe.calls
    assert len({call["key"] for call in first}) == 1
    seen = [json.loads(body)["n"] for call in (first[0], second, third) for body in call["bodies"]]
    assert seen == list(range(8))
    assert second["results"][0][1]["rows"] == 3


@pytest.mark.parametrize(
    ("mode", "reason"),
    [
        ("fault", "sink refuses"),
        ("bug", "KeyError: 'oops'"),
        ("exit", "sys.exit(3)"),
        ("panic", "BaseException: panicked"),
        ("hang", "longer than its timeout of 2s"),
        ("odd data", "is not JSON"),
        ("odd rejection", "not in its batch"),
    ],
)
def test_a_fault_uses_its_retries_fails_over_and_parks(
    engine, rabbit, name, probe, tmp_path, mode, reason
):
    alarm = Probe(tmp_path / "alarm")
    probe.mode(mode)
    action = probe.action("sink", retries=1, timeout="2s" if mode == "hang" else "1h")
    engine.put(rule(name, action, schedule=count_window(2), failover=[alarm.action()]))
    engine.start()
    rabbit.publish("tests", name, numbered(0, 2))
    assert reason in engine.until_books(name, parked=2, pending=2).problem
    assert len(probe.calls) == 2
    assert [reason in call["failure"] for call in alarm.calls] == [True]
    probe.mode("")
    rabbit.publish("tests", name, numbered(2, 4))
    engine.until_books(name, done=2, parked=2)
    assert engine.cli("retry", name).returncode == 0
    engine.until_books(name, done=4, pending=0, problem="")


def test_an_edit_clears_the_trouble_of_a_run_that_is_over(engine, name, probe):
    probe.mode("fault")
    made = {"RuleName": name, "schedule": {"trigger": "cron", "cron": "@yearly"}}
    engine.put(made | {"actions": [probe.action(retries=0)]})
    engine.start().cli("trigger", name, "--wait")
    assert "refuses" in engine.books(name).problem
    engine.put(made | {"actions": [{"type": "LogAction"}]})
    engine.until_books(name, problem="")


@pytest.mark.parametrize("while_down", [False, True])
def test_an_edit_frees_waiting_and_parked_batches(engine, rabbit, name, out, tmp_path, while_down):
    (tmp_path / "file").touch()
    wrong = {"waiting": f"webhdfs://localhost:{free_port()}/x", "parked": tmp_path / "file" / "x"}
    for kind, url in wrong.items():
        engine.put(rule(name + kind, parquet(url) | {"retries": 0}, schedule=count_window(2)))
    engine.start()
    for kind in wrong:
        rabbit.publish("tests", name + kind, numbered(0, 4))
    engine.until_books(f"{name}parked", parked=4)
    engine.until(lambda: engine.books(f"{name}waiting").problem)
    if while_down:
        engine.stop()
    for kind in wrong:
        engine.put(rule(name + kind, parquet(out / kind), schedule=count_window(2)))
    if while_down:
        engine.start()
    for kind in wrong:
        engine.until_books(name + kind, done=4, problem="")
        assert numbers_in(out / kind) == [0, 1, 2, 3]


def test_instances_bound_the_batches_in_action_and_sigterm_keeps_them(engine, rabbit, name, probe):
    probe.mode("hang")
    engine.put(rule(name, probe.action(), schedule=count_window(1), noOfInstance=3))
    engine.start()
    rabbit.publish("tests", name, numbered(0, 9))
    engine.until_books(name, received=9, runs=3)
    engine.until(lambda: len(probe.calls) >= 3)
    engine.stop()
    assert len(probe.calls) == 3
    probe.mode("")
    engine.start().until_books(name, done=9, received=9)


def test_a_full_spool_leaves_messages_in_the_queue_and_slows_no_other_rule(
    engine, rabbit, name, out, probe
):
    engine.options = ["--spool-limit", "2MiB"]
    probe.mode("outage")
    engine.put(rule(name, probe.action(), parquet(out / "held"), schedule=count_window(10**6)))
    engine.put(rule(f"{name}-free", parquet(out / "free")))
    engine.start()
    total = 60_000
    rabbit.publish("tests", name, numbered(0, total), ids=range(total))
    engine.until(lambda: "spool is full" in engine.books(name).problem)
    assert rabbit.queue(f"ruleweir.{name}").message_count > 0
    assert engine.answers("/readyz") == 503
    rabbit.publish("tests", f"{name}-free", numbered(0, 5))
    engine.until_books(f"{name}-free", done=5)

    probe.mode("")
    engine.until(lambda: (books := engine.books(name)).received - books.duplicates == total, 90)
    engine.cli("flush", name)
    engine.until_books(name, done=total)
    assert numbers_in(out / "held") == list(range(total))
    assert engine.history(name)[0].cause == "spool"
    engine.until(lambda: sum(path.stat().st_size for path in engine.state.rglob("*.spool")) < 1000)


def test_a_damaged_record_becomes_dead_letters_and_its_bytes_are_kept(engine, rabbit, name, out):
    engine.put(rule(name, parquet(out), schedule=count_window(4)))
    engine.start()
    for n in range(3):
        rabbit.publish("tests", name, numbered(n, n + 1))
        engine.until_books(name, received=n + 1)
    engine.stop()
    (path,) = engine.state.rglob("*.spool")
    path.write_bytes(path.read_bytes().replace(b"message 1", b"massage 1"))
    engine.start()
    rabbit.publish("tests", name, numbered(3, 4))
    engine.until_books(name, done=3, dead_letters=1)
    assert numbers_in(out) == [0, 2, 3]
    assert "damaged" in engine.dead_letters(name)[0].reason
    assert engine.events("spool.damaged")
    assert {b"massage 1" in kept.read_bytes() for kept in path.parent.glob("damaged/*")} == {True}


def test_a_secret_reaches_neither_the_log_nor_the_state_nor_the_metrics(
    engine, rabbit, name, out, probe
):
    secret = engine.environment["SECRET"] = "open-sesame"
    probe.mode("fault")
    made = rule(name, parquet(f"{out}/${{env:SECRET}}"), probe.action("${env:SECRET}", retries=0))
    made["input"]["topic"] = [name, "${env:SECRET}"]
    engine.put(made)
    engine.start()
    rabbit.publish("tests", name, numbered(0, 1))
    assert engine.until_books(name, parked=1).problem == "ProbeAction: ${env:SECRET} refuses"
    assert probe.calls[0]["results"][0][1]["files"][0].startswith(f"{out}/{secret}/")
    metrics = engine.http.get("/metrics").text
    assert f'ruleweir_received_total{{rule="{name}"}} 1.0' in metrics
    assert secret not in engine.log + metrics
    for path in engine.state.rglob("*"):
        assert path.is_dir() or secret.encode() not in path.read_bytes()
        assert path.stat().st_mode & 0o077 == 0
