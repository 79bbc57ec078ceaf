"""Event triggers and pipelines on a fake clock, with and without restarts."""

import json

import pytest

from ruleweir.errors import InvalidRule
from tests.support.probe import Probe

LOG = {"type": "LogAction"}
PARTITIONS = {"trigger": "partitions", "dataset": "D", "count": 2}


def status(program, *statuses, **keys):
    return {"trigger": "status", "program": program, "statuses": statuses or ["COMPLETED"], **keys}


def names(call):
    return [event.get("partition") or event["program"] for event in call["events"]]


async def test_events_join_the_run_that_waits_and_no_surplus_carries_over(sim, probe):
    await sim.apply(
        {
            "trigger": "all",
            "of": [PARTITIONS, {"trigger": "any", "of": [status("x"), status("y")]}],
        },
        probe.action(),
    )
    for name in "abc":
        await sim.partition(name, path=f"/data/{name}")
    assert sim.runs() == []
    await sim.status("Y")
    await sim.expect("0 COMPLETED")
    assert sorted(names(probe.calls[-1])) == ["Y", "a", "b", "c"]
    assert {event.get("path") for event in probe.calls[-1]["events"]} > {"/data/a", "/data/c"}
    await sim.status("x")
    await sim.partition("d")
    assert len(sim.runs()) == 1
    await sim.partition("e")
    await sim.expect("0 COMPLETED", "0 COMPLETED")
    assert sorted(names(probe.calls[-1])) == ["d", "e", "x"]


async def test_a_tick_and_a_status_together_run_for_the_tick(sim):
    await sim.apply(
        {"trigger": "all", "of": [{"trigger": "cron", "cron": "1 12 * * *"}, status("x")]}, LOG
    )
    await sim.at(60)
    await sim.until(lambda: sim.service.store.snapshots("r")[0].trigger_state.partly_met)
    await sim.at(500)
    await sim.status("x")
    await sim.expect("60 COMPLETED")


async def test_a_status_matches_by_scope_and_a_repeat_counts_once(sim):
    await sim.apply(
        status("job", "FAILED", "KILLED", version="*", programType="spark"), LOG, namespace="shop"
    )
    right = {
        "status": "FAILED",
        "namespace": "shop",
        "programType": "Spark",
        "version": "7",
        "id": "1",
    }
    for wrong in (
        {"status": "RUNNING"},
        {"namespace": ""},
        {"application": "other"},
        {"programType": "flink", "id": "2"},
    ):
        await sim.status("job", **right | wrong)
    assert sim.runs() == []
    assert [await sim.status("job", **right), await sim.status("job", **right)] == [True, False]
    await sim.expect("0 COMPLETED")


async def test_a_rule_hears_nothing_from_before_it_was_made(sim):
    await sim.stop()
    await sim.start()
    sim.service.report(b'{"kind": "status", "program": "x", "status": "COMPLETED"}')
    sim.now += 1
    await sim.apply(status("x"), LOG)
    await sim.status("other")
    assert sim.runs() == []


async def test_a_failed_rule_runs_its_failover_and_fires_another(sim, probe, tmp_path):
    alarm = Probe(tmp_path / "alarm")
    probe.mode("fault")
    await sim.apply(
        {"trigger": "every", "every": 10},
        probe.action("db", retries=1),
        failover=[alarm.action()],
        owner="data-team",
    )
    await sim.apply(status("R", "failed"), alarm.action("next"), name="next")
    await sim.at(10)
    (failed,) = await sim.expect("10 FAILED")
    await sim.expect("10 COMPLETED", name="next")
    assert (len(probe.calls), failed.open, failed.failover) == (2, False, ("ProbeAction: saw 0",))
    failover, follower = alarm.calls
    assert failover["failure"] == "ProbeAction: db refuses"
    assert (
        follower["events"][0].items()
        >= {"run": failed.id, "owner": "data-team", "status": "FAILED"}.items()
    )
    assert sim.service.rule("r").summary.health == "failing"


async def test_stages_get_each_batch_of_the_payload_and_earlier_results(sim, probe):
    schedule = {
        "trigger": "every",
        "every": 10,
        "payload": [1, 2, 3, 4, 5],
        "batchSize": 2,
        "properties": {"Key": ""},
    }
    probe.mode("fault on [3, 4]")
    await sim.apply(schedule, probe.action("first", retries=99), probe.action("second"))
    await sim.at(10)
    await sim.until(lambda: len(probe.calls) >= 3)
    await sim.step()
    probe.mode("")
    await sim.expect("10 COMPLETED")
    calls = {call["key"]: call for call in probe.calls}.values()
    assert [call["payload"] for call in calls] == [[1, 2], [1, 2], [3, 4], [3, 4], [5], [5]]
    assert sum(call["payload"] == [1, 2] for call in probe.calls) == 2
    assert [call["results"] for call in calls] == [[], [["saw 0", {"label": "first"}]]] * 3
    assert {json.dumps([call["properties"], call["time"]]) for call in calls} == {
        '[{"Key": ""}, "2027-03-01 12:00:10+00:00"]'
    }


@pytest.mark.parametrize("how", ["changed", "paused", "archived"])
async def test_stopping_or_changing_a_rule_drops_what_waits_and_keeps_its_partitions(
    sim, probe, how
):
    schedule = PARTITIONS | {"constraints": [{"type": "delay", "for": "1m"}]}
    await sim.apply(schedule, probe.action())
    for name in "abc":
        await sim.partition(name)
    await sim.expect("0 WAITING")
    if how == "changed":
        await sim.apply(schedule, probe.action("new"))
    else:
        getattr(sim.service, how[:-1])("r")
    assert all(how in run.reason for run in await sim.expect("0 DROPPED", "0 DROPPED"))
    await sim.at(1)
    if how == "paused":
        sim.service.resume("r")
    await sim.apply(schedule, probe.action("new" if how == "changed" else ""))
    await sim.partition("d")
    await sim.at(61)
    await sim.expect("0 DROPPED", "0 DROPPED", "1 COMPLETED")
    assert sorted(names(probe.calls[-1])) == ["a", "b", "c", "d"]


async def test_a_ring_is_refused_by_apply_and_in_the_directory(sim, out):
    writes = {"type": "ParquetAction", "parameter": {"url": str(out), "dataset": "d"}}
    await sim.apply(PARTITIONS, LOG, name="a")
    with pytest.raises(InvalidRule, match="trigger each other for ever"):
        await sim.apply(status("a"), writes, name="b")
    (sim.rules / "b.json").write_text(
        json.dumps({"RuleName": "b", "schedule": status("a"), "actions": [writes]})
    )
    await sim.until(lambda: "for ever" in str(sim.service.store.file_faults()))
    assert [rule.name for rule in sim.service.rules().items] == ["a"]


async def test_a_report_cannot_read_the_environment(sim, probe):
    await sim.apply(PARTITIONS | {"count": 1}, probe.action())
    await sim.partition("${env:HOME}", path="${env:HOME}")
    await sim.expect("0 COMPLETED")
    (event,) = probe.calls[-1]["events"]
    assert (event["partition"], event["path"]) == ("${env:HOME}", "${env:HOME}")
