"""Absence, order by key, streams and rate limits, through a real broker."""

import json
import re
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.rules import count_window, numbered, numbers_in, parquet, rule
from tests.support.waiting import is_gone


def silent_keys(probe):
    return [call["events"][0]["properties"]["key"] for call in probe.calls]


def test_absence_fires_once_for_each_silence_of_each_key_and_never_for_a_backlog(
    engine, rabbit, name, probe
):
    engine.put(
        rule(
            name, probe.action(), schedule={"trigger": "absence", "for": "5s", "key": "body.device"}
        )
    )
    engine.start()

    def beat(*devices):
        rabbit.publish(
            "tests", name, [json.dumps({"device": device}).encode() for device in devices]
        )

    beat("a", "b", None)
    engine.until(lambda: beat("a") or probe.calls)
    engine.until(lambda: not any(run.open for run in engine.history(name)))
    engine.stop()
    stopped = datetime.now(UTC)
    engine.until(lambda: datetime.now(UTC) > stopped + timedelta(seconds=5))
    beat("a")
    engine.start()
    beat("b")
    engine.until(lambda: len(probe.calls) == 3)
    assert silent_keys(probe) == ["b", "a", "b"]
    assert datetime.fromisoformat(probe.calls[1]["events"][0]["properties"]["lastHeard"]) > stopped
    books = engine.books(name)
    assert (books.dead_letters, books.pending, books.done) == (1, 0, books.received - 1)


def test_absence_with_no_key_counts_from_the_start_and_survives_a_restart(
    engine, rabbit, name, probe
):
    engine.put(rule(name, probe.action(), schedule={"trigger": "absence", "for": "300ms"}))
    engine.start().until(lambda: [run.status for run in engine.history(name)] == ["COMPLETED"])
    engine.stop()
    engine.start()
    rabbit.publish("tests", name, [b"anything"])
    engine.until(lambda: len(probe.calls) == 2)
    assert silent_keys(probe) == [None, None]


def test_each_key_keeps_its_order_across_instances_and_nothing_passes_a_parked_batch(
    engine, rabbit, name, probe
):
    routing = {"RoutingLogic": "ConsistentHashing", "Key": "meter:id", "noOfInstance": 3}
    engine.put(rule(name, probe.action(retries=0), schedule=count_window(30), **routing))
    probe.mode("hang")
    engine.start()
    rabbit.publish(
        "tests", name, [json.dumps({"n": n, "meter": {"id": n % 10}}).encode() for n in range(120)]
    )
    engine.until(lambda: len(probe.calls) == 3)
    probe.mode("fault")
    engine.until_books(name, parked=30, pending=120)
    probe.mode("")
    engine.cli("retry", name)
    engine.until_books(name, done=120)
    assert len({call["run"] for call in probe.calls[:6]}) == 1
    seen = [json.loads(body)["n"] for call in probe.calls[3:] for body in call["bodies"]]
    for key in range(10):
        assert [n for n in seen if n % 10 == key] == list(range(key, 120, 10))


def declare_stream(rabbit, name, **arguments):
    with rabbit.channel() as channel:
        channel.queue_declare(name, durable=True, arguments={"x-queue-type": "stream", **arguments})


def fill_stream(rabbit, name, bodies):
    with rabbit.channel() as channel:
        channel.confirm_delivery()
        for body in bodies:
            channel.basic_publish("", name, body)


def test_a_stream_is_read_once_through_crashes_from_first_last_or_a_time(engine, rabbit, name, out):
    declare_stream(rabbit, name)
    fill_stream(rabbit, name, numbered(0, 300))
    between = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=1)
    engine.until(lambda: datetime.now(UTC) > between)
    fill_stream(rabbit, name, numbered(300, 310))
    starts = {"first": "FIRST", "last": "last", "time": between.isoformat(), "old": "1960-01-01"}
    for kind, start in starts.items():
        engine.put(
            rule(
                kind,
                parquet(out / kind),
                input={"type": "Stream", "MQName": name, "start": start},
                when="body.n != `305`",
            )
        )
    engine.start().until_books("last", received=1)
    for turn in range(3):
        fill_stream(rabbit, name, numbered(310 + 30 * turn, 340 + 30 * turn))
        engine.kill()
        engine.start()
    for kind, first in (("first", 0), ("last", 309), ("time", 300), ("old", 0)):
        engine.until_books(kind, received=400 - first, pending=0)
        assert numbers_in(out / kind) == [n for n in range(first, 400) if n != 305]


def test_a_stream_is_not_read_as_a_queue_which_would_skip_its_past(engine, rabbit, name, out):
    declare_stream(rabbit, name)
    fill_stream(rabbit, name, numbered(0, 3))
    engine.put(rule(name, parquet(out), input={"type": "MQ", "MQName": name}))
    engine.start(ready=False)
    engine.until(lambda: (books := engine.books(name)) and "it is a stream" in books.problem)
    time.sleep(1)  # Long enough for a second try, which must not look like a recovery.
    assert not engine.events("intake.recovered")
    engine.put(rule(name, parquet(out), input={"type": "Stream", "MQName": name}))
    engine.until_books(name, done=3, problem="")


def test_offsets_lost_to_retention_and_a_stream_made_anew_are_reported(engine, rabbit, name, out):
    declare_stream(
        rabbit, name, **{"x-max-length-bytes": 20_000, "x-stream-max-segment-size-bytes": 5000}
    )
    fill_stream(rabbit, name, numbered(0, 5))
    engine.put(rule(name, parquet(out), input={"type": "Stream", "MQName": name}))
    engine.start().until_books(name, done=5)
    engine.stop()
    fill_stream(rabbit, name, numbered(5, 1500))
    engine.start().until(lambda: engine.books(name).done > 5 and numbers_in(out)[-1] == 1499)
    (gap,) = [run for run in engine.history(name) if run.status == "SKIPPED"]
    last_lost = int(re.search(r"the offsets 5 to (\d+) were lost", gap.reason)[1])
    assert last_lost >= numbers_in(out)[5] - 1 > 5

    with rabbit.channel() as channel:
        channel.queue_delete(name)
    engine.until_subscribed(name, 3)
    fill_stream(rabbit, name, numbered(2000, 2003))
    engine.until(lambda: numbers_in(out)[-4:] == [1499, 2000, 2001, 2002])
    assert "made anew" in engine.events("stream.gap")[-1]["reason"]


def test_mail_that_is_held_back_is_summed_up_even_after_a_restart(engine, rabbit, name, smtp):
    parameter = {"url": f"smtp://localhost:{smtp.port}", "from": "a@localhost", "to": "b@localhost"}
    engine.put(
        rule(
            name,
            {
                "type": "EmailAction",
                "parameter": parameter | {"subject": "{body}", "limit": 2, "per": "8s"},
            },
        )
    )
    engine.start()
    rabbit.publish("tests", name, [b'"a"', b'"b"', b'"c"', b'"c"', b'"d"'])
    engine.until_books(name, done=5)
    engine.kill()
    engine.start().until(lambda: len(smtp.mails) == 3)
    assert [mail["Subject"] for mail in smtp.mails] == [
        "a",
        "b",
        f"{name}: 3 more held back by the rate limit",
    ]
    assert smtp.mails[2].get_content().split() == ["2", "x", "c", "1", "x", "d"]


@pytest.mark.parametrize("end", ["timeout", "kill"])
def test_a_function_that_hangs_harms_no_other_rule_and_does_not_outlive_its_run(
    engine, rabbit, name, out, tmp_path, end
):
    (engine.rules / "spin.py").write_text(
        "import os\ndef spin(data):\n    print(os.getpid(), file=open('pid', 'w'), flush=True)\n"
        "    while True: pass\n"
    )
    (tmp_path / "pid").touch()
    action = {"type": "PythonAction", "parameter": {"function": "spin:spin"}, "retries": 0}
    engine.put(rule(name, action | ({"timeout": "10s"} if end == "timeout" else {})))
    engine.put(rule(f"{name}-other", parquet(out)))
    engine.start()
    rabbit.publish("tests", name, [b"x"])
    pid = engine.until((tmp_path / "pid").read_text).strip()
    rabbit.publish("tests", f"{name}-other", numbered(0, 5))
    engine.until_books(f"{name}-other", done=5)
    if end == "kill":
        engine.kill()
    else:
        engine.until_books(name, parked=1)
    engine.until(lambda: is_gone(pid))
