"""The spellings of `Key`, and the lanes that they give."""

import json

import pytest

from ruleweir.action import Bodies
from ruleweir.rules.files import load_document
from ruleweir.runtime.runs.views import split
from tests.support.rules import rule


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
