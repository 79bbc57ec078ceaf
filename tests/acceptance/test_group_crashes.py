"""A backlog of small batches, which commit in groups, under `kill -9` at each step of a group."""

import json
import sys
from itertools import product

from tests.support.cluster import order
from tests.support.rules import count_window, parquet, query, rule

STEPS = ("group-drafted", "group-renamed", "group-completed")
CRASHES = [f"{moment} {step} *" for step, moment in product(STEPS, ("before", "after"))]
SENT = 2400


def test_each_row_is_there_once_and_no_draft_is_left(engine, rabbit, name, out):
    engine.put(rule(name, parquet(out, partitionBy="shop"), schedule=count_window(4)))
    engine.start().stop()
    bodies = [json.dumps({"n": n, "shop": n // 50}).encode() for n in range(SENT)]
    rabbit.publish("tests", name, bodies, ids=range(SENT))
    whole, engine.command = engine.command, [sys.executable, "-m", "faulty"]
    for crash in CRASHES:
        order(engine, "crash", crash)
        engine.launch()
        assert engine.process.wait(60) == -9, crash
        engine.kill()
    engine.command = whole
    engine.start().until_books(name, 120, done=SENT, pending=0)
    found = query(out, "count(*), count(DISTINCT n), bool_and(shop = n // 50)")
    assert found == [(SENT, SENT, True)]
    assert not list(out.glob(".*"))
