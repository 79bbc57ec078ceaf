"""The background work of a rule's actions."""

from tests.support.datasets import types_of
from tests.support.rules import parquet


async def test_a_rule_with_no_input_also_widens_its_earlier_files(sim, out):
    every = {"trigger": "every", "every": 60}
    await sim.apply(every | {"payload": [{"n": 1}]}, parquet(out))
    history = []
    for seconds in (60, 120, 180):
        if seconds == 180:
            await sim.apply(every | {"payload": [{"n": 0.5}]}, parquet(out))
        await sim.at(seconds)
        history.append(f"{seconds} COMPLETED")
        await sim.expect(*history)
    await sim.until(lambda: types_of(out, "n") == ["double"] * 3)
