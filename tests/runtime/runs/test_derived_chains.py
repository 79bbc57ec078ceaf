"""Random chains of two derived datasets keep the totals of their messages."""

import asyncio
import json
import random
from collections import Counter
from contextlib import suppress

import duckdb
import pytest

from ruleweir.rules.files import load_document
from tests.support.rules import count_window, query
from tests.support.tables import table_rows

pytestmark = pytest.mark.parametrize("sim", ["steady"], indirect=True)
WRITERS = {"ParquetAction": "", "DeltaAction": "delta", "IcebergAction": "iceberg"}
DAY = {"time": "at", "unit": "day"}
TIMED = [DAY, ["shop", DAY], [DAY, "shop"], DAY | {"unit": "hour", "timezone": "Asia/Kolkata"}]
UNTIMED = [None, "shop", "Region.code"]
DAILY = """SELECT shop, left("at", 10)::DATE AS day, sum(v) AS total, count(*) AS n
    FROM records WHERE shop <> 'closed' GROUP BY ALL"""
OVERALL = "SELECT shop, sum(total) AS total, sum(n) AS n FROM records GROUP BY ALL"


def writes(draw, directory, parts):
    parameters = {"url": str(directory), "dataset": directory.name, "lateness": "0s"}
    kind = draw.choice(list(WRITERS))
    return {"type": kind, "parameter": parameters | ({"partitionBy": parts} if parts else {})}


def totals(action):
    directory, select = action["parameter"]["url"], "shop, sum(total), sum(n)"
    with suppress(duckdb.Error, RuntimeError):  # There is nothing to read yet.
        if kind := WRITERS[action["type"]]:
            rows = table_rows(kind, directory, select, "GROUP BY shop")
        else:
            rows = query(directory, select, "GROUP BY shop")
        return {shop: (float(total), int(count)) for shop, total, count in rows}
    return {}


def sale(draw, step):
    return {
        "at": f"2024-03-0{draw.randint(1, 3)}T{draw.choice(['01', '20'])}:10:00Z",
        "shop": draw.choice(["a", "B/é =%", "closed"]),
        "Region": {"code": draw.choice("xy")},
        "v": draw.choice([1, 2, 0.5] if step else [1, 2]),
        f"extra{step}": True,
    }


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 60))]
)
async def test_late_rows_widening_restarts_and_compaction_leave_the_totals_right(sim, out, seed):
    draw = random.Random(seed)
    parts = draw.choice(TIMED + UNTIMED)
    raw = writes(draw, out / "raw", parts)
    daily = writes(
        draw, out / "daily", draw.choice([None, "shop", {"time": "day", "unit": "month"}])
    )
    overall = writes(draw, out / "overall", draw.choice([None, "shop"]))
    land = {"input": {"type": "MQ", "MQName": "q"}, "schedule": count_window(3), "actions": [raw]}
    sim.service.apply(load_document({"RuleName": "raw", **land}, "test"))
    whole_days = {"complete": "day"} if parts in TIMED and draw.random() < 0.5 else {}
    trigger = {"trigger": "partitions", "dataset": "raw"}
    await sim.apply(trigger | whole_days, daily, name="daily", transform=DAILY)
    await sim.apply(trigger | {"dataset": "daily"}, overall, name="overall", transform=OVERALL)
    sums, counts = Counter(), Counter()

    def is_right():
        runs = [run for name in ("raw", "daily", "overall") for run in sim.runs(name)]
        assert not [run for run in runs if run.failed_attempts]
        expected = {shop: (sums[shop], counts[shop]) for shop in counts if shop != "closed"}
        is_idle = not (sim.service.status("raw").pending or any(run.open for run in runs))
        return is_idle and totals(overall) == totals(daily) == expected

    for step in range(3):
        sales = [sale(draw, step) for _ in range(draw.choice([3, 6]))]
        for one in sales:
            sums[one["shop"]] += one["v"]
            counts[one["shop"]] += 1
        await sim.deliver([json.dumps(one).encode() for one in sales])
        await sim.until(is_right, lambda: f"{raw} {daily} {overall} {totals(overall)} {sums}")
        # A directory with no partitions is read by its files' names, which compaction changes.
        await asyncio.to_thread(sim.service.compact, draw.choice(["daily", *["raw"] * bool(parts)]))
        await sim.until(is_right)
        await sim.at(step + 1)
