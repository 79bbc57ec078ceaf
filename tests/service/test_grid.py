"""A chain's runs by date."""

from datetime import date

import pytest

LOG = {"type": "LogAction"}


def after(name):
    return {"trigger": "status", "program": name, "statuses": "COMPLETED"}


@pytest.mark.parametrize("sim", ["steady", "on PostgreSQL"], indirect=True)
async def test_runs_are_counted_on_their_own_zones_dates_upstream_first(sim):
    # Just after and before midnight, over a clock change, in a zone that is off the full hour.
    clock = {"trigger": "cron", "cron": "1,59 0,23 * * *", "timezone": "America/St_Johns"}
    await sim.apply(clock, LOG, name="zulu")
    await sim.apply(after("zulu"), LOG, name="mike")
    await sim.apply(after("mike"), LOG, name="alpha")
    await sim.apply(clock, LOG, name="apart")
    sim.service.backfill("zulu", "2026-11-01", "2026-11-02")
    await sim.until(lambda: [run.status for run in sim.runs("alpha")] == ["COMPLETED"] * 8)

    grid = sim.service.grid("mike", last=date(2026, 11, 3), days=4)
    assert grid.dates == ["2026-10-31", "2026-11-01", "2026-11-02", "2026-11-03"]
    rows = [(row.rule, row.can_backfill) for row in grid.rows]
    assert rows == [("zulu", True), ("mike", False), ("alpha", False)]
    for row in grid.rows:
        assert [cell.counts for cell in row.cells] == [{}, {"COMPLETED": 4}, {"COMPLETED": 4}, {}]
    alone = sim.service.grid("apart")
    assert ([row.rule for row in alone.rows], alone.dates[-1]) == (["apart"], "2027-03-01")
