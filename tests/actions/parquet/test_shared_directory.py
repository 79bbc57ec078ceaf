"""Of the rules that write to one directory, the last to finish a partition marks it."""

import json
from datetime import UTC, datetime

import pytest

from ruleweir.model import to_millis
from tests.support.actions import Bodies, MemoryState, context

NOON = to_millis(datetime(2024, 3, 2, 12, tzinfo=UTC))


@pytest.fixture
def write(build, out):
    state, action = MemoryState(), build(out, partitionBy={"time": "at", "unit": "hour"})

    def write(rule, hour, minutes_later=0):
        row = json.dumps({"at": f"2024-03-01T{hour}:30:00Z"}).encode()
        run = context(state, rule=rule, clock=lambda: NOON + minutes_later * 60_000)
        for key, value in action.run(run, Bodies([row, row])).saves.items():
            state.save(key, state.load(key)[0], value)
        return [path.parent.name for path in out.rglob("_SUCCESS")]

    return write


def test_the_marker_waits_for_a_rule_that_is_still_writing(write):
    assert write("a", 10) == write("b", 10) == write("a", 11) == []
    assert write("b", 11) == ["hr=10"]


def test_a_rule_that_has_stopped_writing_does_not_hold_the_marker_back(write):
    assert write("a", 10) == write("b", 10) == []
    assert write("a", 11, minutes_later=10) == ["hr=10"]
