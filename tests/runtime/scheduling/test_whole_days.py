"""Triggers on whole days of a dataset, and backfills over its partitions."""

import json
from datetime import datetime

import pytest

from ruleweir.core.spans import whole_spans
from ruleweir.errors import Refused
from ruleweir.model import Event, to_iso, to_millis
from ruleweir.replies import BackfillProgress
from ruleweir.rules.files import load_document
from tests.support.rules import count_window, parquet

LOG = {"type": "LogAction"}
HOURS = ["shop", {"time": "at", "unit": "hour", "timezone": "Europe/Berlin"}]
ON_DAYS = {"trigger": "partitions", "dataset": "w", "complete": "day"}


def rows(*times):
    sent = ({"shop": shop, "at": f"2027-02-{time}:30+01:00"} for time in times for shop in "ab")
    return [json.dumps(row).encode() for row in sent]


async def write(sim, out, *times):
    action, source = parquet(out, partitionBy=HOURS, lateness="1m"), {"type": "MQ", "MQName": "q"}
    writer = {"RuleName": "w", "input": source, "schedule": count_window(2), "actions": [action]}
    sim.service.apply(load_document(writer, "test"))
    await sim.deliver(rows(*times))
    await sim.until(lambda: sim.service.status("w").done == 2 * len(times))


def days_run(sim):
    runs = [sim.service.store.run(run.id) for run in sim.runs() if not run.open]
    return [(to_iso(run.logical_time)[8:13], len(run.input.events)) for run in runs]


async def test_each_day_runs_once_with_all_its_partitions_though_hours_are_empty(sim, out):
    await sim.apply(ON_DAYS, LOG)
    await write(sim, out, "01T00", "01T05", "01T23", "02T03", "02T04")
    await sim.until(lambda: days_run(sim) == [("31T23", 6)], lambda: days_run(sim))
    assert not list(out.glob("*/dt=2027-02-02/hr=04/_SUCCESS"))
    await sim.at(60)
    await sim.until(lambda: days_run(sim) == [("31T23", 6), ("01T23", 4)], lambda: days_run(sim))
    first, second = sim.runs()
    assert (first.period[1], first.timezone) == (second.period[0], "Europe/Berlin")


async def test_a_backfill_runs_the_complete_days_once_and_shows_progress(sim, out):
    await write(sim, out, "01T00", "01T23", "02T03", "03T01", "03T04")
    await sim.apply(ON_DAYS, LOG)
    receipt = sim.service.backfill("r", "2027-02-02", "2027-02-03")
    await sim.until(lambda: days_run(sim) == [("01T23", 2)])
    again = sim.service.backfill("r", "2027-01-01", "2027-02-02")
    await sim.until(lambda: days_run(sim) == [("01T23", 2), ("31T23", 4)])
    assert (receipt.count, again.count, again.covered) == (1, 1, 1)
    assert sim.service.backfill_progress("r", again.cursor) == BackfillProgress(completed=1)
    event = sim.service.store.run(sim.runs()[0].id).input.events[0]
    assert event.path.endswith(f"{out.name}/shop=a/dt=2027-02-02/hr=03")
    with pytest.raises(Refused, match="no complete day"):
        sim.service.backfill("r", "2026-01-01", "2026-01-02")

    await sim.apply({"trigger": "partitions", "dataset": "w"}, LOG, name="each")
    assert sim.service.backfill("each", "2027-02-01 23:00", "2027-02-03").count == 6
    await sim.until(lambda: sim.service.backfill_progress("each").completed == 6)


def test_reported_partitions_make_a_whole_day_when_the_next_begins_across_a_clock_change():
    def reported(time):
        at = to_millis(datetime.fromisoformat(f"2027-{time}"))
        return Event("partition", time, at, partition=time, logical_time=at, reported=True)

    held, spans = [], []
    for time in ("10-31T00:00+02:00", "10-31T23:00+01:00", "11-01T00:00+01:00"):
        assert not spans
        held, spans = whole_spans(held, reported(time), "day", "Europe/Berlin")
    ((first, second),) = spans
    assert (first.time, first.time.end - first.time.start) == (second.time, 25 * 3_600_000)
