"""Finding rules by their words, and by whether they are failing or have ended."""

import pytest

EVERY = {"trigger": "every", "every": 10}


def names(sim, **filters):
    return [one.name for one in sim.service.rules(**filters).items]


@pytest.mark.parametrize("sim", ["steady", "on PostgreSQL"], indirect=True)
async def test_rules_are_found_by_values_timing_and_condition(sim, probe):
    probe.mode("fault")
    for name in "ab":
        await sim.apply(EVERY, probe.action("db", retries=0), name=name)
    await sim.apply(EVERY | {"maxRuns": 1}, {"type": "LogAction"}, name="c", labels={"team": "x"})
    await sim.at(10)
    await sim.until(lambda: names(sim, status="failing") == ["a", "b"])
    await sim.until(lambda: names(sim, status="ended") == ["c"])
    first = sim.service.rules(status="Failing", limit=1)
    assert names(sim, status="Failing", cursor=first.next_cursor) == ["b"]
    overview = sim.service.overview()
    assert (overview.troubled_count, overview.ended) == (2, 1)
    assert [one.rules for one in overview.shared_problems] == [["a", "b"]]
    for text, found in {" Once  only ": ["c"], "team": ["c"], "maxRuns": [], "\0": []}.items():
        assert names(sim, search=text) == found
