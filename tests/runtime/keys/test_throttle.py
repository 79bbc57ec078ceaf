"""An action's `throttle`."""

import json

from ruleweir.rules.files import load_document
from ruleweir.testing import run_rule
from tests.support.rules import count_window, parquet, query, rule

BY_DEVICE = {"key": "body.device", "per": "15m"}
INPUT = {"type": "MQ", "MQName": "q"}


def got(probe, label=""):
    return [[json.loads(one) for one in c["bodies"]] for c in probe.calls if c["label"] == label]


def test_an_action_gets_the_first_matching_records_of_each_key(out, probe):
    readings = [{"device": f"d{n % 2}", "n": n} for n in range(12)]
    limited = {"throttle": BY_DEVICE | {"limit": 2}, "when": "body.n > `0`"}
    alert = probe.action(select={"n": "body.n"}, **limited)
    everything = parquet(out.with_name("all"))
    made = rule("r", alert, parquet(out) | limited, everything, schedule=count_window(2))
    outcome = run_rule(made, [readings[0], readings[1], readings[2:7], *readings[7:]])
    assert got(probe) == [[{"n": 1}], [[{"n": 2}, {"n": 3}, {"n": 4}]]]
    assert query(out, "n", "ORDER BY n") == [(1,), (2,), (3,), (4,)]
    assert query(out.with_name("all"), "count(*)") == [(12,)]
    assert (outcome.status.done, outcome.status.throttled) == (8, 14)
    assert outcome.runs[-1].stages[0].text == "skipped: it is throttled (2 held back)"


def test_it_applies_to_a_transforms_rows(probe):
    sql = "SELECT upper(name) AS device, n FROM records WHERE n > 0 ORDER BY n"
    made = rule("r", probe.action(transform=sql, throttle=BY_DEVICE), schedule=count_window(9))
    run_rule(made, [{"name": name, "n": n} for n, name in enumerate("aAabB")])
    assert got(probe) == [[{"device": "A", "n": 1}, {"device": "B", "n": 3}]]


def test_bodies_that_are_not_json_are_throttled_whole(probe):
    run_rule(rule("r", probe.action(throttle={"per": "1m", "limit": 2})), [b"a", b"b", b"c"])
    assert [call["bodies"] for call in probe.calls] == [["a", "b"]]


async def test_a_retry_gets_its_record_and_the_period_outlives_a_restart(sim, probe):
    async def deliver(n, *history):
        await sim.deliver([json.dumps({"device": "d", "n": n}).encode()])
        await sim.until(lambda: [run.status for run in sim.runs()] == list(history), sim.runs)

    sim.service.apply(
        load_document(
            rule(
                "r",
                probe.action(throttle=BY_DEVICE, retries=0),
                schedule=count_window(1),
                input=INPUT,
            ),
            "test",
        )
    )
    probe.mode("fault")
    await deliver(0, "FAILED")
    probe.mode("")
    await sim.at(899)
    await deliver(1, "FAILED", "COMPLETED")
    await sim.at(1000)
    sim.service.retry("r")
    await sim.until(lambda: sim.runs()[0].status == "COMPLETED")
    await sim.at(1899)
    await deliver(2, *["COMPLETED"] * 3)
    await sim.at(1900)
    await deliver(3, *["COMPLETED"] * 4)
    assert [record["n"] for (record,) in got(probe)] == [0, 0, 3]
    assert sim.service.status("r").throttled == 2


async def test_runs_with_no_messages_are_throttled(sim, probe):
    action = probe.action(throttle={"per": "25s"})
    await sim.apply({"trigger": "every", "every": "10s"}, action)
    for tick in range(1, 5):
        await sim.at(10 * tick)
        await sim.expect(*(f"{10 * n} COMPLETED" for n in range(1, tick + 1)))
    assert len(probe.calls) == 2
