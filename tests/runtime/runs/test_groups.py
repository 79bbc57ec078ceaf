"""Batches that are ready together share their calls, and each still ends as it would alone."""

import asyncio
import json
import threading
from collections import Counter

import pytest

from ruleweir.action import NeedsAttention, Unavailable
from ruleweir_actions.parquet.action import ParquetAction
from tests.support.rules import count_window, numbered, numbers_in, parquet, query, rule
from tests.support.simulation import START

BATCHES = 150


@pytest.fixture
def groups(monkeypatch):
    """The runs of each call. `groups[name, "before"]` may be set to a function that gets them."""
    seen = {"prepare_group": [], "commit_group": []}

    def watch(name):
        original = getattr(ParquetAction, name)

        def watched(action, calls):
            seen[name].append([context.run_id for context, _ in calls])
            seen.get((name, "before"), list)(calls)
            return original(action, calls)

        monkeypatch.setattr(ParquetAction, name, watched)

    for name in list(seen):
        watch(name)
    return seen


async def drain(sim, action, bodies=None, *more):
    made = rule("r", action, *more, schedule=count_window(2))
    (sim.rules / "r.json").write_text(json.dumps(made))
    await sim.deliver(bodies or numbered(0, 2 * BATCHES))


async def ended(sim):
    await sim.until(lambda: sum(run.finished_at is not None for run in sim.runs()) == BATCHES)
    return sorted(sim.runs(), key=lambda run: run.first)


def events(sim, kind):
    return [one for one in sim.service.store.events_after(0, 10**6)[1] if one.kind == kind]


def once(change):
    """For the first call that has several batches."""
    left = [change]
    return lambda calls: len(calls) > 2 and left and left.pop()(calls)


async def test_each_batch_has_its_own_file_run_and_events_in_order(sim, out, groups):
    await drain(sim, parquet(out))
    runs = await ended(sim)
    assert min(max(map(len, calls)) for calls in groups.values()) > 2
    in_files = query(out, "list(n ORDER BY n), filename", "GROUP BY filename ORDER BY filename")
    assert [numbers for numbers, _ in in_files] == [[n, n + 1] for n in range(0, 2 * BATCHES, 2)]
    assert [run.stages[0].data["files"] for run in runs] == [[name] for _, name in in_files]
    completed = [one.run for one in events(sim, "status") if one.status == "COMPLETED"]
    assert completed == [one.run for one in events(sim, "partition")] == [run.id for run in runs]
    assert sim.service.status("r").done == 2 * BATCHES


async def test_a_fault_parks_only_the_batch_that_has_it(sim, out, groups):
    faulty = []

    def refuse(calls):
        faulty.extend([calls[1][0].run_id] if len(calls) > 2 and not faulty else [])
        if any(context.run_id in faulty for context, _ in calls):
            raise NeedsAttention("no")

    groups["prepare_group", "before"] = refuse
    await drain(sim, parquet(out) | {"retries": 0})
    (failed,) = [run for run in await ended(sim) if run.failed_attempts]
    assert (failed.id, failed.parked) == (*faulty, True)
    assert len(numbers_in(out)) == 2 * BATCHES - 2
    assert not list(out.glob(".*"))


@pytest.mark.parametrize("error", [Unavailable, LookupError])
@pytest.mark.parametrize("step", ["prepare_group", "commit_group"])
async def test_an_error_of_a_whole_group_loses_and_reorders_nothing(sim, out, groups, step, error):
    def fail(_):
        raise error("for a moment")

    groups[step, "before"] = once(fail)
    await drain(sim, parquet(out) | {"retries": 0})
    runs = await ended(sim)
    assert [one.run for one in events(sim, "partition")] == [run.id for run in runs]
    assert any(run.failed_attempts for run in runs) == (error is Unavailable)
    assert numbers_in(out) == list(range(2 * BATCHES))


async def test_a_taken_name_in_the_middle_of_a_group_overwrites_nothing(sim, out, groups):
    def take_a_name(calls):
        epoc = round(calls[1][0].logical_time.timestamp() * 1000)
        (out / f"r_{epoc}.parquet").mkdir()

    groups["commit_group", "before"] = once(take_a_name)
    await drain(sim, parquet(out))
    runs = await ended(sim)
    assert [one.run for one in events(sim, "partition")] == [run.id for run in runs]
    (taken,) = [path for path in out.iterdir() if path.is_dir()]
    taken.rmdir()
    assert numbers_in(out) == list(range(2 * BATCHES))


async def test_a_run_that_is_cancelled_while_its_group_commits_completes_once(sim, out, groups):
    held, go_on = [], threading.Event()
    groups["commit_group", "before"] = once(lambda calls: (held.extend(calls), go_on.wait(30)))
    await drain(sim, parquet(out))
    await sim.until(lambda: held)
    sim.service.cancel(held[1][0].run_id)
    sim.engine.supervisor.nudge()
    await asyncio.sleep(0.3)
    go_on.set()
    assert {run.status for run in await ended(sim)} == {"COMPLETED"}
    assert sim.service.status("r").done == len(numbers_in(out)) == 2 * BATCHES


async def test_an_action_that_is_added_while_a_group_commits_gets_its_batches(sim, out, groups):
    held, go_on = [], threading.Event()
    groups["commit_group", "before"] = once(lambda calls: (held.extend(calls), go_on.wait(30)))
    await drain(sim, parquet(out / "a"))
    await sim.until(lambda: held)
    edited = rule("r", parquet(out / "a"), parquet(out / "b"), schedule=count_window(2))
    (sim.rules / "r.json").write_text(json.dumps(edited))
    await sim.until(lambda: len(sim.engine.supervisor._live["r"][0]._current.rule.actions) == 2)
    go_on.set()
    first = next(run.first for run in await ended(sim) if run.id == held[0][0].run_id)
    assert numbers_in(out / "a") == list(range(2 * BATCHES))
    assert numbers_in(out / "b") == list(range(first, 2 * BATCHES))


async def test_with_a_later_action_no_batch_is_committed_before_its_turn(sim, out, groups):
    await drain(sim, parquet(out), None, {"type": "LogAction"})
    await ended(sim)
    assert max(map(len, groups["prepare_group"])) > 2
    assert not groups["commit_group"]


async def test_each_partition_raises_one_event_whichever_batch_of_a_group_ends_it(sim, out, groups):
    hours = [START - (100 - n // 10) * 3_600_000 for n in range(2 * BATCHES)]
    bodies = [json.dumps({"n": n, "at": at}).encode() for n, at in enumerate(hours)]
    await drain(
        sim, parquet(out, partitionBy={"time": "at", "unit": "hour"}, lateness="1s"), bodies
    )
    await ended(sim)
    assert max(map(len, groups["commit_group"])) > 2
    raised = Counter((one.partition, one.late) for one in events(sim, "partition"))
    assert set(raised.values()) == {1}
    assert not any(late for _, late in raised)
    assert len(raised) == len(list(out.rglob("_SUCCESS"))) >= len(set(hours)) - 2


async def test_a_new_value_is_announced_once_by_a_group(sim, out, groups):
    bodies = [json.dumps({"n": n, "shop": n // 10}).encode() for n in range(2 * BATCHES)]
    await drain(sim, parquet(out, partitionBy="shop"), bodies)
    await ended(sim)
    assert [one.partition for one in events(sim, "partition")] == [f"shop={n}" for n in range(30)]
