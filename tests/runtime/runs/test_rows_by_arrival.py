"""Where rows that a run makes are filed, when partitions go by arrival."""

import json

import pyarrow.parquet as pq

from tests.support.rules import parquet, rule

HOURLY = {"trigger": "periodic", "window": "time", "interval": 1, "unit": "hours"}


async def test_a_windows_summary_is_filed_with_its_messages_and_names_its_period(sim, out):
    by_hour = [{"unit": "hour"}]
    await sim.at(600)
    made = rule(
        "r",
        parquet(out / "raw", partitionBy=by_hour, dataset="raw"),
        {"type": "SummaryAction"},
        parquet(out / "sums", partitionBy=by_hour, dataset="sums"),
        schedule=HOURLY,
    )
    (sim.rules / "r.json").write_text(json.dumps(made))
    await sim.deliver([b'{"n": 1}', b'{"n": 2}'])
    await sim.at(3600)
    await sim.expect("3600 COMPLETED")
    (raw,), (sums,) = ([*(out / name).rglob("*.parquet")] for name in ("raw", "sums"))
    assert sums.parent.relative_to(out / "sums") == raw.parent.relative_to(out / "raw")
    assert sums.parent.name.endswith("=12")
    (row,) = pq.ParquetFile(sums).read().to_pylist()
    start, end = "2027-03-01T12:00:00.000Z", "2027-03-01T13:00:00.000Z"
    assert row == {"count": 2, "period_start": start, "period_end": end, "_rescued": None}
