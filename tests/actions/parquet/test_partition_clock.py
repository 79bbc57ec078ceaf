"""Partitions complete by the time that all nodes agree on."""

from datetime import UTC, datetime

from ruleweir.model import to_millis
from tests.support.actions import Bodies, MemoryState, context


def test_a_node_whose_clock_is_ahead_completes_nothing_early(build, out):
    state, action = MemoryState(), build(out, partitionBy={"time": "at", "unit": "hour"})

    def at(hour, minute):
        return context(
            state, clock=lambda: to_millis(datetime(2024, 3, 1, hour, minute, tzinfo=UTC))
        )

    sent = Bodies([b'{"at": "2024-03-01T10:30:00Z"}', b'{"at": "2024-03-01T15:00:00Z"}'])
    result = action.run(at(10, 31), sent)
    for key, value in result.saves.items():
        state.save(key, 0, value)
    assert (result.partitions, action.partition_tracker.when_idle(at(11, 9)).partitions) == ([], [])
    assert [one.name for one in action.partition_tracker.when_idle(at(11, 10)).partitions] == [
        "dt=2024-03-01/hr=10"
    ]
