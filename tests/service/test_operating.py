"""The service layer, on a fake clock."""

import json

import pytest

from ruleweir.errors import InvalidRule, NotFound, Refused
from ruleweir.model import RunStatus
from ruleweir.runtime.runs.history import EVENTS_KEPT_MS, Retention, forget

LOG = {"type": "LogAction"}
EVERY = {"trigger": "every", "every": "10s"}


async def test_apply_keeps_an_unchanged_rules_version_and_place_in_time(sim):
    outcomes = [await sim.apply(EVERY, LOG)]
    await sim.at(4)
    outcomes += [await sim.apply(EVERY, LOG), await sim.apply(EVERY, LOG, owner="new")]
    assert sim.service.rule("R").summary.next_run == "2027-03-01T12:00:10.000Z"
    outcomes += [await sim.apply(EVERY | {"every": "7s"}, LOG)]
    assert [(one.outcome, one.version) for one in outcomes] == [
        ("created", 1),
        ("unchanged", 1),
        ("updated", 2),
        ("updated", 3),
    ]
    assert sim.service.rule("r").summary.next_run == "2027-03-01T12:00:11.000Z"


async def test_resume_plans_from_now_even_if_the_engine_never_saw_the_pause(sim):
    await sim.apply(EVERY | {"catchUp": "all"}, LOG)
    await sim.stop()
    sim.service.pause("r")
    assert sim.service.rule("r").summary.next_run is None
    sim.now += 95_000
    sim.service.resume("r")
    await sim.start()
    await sim.taken_up()
    await sim.at(100)
    await sim.expect("100 COMPLETED")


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


async def test_archive_lets_a_run_finish_and_delete_forgets_the_rule(sim, probe):
    probe.mode("hang")
    await sim.apply(EVERY, probe.action())
    await sim.at(10)
    await sim.expect("10 RUNNING")
    sim.service.archive("r")
    await sim.status("anything")
    await sim.at(25)
    probe.mode("")
    await sim.expect("10 COMPLETED")
    sim.service.delete("r")
    with pytest.raises(NotFound):
        sim.service.history("r")
    await sim.status("anything")
    assert (await sim.apply(EVERY, LOG)).outcome == "created"
    await sim.at(35)
    await sim.expect("35 COMPLETED")


async def test_a_files_rule_is_defined_only_by_its_file_but_can_be_paused(sim):
    await sim.apply(EVERY, LOG, name="applied")
    for name in ("filed", "applied"):
        (sim.rules / f"{name}.json").write_text(
            json.dumps({"RuleName": name, "schedule": EVERY, "actions": [LOG]})
        )
    await sim.until(lambda: len(sim.service.rules().items) == 2 and sim.service.store.file_faults())
    assert "ruleweir apply" in str(sim.service.store.file_faults())
    with pytest.raises(InvalidRule, match="Edit that file"):
        await sim.apply(EVERY, LOG, name="filed")
    for retire in (sim.service.archive, sim.service.delete):
        with pytest.raises(Refused, match="Remove it from there"):
            retire("filed")
    sim.service.pause("filed")
    (sim.rules / "filed.json").write_text(
        json.dumps({"RuleName": "filed", "schedule": EVERY, "actions": [LOG, LOG]})
    )
    await sim.step()
    await sim.until(lambda: sim.service.rule("filed").summary.version == 2)
    assert sim.service.rule("filed").summary.status == "Paused"
    sim.service.delete("applied")
    await sim.until(lambda: len(sim.service.rules().items) == 2)


async def test_lists_are_paged_and_filtered(sim):
    for name in "abcde":
        await sim.apply(
            EVERY | {"catchUp": "all", "maxCatchUp": 4},
            LOG,
            name=name,
            labels={"team": f"100%{name}"},
        )
    sim.service.pause("b")
    first = sim.service.rules(status="running", limit=2)
    second = sim.service.rules(status="running", limit=2, cursor=first.next_cursor)
    assert ([rule.name for rule in first.items + second.items], second.next_cursor) == (
        list("acde"),
        None,
    )
    assert [rule.name for rule in sim.service.rules(search="0%D").items] == ["d"]
    await sim.down_until(55)
    await sim.expect(*(f"{n}0 COMPLETED" for n in range(1, 5)), "50 SKIPPED", name="a")
    first = sim.service.history("a", status=RunStatus.COMPLETED, limit=3)
    second = sim.service.history("a", status=RunStatus.COMPLETED, limit=3, cursor=first.next_cursor)
    assert [run.logical_time[17:19] for run in first.items + second.items] == [
        "40",
        "30",
        "20",
        "10",
    ]
    await sim.until(lambda: len(sim.service.history(status=RunStatus.SKIPPED).items) == 4)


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
