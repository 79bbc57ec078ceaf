"""The peak memory of a rule that groups one large partition. The rule runs in its own process."""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

ROWS = 250_000
DAY = "2024-03-01"
QUERY = "SELECT device, count(*) AS n, avg(v) AS v, max(note) AS note FROM records GROUP BY ALL"
PROGRAM = """
import asyncio, sys
from pathlib import Path
from ruleweir.adapters.memory import MemoryBroker
from ruleweir.app import Settings, running

async def main():
    settings = Settings(events_exchange="", reports_queue="")
    async with running(Path("rules"), Path("state"), MemoryBroker(iter(())), settings) as engine:
        run_id = engine.service.trigger("group", logical_time=sys.argv[1]).run
        while not (run := engine.service.store.run(run_id)) or not run.finished_at:
            await asyncio.sleep(0.2)
        assert run.status == "COMPLETED", run.reason

asyncio.run(main())
"""


def fill(directory, gigabytes, devices):
    """One file that does not compress, under as many names as it takes. Returns how many."""
    directory.mkdir(parents=True)
    notes = pa.array(os.urandom(100).hex() for _ in range(ROWS))
    device = pc.floor(pc.multiply(pc.random(ROWS), devices)).cast(pa.int64())
    table = pa.table({"device": device, "v": pc.random(ROWS), "note": notes})
    pq.write_table(table, first := directory / "0.parquet", compression="none")
    files = int(gigabytes * 1e9 // first.stat().st_size) + 1
    for number in range(1, files):
        os.link(first, directory / f"{number}.parquet")
    return files


def rules():
    def writes(**parameters):
        return [{"type": "ParquetAction", "parameter": parameters, "retries": 0}]

    land = {"RuleName": "land", "input": {"type": "MQ", "MQName": "q"}}
    group = {"RuleName": "group", "schedule": {"trigger": "partitions", "dataset": "land"}}
    return [
        land | {"actions": writes(url="raw", partitionBy={"unit": "day"})},
        group | {"transform": QUERY, "actions": writes(url="grouped")},
    ]


def main(options):
    parser = argparse.ArgumentParser(prog="partition", description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=5)
    parser.add_argument("--devices", type=int, default=10_000)
    given = parser.parse_args(options)
    with tempfile.TemporaryDirectory() as home:
        rows = ROWS * fill(Path(home, "raw", f"dt={DAY}"), given.gigabytes, given.devices)
        Path(home, "rules").mkdir()
        Path(home, "rules", "all.json").write_text(json.dumps(rules()))
        began = time.monotonic()
        subprocess.run([sys.executable, "-c", PROGRAM, f"{DAY}T00:00:00Z"], cwd=home, check=True)
        seconds, used = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
        groups = pq.read_table(Path(home, "grouped"))
    assert pc.sum(groups["n"]).as_py() == rows
    print(
        f"{given.gigabytes:g} GB, {rows:,} rows, {len(groups):,} groups: {seconds:.0f} s, "
        f"{used.ru_utime + used.ru_stime:.0f} s of CPU, peak {used.ru_maxrss * 1024 / 1e6:.0f} MB"
    )
