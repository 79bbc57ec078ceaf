"""RabbitMQ streams as a rule's input."""

import re
import time
from datetime import UTC, datetime, timedelta

from tests.support.rules import numbered, numbers_in, parquet, rule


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
