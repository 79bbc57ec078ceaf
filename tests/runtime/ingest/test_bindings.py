"""What is deleted on the broker comes back, and few permissions are enough."""

import sys

import pika

from tests.support.rules import numbered, numbers_in, parquet, rule

# It makes any broker answer a passive declare as RabbitMQ 4.2.6 and 4.3.0 do.
STRICT_BROKER = """
from aiormq import Channel
from ruleweir.cli import main

def strict(declare):
    async def call(channel, name=None, **options):
        name = name or options.pop("queue")
        if options.get("passive") and not name.startswith("ruleweir."):
            options = {}
        return await declare(channel, name, **options)
    return call

Channel.queue_declare = strict(Channel.queue_declare)
Channel.exchange_declare = strict(Channel.exchange_declare)
main()
"""


def gaps(engine, name):
    return {n.subject: n.count for n in engine.books(name).notices if n.kind == "input-gap"}


def on(exchange, key):
    return {"type": "Direct", "exchange": exchange, "topic": key}


def recreate(rabbit, exchange):
    with rabbit.channel() as channel:
        channel.exchange_delete(exchange)
        channel.exchange_declare(exchange, "direct", durable=True)


def is_routed(rabbit, exchange, key):
    with rabbit.channel() as channel:
        channel.confirm_delivery()
        try:
            channel.basic_publish(exchange, key, b'{"n": 0}', mandatory=True)
        except pika.exceptions.UnroutableError:
            return False
    return True


def test_what_is_deleted_is_restored_and_the_gap_is_told(engine, rabbit, name, out):
    inputs = {"plain": {}, "paused": {}, "sharded": {"shards": 2}}
    for key, more in inputs.items():
        engine.put(rule(f"{name}-{key}", parquet(out / key), input=on(name, key) | more))
    engine.start().cli("pause", f"{name}-paused")
    exchange, plain = f'the exchange "{name}"', f"{name}-plain"

    recreate(rabbit, name)
    for key in inputs:
        engine.until(lambda key=key: is_routed(rabbit, name, key))
        engine.until(lambda key=key: gaps(engine, f"{name}-{key}") == {exchange: 1})
    engine.cli("resume", f"{name}-paused")
    for key in inputs:
        engine.until_books(f"{name}-{key}", done=1)

    with rabbit.channel() as channel:
        channel.queue_unbind(f"ruleweir.{plain}", name, "plain")
    engine.until(lambda: is_routed(rabbit, name, "plain"))
    engine.until_books(plain, done=2)

    with rabbit.channel() as channel:
        channel.queue_delete(f"ruleweir.{plain}")
    queue = f'the queue "ruleweir.{plain}"'
    engine.until(lambda: gaps(engine, plain) == {exchange: 1, queue: 1})

    engine.stop()
    engine.start().stop()
    assert gaps(engine, plain) == {exchange: 1, queue: 1}
    recreate(rabbit, name)
    engine.start().until(lambda: gaps(engine, plain) == {exchange: 2, queue: 1})


def test_an_edit_leaves_no_marker_behind_and_tells_of_no_gap(engine, rabbit, name, out):
    def markers():
        return rabbit.control("list_exchanges", "name").count("ruleweir.marker.")

    engine.put(rule(name, parquet(out), input=on(name, "k")))
    engine.start()
    before = markers()
    engine.put(rule(name, parquet(out), input=on(f"{name}-new", "k")))
    engine.until_subscribed(name, 2)
    assert markers() == before > 0
    assert not is_routed(rabbit, name, "k")
    assert gaps(engine, name) == {}


def test_a_user_who_may_only_read_what_the_operator_made(engine, rabbit, name, out):
    rabbit.control("add_user", name, "secret-word")
    rabbit.control("set_permissions", name, r"^ruleweir\.", r"^ruleweir\.", ".*")
    with rabbit.channel() as channel:
        channel.queue_declare(name, durable=True)
        channel.exchange_declare(name, "direct", durable=True)
    engine.command = [sys.executable, "-c", STRICT_BROKER]
    engine.broker = f"amqp://{name}:secret-word@127.0.0.1:{rabbit.port}/"
    engine.put(rule(name, parquet(out / "mq"), input={"type": "MQ", "MQName": name}))
    engine.put(rule(f"{name}-bound", parquet(out / "bound"), input=on(name, "k")))
    doctor = engine.cli("doctor", engine.rules, "--broker", engine.broker)
    assert doctor.returncode == 0, doctor.stdout + doctor.stderr
    engine.start()
    rabbit.publish("", name, numbered(0, 3))
    engine.until_books(name, done=3)
    assert numbers_in(out / "mq") == [0, 1, 2]
    recreate(rabbit, name)
    engine.until(lambda: is_routed(rabbit, name, "k"))
    engine.until_books(f"{name}-bound", done=1, problem="")
    assert len(engine.events("intake.subscribed")) == 2
