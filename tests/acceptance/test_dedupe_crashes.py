"""`dedupe` and `throttle` on two nodes and two shards, under `kill -9`."""

import json
import random

from tests.support.rules import count_window, parquet, query, rule

EVENTS, DEVICES = 6000, 40


def test_each_event_is_written_once_and_each_device_alerts_once(cluster, rabbit, name, out):
    alerts = parquet(out.with_name("alerts")) | {"throttle": {"key": "body.device", "per": "1h"}}
    made = rule(name, parquet(out), alerts, schedule=count_window(150, maxWait="300ms"))
    made["input"]["shards"] = 2
    nodes = [cluster.add(), cluster.add()]
    nodes[0].put(made | {"dedupe": {"key": "body.id", "for": "1h"}})
    for node in nodes:
        node.start()

    chance = random.Random(5)
    events = [{"id": n % EVENTS, "device": n % DEVICES} for n in range(2 * EVENTS)]
    chance.shuffle(events)
    bodies = []
    while events:
        some = [events.pop() for _ in range(min(chance.choice([1, 1, 1, 4]), len(events)))]
        bodies.append(json.dumps(some[0] if len(some) == 1 else some).encode())
    third = len(bodies) // 3 + 1
    for turn, start in enumerate(range(0, len(bodies), third)):
        part = bodies[start : start + third]
        rabbit.publish("tests", name, part, ids=[f"m{start + n}" for n in range(len(part))])
        if turn < len(nodes):
            nodes[turn].kill()
            nodes[turn].start()

    def is_drained():
        queues = (rabbit.queue(f"ruleweir.{name}{shard}") for shard in ("", ".1"))
        books = nodes[0].books(name)
        return (
            not any(q.message_count for q in queues)
            and books.received >= len(bodies)
            and not books.pending
        )

    nodes[0].until(lambda: is_drained() and query(out, "count(DISTINCT id)") == [(EVENTS,)], 60)
    assert query(out, "count(*)") == [(EVENTS,)]
    assert query(out.with_name("alerts"), "count(*), count(DISTINCT device)") == [
        (DEVICES, DEVICES)
    ]
    nodes[0].until_books(name, throttled=EVENTS - DEVICES)
