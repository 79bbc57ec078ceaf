"""Outages in runs that have no messages, and in `failover`."""

from tests.support.probe import Probe

EVERY = {"trigger": "every", "every": "1h", "timeout": "10m"}
QUICK = {"retries": 0, "retryDelay": "5ms"}


async def test_an_outage_uses_no_retries_and_each_attempt_is_on_record(sim, probe):
    probe.mode("outage")
    await sim.apply(EVERY, probe.action("db", **QUICK))
    await sim.at(3600)
    await sim.until(lambda: sim.runs() and len(sim.runs()[0].failed_attempts) >= 5)
    await sim.step()
    probe.mode("")
    (run,) = await sim.expect("3600 COMPLETED")
    failed, (stage,) = run.failed_attempts, run.stages
    assert {one.error for one in failed} == {"ProbeAction: db is down"}
    assert [*(one.number for one in failed), stage.attempt] == list(range(1, len(failed) + 2))


async def test_an_outage_fails_the_run_at_the_timeout_and_a_retry_waits_afresh(sim, probe):
    probe.mode("outage")
    await sim.apply(EVERY, probe.action("db", **QUICK))
    await sim.at(3600)
    await sim.until(lambda: sim.runs() and sim.runs()[0].failed_attempts)
    await sim.at(4200)
    (run,) = await sim.expect("3600 FAILED")
    assert run.reason == "ProbeAction: db is down (it lasted past the timeout of 10m)"
    sim.service.retry(run.id)
    await sim.until(lambda: len(sim.runs()[0].failed_attempts) > len(run.failed_attempts) + 1)
    probe.mode("")
    await sim.expect("3600 COMPLETED")


async def test_failover_waits_out_an_outage_while_later_runs_go_on(sim, probe, tmp_path):
    alarm, other = Probe(tmp_path / "alarm"), Probe(tmp_path / "other")
    probe.mode("fault")
    alarm.mode("outage")
    failover = [alarm.action("mail", **QUICK), other.action()]
    await sim.apply(EVERY | {"every": "1m"}, probe.action("db", retries=0), failover=failover)
    await sim.at(60)
    (run,) = await sim.expect("60 FAILED")
    assert run.failover[0] == "ProbeAction is waiting out an outage: mail is down"
    probe.mode("")
    await sim.at(120)
    await sim.expect("60 FAILED", "120 COMPLETED")
    alarm.mode("")
    await sim.until(lambda: sim.runs()[0].failover == ("ProbeAction: saw 0",) * 2)
    assert {(call["key"], call["failure"]) for call in alarm.calls} == {
        (f"{run.id}-failover0", "ProbeAction: db refuses")
    }
    assert (len(other.calls), sim.service.store.commands()) == (1, [])


async def test_failover_ends_at_the_timeout_or_when_its_run_is_retried(sim, probe, tmp_path):
    alarm = Probe(tmp_path / "alarm")
    probe.mode("fault")
    alarm.mode("outage")
    await sim.apply(EVERY, probe.action(retries=0), failover=[alarm.action("mail", **QUICK)])
    await sim.at(3600)
    await sim.expect("3600 FAILED")
    await sim.at(4200)
    await sim.until(lambda: sim.runs()[0].failover == ("ProbeAction failed: mail is down",))
    await sim.at(7200)
    _, second = await sim.expect("3600 FAILED", "7200 FAILED")
    probe.mode("")
    sim.service.retry(second.id)
    _, second = await sim.expect("3600 FAILED", "7200 COMPLETED")
    await sim.until(lambda: not sim.service.store.commands())
    assert sim.runs()[1] == second
