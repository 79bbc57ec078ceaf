"""The record of rates and lag."""

import pytest

from ruleweir.model import to_iso
from ruleweir.model.rates import ALL_RULES, Flow
from ruleweir.rules.files import load_document
from ruleweir.runtime import rates
from tests.support.rules import count_window, numbered, rule
from tests.support.simulation import START

pytestmark = pytest.mark.parametrize("sim", ["steady", "on PostgreSQL"], indirect=True)


@pytest.fixture(autouse=True)
def _only_the_test_samples(monkeypatch):
    monkeypatch.setattr(rates, "_SHORTEST_SECONDS", 60)


def apply_window_rule(sim):
    document = rule("r", {"type": "LogAction"}, schedule=count_window(1000, maxWait="3d"))
    sim.service.apply(load_document(document, "test"))


def points(sim, name=""):
    found = sim.service.rates(name).points
    return [(one.start, one.received, one.rate, one.lag_seconds) for one in found]


async def test_rates_and_lag_are_kept_for_a_day_and_unwatched_time_has_none(sim):
    apply_window_rule(sim)
    store = sim.service.store
    recorder = rates.RateRecorder(store, lambda: sim.now)
    await sim.deliver(numbered(0, 30))
    await sim.until(lambda: store.own_flows(START + 1) == {"r": Flow(30, 1)})
    for seconds in (10, 60):
        await sim.at(seconds)
        recorder.sample()
    assert points(sim) == points(sim, "r") == [(to_iso(START), 30, 0.5, 60)]

    for seconds in (3600, 3660):
        await sim.at(seconds)
        recorder.sample()
    later = (to_iso(START + 3_600_000), 0, 0, 3660)
    assert points(sim, "r") == [(to_iso(START), 30, 0.5, 60), later]

    await sim.at(86_400 + 600)
    assert points(sim) == [later]
    store.add_flows(sim.now - 1, sim.now, {ALL_RULES: Flow()})
    assert not store.rate_steps(ALL_RULES, START)


async def test_nodes_add_up_and_an_idle_rule_has_no_row(sim):
    apply_window_rule(sim)
    store = sim.service.store
    store.add_flows(START, START + 9000, {ALL_RULES: Flow(10, 7000), "other": Flow(10, 7000)})
    store.add_flows(START + 1000, START + 10_000, {ALL_RULES: Flow(30, 2000)})
    assert points(sim) == [(to_iso(START), 40, 4, 7)]
    assert points(sim, "r") == [(to_iso(START), 0, 0, 0)]
