"""`retry` of a failed run that has no messages."""

import pytest

from ruleweir.errors import Refused
from tests.support.probe import Probe


async def test_a_run_resumes_at_its_failed_action_and_what_follows_it_runs(sim, probe, tmp_path):
    first = Probe(tmp_path / "first")
    probe.mode("fault")
    schedule = {"trigger": "partitions", "dataset": "d", "payload": {"n": 1}}
    await sim.apply(schedule, first.action(), probe.action(retries=0))
    follows = {"trigger": "status", "program": "r", "statuses": "COMPLETED"}
    await sim.apply(follows, {"type": "LogAction"}, name="next")
    await sim.partition("a", path="/data/a")
    (failed,) = await sim.expect("0 FAILED")
    await sim.at(100)
    probe.mode("")
    sim.service.retry(failed.id)
    await sim.expect("0 COMPLETED")
    await sim.expect("0 COMPLETED", name="next")
    before, after = probe.calls
    assert len(first.calls) == 1
    assert (after["payload"], after["events"][0]["path"]) == ({"n": 1}, "/data/a")
    assert all(before[key] == after[key] for key in ("key", "time", "events", "results"))
    with pytest.raises(Refused, match="is COMPLETED"):
        sim.service.retry(failed.id)


async def test_two_requests_resume_a_run_once_even_if_its_rule_is_archived(sim, probe):
    probe.mode("fault")
    await sim.apply({"trigger": "once", "at": "2027-03-01T12:00:10Z"}, probe.action(retries=0))
    await sim.at(10)
    await sim.expect("10 FAILED")
    await sim.until(lambda: sim.service.status("r").status == "Archived")
    await sim.stop()
    probe.mode("")
    requests = [sim.service.retry("r").request for _ in range(2)]
    await sim.start()
    await sim.until(lambda: not any(map(sim.service.store.has_command, requests)))
    await sim.expect("10 COMPLETED")
    assert len(probe.calls) == 2
