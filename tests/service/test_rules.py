"""Applying, pausing, retiring and listing rules, on a fake clock."""

import json

import pytest

from ruleweir.errors import InvalidRule, NotFound, Refused
from ruleweir.model import RunStatus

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
