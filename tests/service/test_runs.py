"""Triggering, backfilling and cancelling runs, on a fake clock."""

import pytest

from ruleweir.errors import Refused

EVERY = {"trigger": "every", "every": "10s"}


async def test_trigger_passes_the_policies_and_does_not_move_the_schedule(sim, probe):
    probe.mode("hang")
    await sim.apply(
        EVERY | {"payload": "usual", "constraints": [{"type": "delay", "for": "1h"}]},
        probe.action(),
    )
    await sim.at(3)
    ids = [sim.service.trigger("r").run, sim.service.trigger("r", {"other": 1}).run]
    assert [run.id for run in await sim.expect("3 RUNNING", "3 RUNNING")] == ids
    await sim.step()
    probe.mode("")
    await sim.expect("3 COMPLETED", "3 COMPLETED")
    payloads = {call["run"]: call["payload"] for call in probe.calls}
    assert [payloads[id_] for id_ in ids] == ["usual", {"other": 1}]
    summary = sim.service.rule("r").summary
    assert (summary.next_run, summary.fired) == ("2027-03-01T12:00:10.000Z", 2)


async def test_backfill_runs_past_ticks_in_order_and_only_once(sim, probe):
    daily = {"trigger": "cron", "cron": "0 13 * * *", "timezone": "Europe/Berlin"}
    await sim.apply(
        daily | {"constraints": [{"type": "sinceLastRun", "atLeast": "20h"}]}, probe.action()
    )
    assert sim.service.backfill("r", "2027-02-27", "2027-02-28 13:00").count == 2
    await sim.expect("-172800 COMPLETED", "-86400 COMPLETED")
    await sim.step()
    receipt = sim.service.backfill("r", "2027-02-26", "2030-01-01")
    assert (receipt.count, receipt.covered) == (2, 2)
    await sim.expect("-172800 COMPLETED", "-86400 COMPLETED", "-259200 COMPLETED", "0 COMPLETED")
    with pytest.raises(Refused, match="over 10,000"):
        sim.service.backfill("r", "1990-01-01", "2027-01-01")


async def test_cancel_ends_a_waiting_or_going_run_and_parks_its_messages(sim, probe):
    probe.mode("hang")
    await sim.apply(EVERY, probe.action(), input={"type": "MQ", "MQName": "q"})
    await sim.deliver([b"a"])
    await sim.at(10)
    await sim.expect("10 RUNNING")
    await sim.at(20)
    going, waiting = await sim.expect("10 RUNNING", "20 WAITING")
    await sim.step()
    for run in (waiting, going):
        sim.service.cancel(run.id)
    await sim.expect("10 KILLED", "20 KILLED")
    await sim.step()
    assert sim.service.status("r").parked == 1
    with pytest.raises(Refused, match="pending messages"):
        sim.service.delete("r")
    probe.mode("")
    sim.service.retry(going.id)
    await sim.expect("10 COMPLETED", "20 KILLED")
