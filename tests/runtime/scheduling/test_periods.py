"""The period that a run is for, and how it is passed on, on a fake clock."""

import pytest

from ruleweir.errors import InvalidRule, Refused
from ruleweir.model import to_iso
from ruleweir.rules.files import load_document

SAY = {"type": "LogAction", "parameter": {"message": "{date}"}}
BERLIN = {"trigger": "cron", "cron": "30 0 * * *", "timezone": "Europe/Berlin"}


def status(program, *statuses):
    return {"trigger": "status", "program": program, "statuses": statuses or ["COMPLETED"]}


def both(first, second, **keys):
    return {"trigger": "all", "of": [status(first), status(second)], **keys}


async def ended(sim, name, count):
    """A rule's runs as "<start> <logical time> <zone> <STATUS>", once so many have ended."""
    await sim.until(lambda: sum(run.finished_at is not None for run in sim.runs(name)) >= count)
    return [
        f"{to_iso(run.time.start)[5:16]} {to_iso(run.logical_time)[5:16]} "
        f"{run.timezone} {run.status}"
        for run in sim.runs(name)
    ]


async def test_a_chain_runs_for_the_time_that_is_backfilled_or_asked_for(sim):
    await sim.apply(BERLIN, SAY, name="extract")
    await sim.apply(status("extract"), SAY, name="load")
    await sim.apply(status("load"), SAY, name="report")
    assert sim.service.backfill("extract", "2027-01-02", "2027-01-03").count == 2
    await ended(sim, "report", 2)
    await sim.step()
    sim.service.trigger("load", logical_time="2026-10-26")
    assert await ended(sim, "report", 3) == [
        "12-31T23:30 01-01T23:30 Europe/Berlin COMPLETED",
        "01-01T23:30 01-02T23:30 Europe/Berlin COMPLETED",
        "10-24T22:30 10-25T23:30 Europe/Berlin COMPLETED",
    ]
    with pytest.raises(Refused, match="is not a date and time"):
        sim.service.trigger("load", logical_time="yesterday")


async def test_reports_join_by_their_day_and_a_join_that_never_completes_expires(sim):
    await sim.apply(both("x", "y", match="day", timezone="America/New_York", timeout="1h"), SAY)
    for program, day in (("x", "2027-01-01"), ("x", "2027-01-03"), ("y", "2027-01-02T04:00Z")):
        await sim.status(program, logicalTime=day)
    assert await ended(sim, "r", 1) == ["01-02T04:00 01-02T04:00 America/New_York COMPLETED"]
    await sim.at(3600)
    assert (await ended(sim, "r", 2))[1] == "01-03T05:00 01-03T05:00 America/New_York DROPPED"
    reason = 'after its timeout of 1h, 2027-01-03 lacked: when "y" is COMPLETED'
    assert sim.runs()[1].reason == reason
    await sim.status("y", logicalTime="2027-01-03")
    assert len(sim.runs()) == 2


async def test_a_leftover_does_not_release_a_later_run(sim):
    await sim.apply(both("x", "y"), SAY)
    await sim.status("x")
    await sim.at(86_400)
    await sim.expect("0 DROPPED")
    await sim.status("y")
    assert len(sim.runs()) == 1
    await sim.status("x")
    await sim.expect("0 DROPPED", "86400 COMPLETED")


async def test_rules_that_hear_any_program_hear_each_other_once_and_never_themselves(sim):
    for name in ("mail", "chat"):
        await sim.apply(status("*"), SAY, name=name)
    await sim.status("job")
    await ended(sim, "mail", 2), await ended(sim, "chat", 2)
    await sim.status("other", "RUNNING")  # All earlier events have been heard when this returns.
    for name, other in (("mail", "chat"), ("chat", "mail")):
        runs = [sim.service.store.run(run.id) for run in sim.runs(name)]
        assert [run.input.events[0].program for run in runs] == ["job", other]


@pytest.mark.parametrize(
    ("schedule", "advice"),
    [
        (both("x", "y", match="day") | {"trigger": "any"}, 'only an "all"'),
        ({"trigger": "all", "of": [BERLIN, BERLIN], "match": "day"}, "waits for none"),
        ({"trigger": "all", "of": [both("x", "y", match="day"), status("z")]}, "outermost"),
        (both("x", "y", match="week"), "is not a span"),
        ({"trigger": "partitions", "dataset": "*"}, "cannot be a pattern"),
    ],
)
def test_a_trigger_that_cannot_mean_what_it_says_is_refused(schedule, advice):
    with pytest.raises(InvalidRule, match=advice):
        load_document({"RuleName": "r", "schedule": schedule, "actions": [SAY]}, "test")
