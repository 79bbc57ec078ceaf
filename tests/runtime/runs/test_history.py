"""How long runs and events are kept."""

from ruleweir.runtime.runs.history import EVENTS_KEPT_MS, Retention, forget

LOG = {"type": "LogAction"}


async def test_retention_forgets_old_runs_and_events_but_no_open_run(sim):
    await sim.apply(
        {
            "trigger": "partitions",
            "dataset": "d",
            "timeout": "99d",
            "constraints": [{"type": "delay", "for": "90d"}],
        },
        LOG,
    )
    await sim.partition("a", id="1")
    for _ in range(30):
        sim.service.trigger("r")
    await sim.until(lambda: [run.open for run in sim.runs()] == [True] + [False] * 30)
    forget(sim.engine.services, Retention(runs=20), ["r"])
    assert len(sim.runs()) == 21
    assert not await sim.partition("a", id="1")
    sim.now += EVENTS_KEPT_MS + 1
    forget(sim.engine.services, Retention(age=1000), None)
    assert [run.open for run in sim.runs()] == [True] + [False] * 10
    assert await sim.partition("a", id="1")
