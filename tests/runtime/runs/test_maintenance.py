"""The background work of a rule's actions."""

from importlib.metadata import EntryPoint

import pytest

from ruleweir.rules import catalog
from ruleweir_actions.parquet.action import ParquetAction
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


class PlainDataset(ParquetAction):
    """A user's dataset that tracks its partitions and has no other background work."""

    maintain = None


@pytest.mark.parametrize("sim", ["steady"], indirect=True)
async def test_any_dataset_completes_its_partitions_with_no_input(sim, out, monkeypatch):
    entry = EntryPoint("PlainDataset", f"{__name__}:PlainDataset", "ruleweir.actions")
    monkeypatch.setitem(catalog._entries(), "plaindataset", entry)
    writes = parquet(out, partitionBy={"time": "at", "unit": "day"}, lateness="0s")
    schedule = {"trigger": "cron", "cron": "0 0 1 1 *", "payload": [{"at": "2024-03-01T10:00:00Z"}]}
    await sim.apply(schedule, writes | {"type": "PlainDataset"})
    sim.service.trigger("r")
    await sim.expect("0 COMPLETED")
    await sim.until((out / "dt=2024-03-01" / "_SUCCESS").exists)
