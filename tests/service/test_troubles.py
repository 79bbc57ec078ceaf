"""A schedule that hangs or has failed does not look healthy."""

import pytest

EVERY = {"trigger": "every", "every": 10}


def troubled(sim):
    return {rule.name: rule.problem for rule in sim.service.overview().troubled}


@pytest.mark.parametrize("sim", ["steady", "on PostgreSQL"], indirect=True)
@pytest.mark.parametrize(
    ("overlap", "later", "effect"),
    [("skip", ["20 SKIPPED"], "skipped"), ("queue", [f"{n}0 WAITING" for n in "234"], "piling up")],
)
async def test_a_run_that_holds_up_later_ticks_is_a_problem(sim, probe, overlap, later, effect):
    probe.mode("hang")
    await sim.apply(EVERY | {"overlap": overlap}, probe.action())
    await sim.at(10)
    (hung,) = await sim.expect("10 RUNNING")
    assert troubled(sim) == {}
    await sim.at(10 + 10 * len(later))
    await sim.expect("10 RUNNING", *later)
    summary = sim.service.rule("r").summary
    assert (summary.health, summary.last_run.id) == ("failing", hung.id)
    assert hung.id in troubled(sim)["r"]
    assert effect in sim.service.status("r").problem
    probe.mode("")
    await sim.until(lambda: not any(run.open for run in sim.runs()))
    assert troubled(sim) == {}


async def test_a_failure_stays_a_problem_over_a_restart_and_a_skipped_tick(sim, probe):
    probe.mode("fault")
    await sim.apply(EVERY | {"catchUp": "none"}, probe.action("db", retries=0))
    await sim.at(10)
    (failed,) = await sim.expect("10 FAILED")
    await sim.down_until(25)
    await sim.expect("10 FAILED", "20 SKIPPED")
    assert troubled(sim) == {"r": "ProbeAction: db refuses"}
    assert sim.service.rule("r").summary.last_run.id == failed.id
    probe.mode("")
    await sim.at(30)
    await sim.expect("10 FAILED", "20 SKIPPED", "30 COMPLETED")
    await sim.until(lambda: troubled(sim) == {})
