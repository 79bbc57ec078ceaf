"""A clock that was wrong for a while, and is put right."""

from ruleweir.core.clock_steps import LeapGuard
from ruleweir.core.windows import Window, WindowPolicy
from ruleweir.model import Arrival
from tests.support.simulation import START

LOG = {"type": "LogAction", "parameter": {"message": "tick"}}
EVERY_MINUTE = {"trigger": "every", "every": 60}
YEAR = 365 * 86_400


async def next_run_is(sim, seconds):
    def planned():
        return sim.service.store.snapshots("r")[0][3].next_ticks

    await sim.until(lambda: planned() == [START + seconds * 1000], planned)


async def test_after_a_year_ahead_the_ticks_that_were_skipped_run(sim):
    await sim.apply(EVERY_MINUTE, LOG)
    await sim.at(YEAR + 61)
    await next_run_is(sim, YEAR + 120)
    await sim.until(lambda: not any(run.open for run in sim.runs()))
    ahead = len(sim.runs())
    await sim.at(6)
    await next_run_is(sim, 60)
    await sim.at(60)
    await sim.until(lambda: [run.status for run in sim.runs()[ahead:]] == ["COMPLETED"])
    assert sim.runs()[-1].logical_time == sim.runs()[0].logical_time == START + 60_000


async def test_a_small_step_back_and_a_brief_year_behind_repeat_no_tick(sim):
    await sim.apply(EVERY_MINUTE | {"catchUp": "all"}, LOG)
    await sim.at(60)
    await sim.expect("60 COMPLETED")
    await sim.at(1)
    await sim.apply(EVERY_MINUTE | {"catchUp": "all", "jitter": "1ms"}, LOG)
    await next_run_is(sim, 120 - 59)
    await sim.at(-YEAR + 2)
    await next_run_is(sim, -YEAR + 61)
    await sim.at(60.5)
    await next_run_is(sim, 61)
    await sim.expect("60 COMPLETED")


async def test_a_rule_defined_while_the_clock_was_ahead_hears_events(sim):
    await sim.at(YEAR)
    await sim.apply({"trigger": "status", "program": "p", "statuses": "COMPLETED"}, LOG)
    await sim.at(5)
    await sim.status("p")
    await sim.expect("5 COMPLETED")


def test_a_window_that_opened_while_the_clock_was_ahead_closes():
    window = Window(WindowPolicy(interval=60_000), 0)
    window.add([Arrival(2, START + YEAR * 1000, ())])
    closed = window.next_closed(START, 2)
    assert (closed.messages, closed.closed_at) == (2, START)


def test_a_leap_is_trusted_once_it_has_lasted_or_been_undone():
    minutes = [1, 100_000, 100_009, 2, 200_000, 200_010]
    guard = LeapGuard(0)
    assert [guard.trusts(one * 60_000) for one in minutes] == [
        True,
        False,
        False,
        True,
        False,
        True,
    ]
