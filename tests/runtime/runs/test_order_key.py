"""The spellings of `Key`, and the lanes that they give."""

import json

import pytest

from ruleweir.action import Bodies
from ruleweir.rules.files import load_document
from ruleweir.runtime.runs.views import split
from tests.support.rules import count_window, rule


@pytest.mark.parametrize(
    ("key", "shape"),
    [
        ("meter:id", lambda n: {"meter": {"id": n}}),
        ("meter.id", lambda n: {"meter": {"id": n}}),
        ("body.meter.id", lambda n: {"meter": {"id": n}}),
        ("meter.id", lambda n: {"meter.id": n, "meter": {"id": 0}}),
        ("body:id", lambda n: {"body": {"id": n}, "id": 0}),
    ],
)
def test_a_key_spreads_its_values_over_the_lanes_and_keeps_each_in_one(key, shape):
    written = rule("r", {"type": "LogAction"}, RoutingLogic="ConsistentHashing", Key=key)
    made = load_document(written, "")[0].rule
    batch = Bodies([json.dumps(shape(n % 50)).encode() for n in range(200)])
    views, _, keyless = split(batch, made.actions[0], made.order_key, 4)
    assert (len(views), keyless) == (4, 0)
    assert sum(len({message.body for message in view}) for view in views.values()) == 50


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
