"""`kill -9` at random moments, with the broker and the NameNode restarting too."""

import random
import time

import pytest

from tests.support.rules import count_window, numbered, numbers_in, parquet, rows_per_file, rule


@pytest.mark.timeout(900)
@pytest.mark.parametrize("queue_type", ["quorum", "classic"])
def test_every_id_reaches_hdfs_exactly_once(engine, rabbit, hdfs, name, queue_type, request):
    total, kills = (200_000, 20) if request.config.getoption("--full") else (30_000, 5)
    draw, share, path = random.Random(queue_type), total // kills, f"/data/{name}"
    made = rule(name, parquet(hdfs.url(path), hadoop_user_name="ingest"), noOfInstance=3)
    made["input"]["queueType"] = queue_type
    engine.put(made | {"schedule": count_window(1000)})
    engine.start().kill()
    broker_turn, namenode_turn = draw.sample(range(kills), 2)

    for turn in range(kills):
        ids = range(turn * share, (turn + 1) * share)
        rabbit.publish("tests", name, numbered(ids.start, ids.stop), ids=ids)
        subscriptions = len(engine.events("intake.subscribed"))
        engine.launch()
        engine.until_subscribed(name, subscriptions + 1)
        # Intake is over in a tenth of a second and a commit takes one, so aim at both.
        time.sleep(draw.uniform(0, draw.choice([0.1, 1.5])))
        if turn == broker_turn:
            rabbit.restart(kill=True)
        if turn == namenode_turn:
            hdfs.control("stop-namenode")
            hdfs.control("start-namenode")
        assert engine.process.poll() is None
        engine.kill()

    engine.start()
    engine.until_settled(name, total, 120)
    engine.until(lambda: rabbit.queue(f"ruleweir.{name}").message_count == 0)
    engine.stop()
    books = engine.until_settled(name, total)
    print(books)
    assert (books.done, books.pending, books.dead_letters) == (total, 0, 0)
    assert all(entry.name.endswith(".parquet") for entry in hdfs.listing(path))
    copy = hdfs.fetch(path)
    assert rows_per_file(copy) == [1000] * (total // 1000)
    assert numbers_in(copy) == list(range(total))
