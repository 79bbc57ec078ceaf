"""A run that has not completed by its deadline is reported once."""

from datetime import UTC, datetime, timedelta

import pytest

from ruleweir.errors import InvalidRule
from ruleweir.rules.forecast import read_schedule

LOG = {"type": "LogAction"}
AFTER_UPSTREAM = {"trigger": "status", "program": "upstream", "statuses": "COMPLETED"}
HOUR, DAY = 3600, 86_400


@pytest.fixture
def mail(smtp):
    url = f"smtp://localhost:{smtp.port}"
    addresses = {"from": "a@localhost", "to": "b@localhost"}
    return smtp.mails, {"type": "EmailAction", "parameter": {"url": url, **addresses}}


def notices(sim):
    return [notice.kind for notice in sim.service.status("r").notices]


async def test_an_upstream_that_never_ran_sends_one_mail_and_one_that_ran_sends_none(sim, mail):
    mails, send = mail
    berlin = {"deadline": "14:00", "timezone": "Europe/Berlin"}
    await sim.apply(AFTER_UPSTREAM | berlin, LOG, failover=[send])
    await sim.apply({"trigger": "status", "program": "r", "statuses": "late"}, LOG, name="page")
    await sim.at(HOUR)
    await sim.expect("3600 COMPLETED", name="page")
    await sim.until(lambda: sim.runs()[0].failover and notices(sim) == ["late"])
    assert "2027-03-01 14:00:00 CET" in sim.runs()[0].reason

    await sim.at(DAY)
    await sim.status("upstream")
    await sim.expect("3600 LATE", "86400 COMPLETED")
    await sim.at(DAY + HOUR)
    await sim.until(lambda: not notices(sim))
    assert (len(mails), len(sim.runs())) == (1, 2)

    # A run for an earlier day does not stand in for today's.
    await sim.at(2 * DAY)
    await sim.status("upstream", logicalTime="2027-03-01T12:00:00Z")
    await sim.expect("3600 LATE", "86400 COMPLETED", "0 COMPLETED")
    await sim.at(2 * DAY + HOUR)
    await sim.expect("3600 LATE", "86400 COMPLETED", "0 COMPLETED", "176400 LATE")


async def test_a_chain_that_starts_on_some_days_owes_no_run_on_the_others(sim, probe):
    probe.mode("hang")
    await sim.apply({"trigger": "cron", "cron": "30 12 * * TUE"}, probe.action(), name="upstream")
    await sim.apply(AFTER_UPSTREAM | {"deadline": "13:00"}, LOG)
    await sim.apply(AFTER_UPSTREAM | {"program": "outside", "deadline": "13:00"}, LOG, name="o")
    await sim.at(HOUR)
    await sim.expect("3600 LATE", name="o")
    await sim.at(DAY + HOUR)
    await sim.expect("90000 LATE")
    probe.mode("")


async def test_a_run_that_is_still_going_is_late_and_may_yet_complete(sim, probe):
    probe.mode("hang")
    await sim.apply({"trigger": "every", "every": 60, "deadline": "20s"}, probe.action())
    await sim.at(60)
    await sim.expect("60 RUNNING")
    await sim.at(80)
    await sim.expect("60 RUNNING", "60 LATE")
    probe.mode("")
    await sim.expect("60 COMPLETED", "60 LATE")
    await sim.at(120)
    await sim.expect("60 COMPLETED", "60 LATE", "120 COMPLETED")
    await sim.at(140)
    await sim.until(lambda: not notices(sim))
    assert len(sim.runs()) == 3


def test_three_nodes_send_one_mail(cluster, mail):
    mails, send = mail
    nodes = [cluster.add() for _ in range(3)]
    for node in nodes:
        node.start()
    soon = f"{datetime.now(UTC) + timedelta(seconds=5):%H:%M:%S}"
    schedule = AFTER_UPSTREAM | {"deadline": soon}
    nodes[0].put({"RuleName": "r", "schedule": schedule, "actions": [LOG], "failover": [send]})
    nodes[0].until(lambda: [run for run in nodes[0].history("r") if run.failover])
    # The lease moves, and its next holder looks at the same deadline.
    holder = next(node for node in nodes if node.events("run.late"))
    heirs = [node for node in nodes if node is not holder]
    holder.stop()
    assert heirs[0].cli("trigger", "r", "--wait").returncode == 0
    for node in heirs:
        node.stop()
    assert (len(mails), [run.status for run in holder.history("r")].count("LATE")) == (1, 1)


@pytest.mark.parametrize(
    ("schedule", "advice"),
    [
        (AFTER_UPSTREAM | {"deadline": "2h"}, "Write a time of day"),
        (AFTER_UPSTREAM | {"deadline": "25:00"}, "not a time of day"),
        ({"trigger": "cron", "cron": "@daily", "deadline": "06:00"}, "after the tick"),
        ({"trigger": "absence", "for": "1m", "deadline": "06:00"}, "Remove this"),
    ],
)
def test_a_deadline_that_does_not_suit_its_trigger_is_refused(schedule, advice):
    with pytest.raises(InvalidRule, match=rf"schedule\.deadline: .*{advice}"):
        read_schedule(schedule)
