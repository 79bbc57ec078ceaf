"""A queue's delivery limit loses nothing, and a redelivery with no id doubles nothing."""

import json
import sys
from pathlib import Path

import pytest

from ruleweir.model import REPORTS
from tests.support.rules import count_window, numbered, numbers_in, parquet, rule, time_window


def limited_queue(rabbit, name, limit=20):
    """20 is the default of RabbitMQ 4. With 1, a second return is already a loss."""
    with rabbit.channel() as channel:
        arguments = {"x-queue-type": "quorum", "x-delivery-limit": limit}
        channel.queue_declare(name, durable=True, arguments=arguments)
    return {"type": "MQ", "MQName": name}


@pytest.fixture
def full(engine, tmp_path):
    """While this file says so, the spool cannot be written."""
    engine.command = [sys.executable, Path(engine.environment["PYTHONPATH"], "faulty.py")]
    engine.environment["FAULTS"] = str(tmp_path)
    return tmp_path / "full"


def notices(engine, name):
    return {notice.kind: notice.count for notice in engine.books(name).notices}


def test_back_pressure_uses_up_no_deliveries(engine, rabbit, name, out):
    engine.options = ["--spool-limit", "2MiB"]
    source = limited_queue(rabbit, name, 2)
    rabbit.publish("", name, [json.dumps({"n": n, "text": "x" * 50_000}) for n in range(500)])
    engine.put(rule(name, parquet(out), input=source, schedule=time_window(1)))
    engine.start(ready=False).until_books(name, 90, done=500, duplicates=0)
    assert numbers_in(out) == list(range(500))


@pytest.mark.parametrize("limit", [20, 1])
def test_a_failed_spool_keeps_what_was_delivered(engine, rabbit, name, out, full, limit):
    engine.put(rule(name, parquet(out), input=limited_queue(rabbit, name, limit)))
    engine.start()
    full.write_text("yes")
    rabbit.publish("", name, numbered(0, 300))
    engine.until(lambda: "cannot be written" in engine.books(name).problem)
    assert engine.answers("/readyz") == 503
    if limit == 1:
        for times in range(1, 4):
            engine.cli("pause", name)
            engine.until(lambda: not engine.books(name).problem)
            engine.cli("resume", name)
            engine.until(lambda: "cannot be written" in engine.books(name).problem)
            assert len(engine.events("intake.subscribed")) == 1, times
    else:
        assert rabbit.queue(name).message_count < 300
    full.unlink()
    engine.until_books(name, done=300, duplicates=0, problem="")
    assert numbers_in(out) == list(range(300))


def test_a_connection_that_ends_while_the_spool_fails_is_not_used_again_before_a_write(
    engine, rabbit, proxy, name, out, full
):
    """The broker's consumer timeout ends it in the same way."""
    engine.broker = f"amqp://127.0.0.1:{proxy.port}/"
    engine.put(rule(name, parquet(out), input=limited_queue(rabbit, name, 1)))
    engine.start()
    full.write_text("yes")
    rabbit.publish("", name, [b'{"n": 7}'] * 50)
    engine.until(lambda: "cannot be written" in engine.books(name).problem)
    proxy.cut()
    engine.until(lambda: len(engine.events("intake.trouble")) >= 3)
    engine.until(lambda: rabbit.queue(name).message_count == 50)
    assert len(engine.events("intake.subscribed")) == 1
    full.unlink()
    engine.until_books(name, done=50, received=50)


def test_reports_on_their_way_are_taken_when_refused_ones_fill_the_limit(engine, rabbit, name):
    limited_queue(rabbit, name, 0)
    rabbit.publish("", name, [b"x" * 50_000] * 400)
    engine.options = ["--reports-queue", name, "--dead-limit", "1MiB"]
    engine.start().until(lambda: engine.events("reports.trouble"))
    engine.until(
        lambda: len(engine.dead_letters(REPORTS)) + rabbit.queue(name).message_count == 400
    )


@pytest.mark.parametrize("queue_type", ["quorum", "classic"])
def test_lost_acks_double_no_message_that_has_no_id(engine, rabbit, proxy, name, out, queue_type):
    engine.broker = f"amqp://127.0.0.1:{proxy.port}/"
    made = rule(name, parquet(out))
    made["input"]["queueType"] = queue_type
    engine.put(made)
    engine.start()
    proxy.lose_acks()
    rabbit.publish("tests", name, numbered(0, 50))
    rabbit.publish("tests", name, numbered(50, 100), headers={"z": 1, "a": {"y": 1, "b": "c"}})
    engine.until_books(name, done=100)
    proxy.cut()
    engine.until_books(name, duplicates=100, received=200)

    proxy.lose_acks()
    rabbit.publish("tests", name, numbered(100, 150), content_type="application/json", priority=1)
    engine.until_books(name, done=150)
    engine.kill()
    proxy.cut()
    engine.start().until(lambda: engine.books(name).duplicates >= 150)
    assert numbers_in(out) == list(range(150))
    assert notices(engine, name) == {}


def test_a_feed_that_repeats_itself_keeps_every_copy_and_says_so(engine, rabbit, proxy, name, out):
    engine.broker = f"amqp://127.0.0.1:{proxy.port}/"
    engine.put(rule(name, parquet(out), schedule=count_window(3)))
    engine.start()
    proxy.lose_acks()
    rabbit.publish("tests", name, [b'{"n": 1}', b'{"n": 1}', b'{"n": 2}'])
    engine.until_books(name, done=3)
    proxy.cut()
    engine.until_books(name, done=6, duplicates=0)
    engine.until(lambda: notices(engine, name) == {"repeating-feed": 3})


def test_a_new_message_like_one_that_was_acknowledged_is_kept(engine, rabbit, proxy, name, out):
    engine.broker = f"amqp://127.0.0.1:{proxy.port}/"
    engine.put(rule(name, parquet(out)))
    engine.start()
    rabbit.publish("tests", name, [b'{"n": 1}'])
    engine.until(lambda: list(engine.state.rglob("confirmed")))
    proxy.silence()
    rabbit.publish("tests", name, [b'{"n": 1}'])
    engine.until(lambda: rabbit.queue(f"ruleweir.{name}").message_count == 0)
    proxy.cut()
    engine.until_books(name, done=2, duplicates=0)
