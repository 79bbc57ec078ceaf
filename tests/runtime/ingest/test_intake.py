"""The broker's side: kinds of input, and every way to lose a connection."""

import json
import threading
from datetime import UTC, datetime, timedelta

import pytest

from ruleweir.model import envelope
from tests.support.ports import free_port
from tests.support.rules import (
    count_window,
    numbered,
    numbers_in,
    parquet,
    query,
    rule,
    time_window,
)


def test_each_kind_of_input_gets_what_it_binds_to(engine, rabbit, name, out):
    inputs = {
        "direct": {"type": "Direct", "topic": ["a", "b"]},
        "topic": {"type": "Topic", "topic": "a.*", "queueType": "classic"},
        "fanout": {"type": "Fanout"},
        "all": {"type": "Headers", "headers": {"x": 1, "y": "Y"}},
        "any": {"type": "Headers", "headers": {"x": 1, "y": "Y"}, "match": "any"},
        "all-x": {"type": "Headers", "headers": {"x": 1, "x-z": "Z"}},
        "any-x": {"type": "Headers", "headers": {"y": "y", "x-z": "Z"}, "match": "any"},
    }
    for kind, keys in inputs.items():
        engine.put(
            rule(f"{name}-{kind}", parquet(out / kind), input=keys | {"exchange": f"{name}-{kind}"})
        )
    engine.start()
    sent = [("a", {"x": 1}), ("A", {}), ("a.b", {"y": "y"}), ("b", {"x": 1, "y": "Y", "x-z": "Z"})]
    for kind in inputs:
        for n, (key, headers) in enumerate(sent):
            rabbit.publish(f"{name}-{kind}", key, numbered(n, n + 1), headers=headers)
    expected = {"direct": [0, 3], "topic": [2], "fanout": [0, 1, 2, 3], "all": [3], "any": [0, 3]}
    expected |= {"all-x": [3], "any-x": [2, 3]}
    for kind, numbers in expected.items():
        engine.until_books(f"{name}-{kind}", done=len(numbers))
        assert numbers_in(out / kind) == numbers


def test_what_exists_on_the_broker_is_used_as_it_is(engine, rabbit, name, out):
    with rabbit.channel() as channel:
        channel.exchange_declare(name, "topic", durable=False)
        channel.queue_declare(name, durable=True, arguments={"x-max-length": 99})
    rabbit.publish("", name, numbered(0, 2))
    engine.put(rule("mq", parquet(out / "mq"), input={"type": "MQ", "MQName": name}))
    for twin in "ab":
        engine.put(
            rule(
                name + twin,
                parquet(out / twin),
                input={"type": "Direct", "exchange": name, "topic": "k"},
            )
        )
    engine.start()
    rabbit.publish(name, "k", numbered(0, 3))
    for rule_name, count in (("mq", 2), (name + "a", 3), (name + "b", 3)):
        engine.until_books(rule_name, done=count)


def test_large_and_empty_bodies_come_whole_over_tls(engine, rabbit, name, out):
    engine.broker = f"amqps://guest:guest@localhost:{rabbit.tls_port}/?cafile={rabbit.ca_file}"
    engine.put(rule(name, parquet(out), schedule=count_window(5)))
    engine.start()
    large = [json.dumps({"n": n, "text": "x" * 5_000_000}).encode() for n in range(4)]
    rabbit.publish("tests", name, [*large[:2], b"", *large[2:]], ids="abcde", headers={"h": 1})
    engine.until_books(name, done=4, dead_letters=1)
    assert query(out, "count(*), min(length(text))") == [(4, 5_000_000)]
    (letter,) = engine.dead_letters(name)
    assert (letter.body, letter.reason) == (b"", "the body is empty")
    properties = envelope.properties(letter.envelope)
    assert (properties["message_id"], properties["headers"]["h"]) == ("c", 1)


@pytest.mark.parametrize(
    ("broker", "words"),
    [
        ("amqps://guest:s3cret-word@localhost:{tls_port}/", "certificate"),
        ("amqp://guest:s3cret-word@localhost:{port}/", "Check the user, password"),
    ],
)
def test_a_refused_connection_says_why_and_keeps_the_password(
    engine, rabbit, name, out, broker, words
):
    engine.broker = broker.format(**vars(rabbit))
    engine.put(rule(name, parquet(out)))
    engine.start(ready=False)
    engine.until(lambda: words in engine.books(name).problem)
    assert engine.http.get("/readyz").json() == {"status": "not ready", "not_subscribed": [name]}
    assert "s3cret-word" not in engine.log + engine.cli("status").stdout


def test_it_starts_while_the_broker_is_down_and_outlives_a_restart(engine, rabbit, name, out):
    engine.broker = f"amqp://localhost:{free_port()}/,{rabbit.url}"
    engine.put(rule(name, parquet(out)))
    rabbit.stop(kill=False)
    try:
        assert engine.start(ready=False).answers("/readyz") == 503
    finally:
        rabbit.start()
    engine.until_subscribed(name)
    rabbit.publish("tests", name, numbered(0, 5), ids=range(5))
    rabbit.restart(kill=False)
    rabbit.publish("tests", name, numbered(5, 10))
    assert engine.until_books(name, done=10).problem == ""
    assert numbers_in(out) == list(range(10))


@pytest.mark.parametrize("queue_type", ["quorum", "classic"])
def test_lost_acks_bring_no_duplicate_rows(engine, rabbit, proxy, name, out, queue_type):
    engine.broker = f"amqp://127.0.0.1:{proxy.port}/"
    made = rule(name, parquet(out))
    made["input"]["queueType"] = queue_type
    engine.put(made)
    engine.start()
    proxy.lose_acks()
    rabbit.publish("tests", name, numbered(0, 100), ids=range(100))
    engine.until_books(name, done=100)
    proxy.cut()
    engine.until_books(name, duplicates=100, received=200)
    assert numbers_in(out) == list(range(100))


def test_a_silent_connection_is_replaced(engine, rabbit, proxy, name, out):
    engine.broker = f"amqp://127.0.0.1:{proxy.port}/?heartbeat=1"
    engine.put(rule(name, parquet(out)))
    engine.start()
    proxy.silence(hides_closing=True)
    rabbit.publish("tests", name, numbered(0, 3))
    engine.until_books(name, done=3)
    assert any("silent" in event["reason"] for event in engine.events("intake.trouble"))


def test_steady_traffic_keeps_a_connection_that_hears_no_heartbeat(engine, rabbit, name, out):
    engine.broker = f"{rabbit.url}?heartbeat=1"
    engine.put(rule(name, parquet(out), schedule=count_window(10**6)))
    engine.start()
    with rabbit.channel() as channel:
        for body in numbered(0, 160):  # Longer than the 6 s after which aiormq gives up.
            channel.basic_publish("tests", name, body)
            threading.Event().wait(0.05)
    engine.until_books(name, received=160)
    assert len(engine.events("intake.subscribed")) == 1


@pytest.mark.parametrize("queue_type", ["quorum", "classic"])
def test_a_deleted_queue_is_declared_again(engine, rabbit, name, out, queue_type):
    made = rule(name, parquet(out))
    made["input"]["queueType"] = queue_type
    engine.put(made)
    engine.start()
    with rabbit.channel() as channel:
        channel.queue_delete(f"ruleweir.{name}")
    engine.until_subscribed(name, 2)
    rabbit.publish("tests", name, numbered(0, 3))
    engine.until_books(name, done=3)


def test_messages_wait_in_the_queue_until_the_start_time(engine, rabbit, name, out):
    engine.start()
    start = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=3)
    engine.put(
        rule(
            name,
            parquet(out),
            schedule=time_window(700, "miliseconds", starttime=start.isoformat()),
        )
    )
    engine.until(lambda: rabbit.queue(f"ruleweir.{name}") and engine.answers("/readyz") == 200)
    rabbit.publish("tests", name, numbered(0, 3))
    engine.until_books(name, done=3)
    since_start = [run.logical_time - start.timestamp() * 1000 for run in engine.history(name)]
    assert min(since_start) > 0
    assert {millis % 700 for millis in since_start} == {0}
