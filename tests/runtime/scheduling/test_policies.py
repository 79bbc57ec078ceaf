"""Each overlap, catch-up and constraint on a fake clock, with and without restarts."""

import pytest

from tests.support.simulation import START

LOG = {"type": "LogAction"}


def every(seconds, **keys):
    return {"trigger": "every", "every": seconds, **keys}


def on_partition(**keys):
    return {"trigger": "partitions", "dataset": "d", **keys}


def partitions_of(call):
    return [event["partition"] for event in call["events"] if event["kind"] == "partition"]


@pytest.mark.parametrize(
    ("overlap", "during", "after"),
    [
        (None, "RUNNING SKIPPED", "COMPLETED SKIPPED"),
        ("skip", "RUNNING SKIPPED", "COMPLETED SKIPPED"),
        ("queue", "RUNNING WAITING", "COMPLETED COMPLETED"),
        ("replace", "REPLACED RUNNING", "REPLACED COMPLETED"),
        ("allow", "RUNNING RUNNING", "COMPLETED COMPLETED"),
    ],
)
async def test_overlap(sim, probe, overlap, during, after):
    probe.mode("hang")
    await sim.apply(every(10, overlap=overlap), probe.action())
    await sim.at(10)
    await sim.expect("10 RUNNING")
    await sim.at(20)
    await sim.expect(*map("{} {}".format, (10, 20), during.split()))
    await sim.step()
    probe.mode("")
    runs = await sim.expect(*map("{} {}".format, (10, 20), after.split()))
    assert all(bool(run.reason) != (run.status == "COMPLETED") for run in runs)


@pytest.mark.parametrize(
    ("keys", "history", "through"),
    [
        ({"catchUp": "none"}, ["10 SKIPPED"], 50),
        ({}, ["10 SKIPPED", "50 COMPLETED"], 40),
        ({"catchUp": "all"}, [f"{n}0 COMPLETED" for n in range(1, 6)], None),
        ({"catchUp": "all", "maxCatchUp": 2}, ["10 COMPLETED", "20 COMPLETED", "30 SKIPPED"], 50),
    ],
)
async def test_catch_up(sim, probe, keys, history, through):
    await sim.apply(every(10, **keys), probe.action())
    await sim.down_until(55)
    runs = await sim.expect(*history)
    assert [(run.through - START) // 1000 for run in runs if run.through] == (
        [through] if through else []
    )
    assert [call["time"] for call in probe.calls] == sorted(call["time"] for call in probe.calls)
    await sim.at(60)
    await sim.expect(*history, "60 COMPLETED")


async def test_a_clock_that_jumps_a_year_misses_ticks_and_is_followed_back(sim):
    await sim.apply(every(1, catchUp="none", endAt="2028-02-01"), LOG)
    await sim.at(400 * 86_400)
    (skipped,) = await sim.expect("1 SKIPPED")
    assert skipped.through > START + 300 * 86_400_000
    await sim.at(5)
    await sim.until(lambda: (sim.service.rule("r").summary.next_run or "9") < "2028")
    await sim.at(6)
    await sim.expect("1 SKIPPED", "6 COMPLETED")


@pytest.mark.parametrize(("keys", "third"), [({}, "ABORTED"), ({"ifNotMet": "wait"}, "WAITING")])
async def test_concurrency(sim, probe, keys, third):
    probe.mode("hang")
    await sim.apply(
        every(10, constraints=[{"type": "concurrency", "max": 2, **keys}]), probe.action()
    )
    history = ["10 RUNNING", "20 RUNNING", f"30 {third}"]
    for turn in (1, 2, 3):
        await sim.at(10 * turn)
        await sim.expect(*history[:turn])
    await sim.step()
    probe.mode("")
    await sim.expect("10 COMPLETED", "20 COMPLETED", f"30 {third.replace('WAITING', 'COMPLETED')}")


async def test_delay_counts_from_when_the_whole_trigger_is_met(sim):
    await sim.apply(on_partition(count=2, constraints=[{"type": "delay", "for": "30s"}]), LOG)
    await sim.partition("a")
    await sim.at(20)
    await sim.partition("b")
    await sim.at(49)
    assert "delayed by 30s" in (await sim.expect("20 WAITING"))[0].reason
    await sim.at(50)
    assert (await sim.expect("20 COMPLETED"))[0].started_at == START + 50_000


@pytest.mark.parametrize(("keys", "outside"), [({}, "WAITING"), ({"ifNotMet": "abort"}, "ABORTED")])
async def test_time_window_across_midnight_in_the_schedules_zone(sim, keys, outside):
    window = {"type": "timeWindow", "start": "22:00", "end": "01:00", **keys}  # 13:00 to 16:00 UTC.
    await sim.apply(
        {"trigger": "cron", "cron": "0 1 * * *", "timezone": "Asia/Tokyo", "constraints": [window]},
        LOG,
    )
    await sim.at(4 * 3600)
    assert "22:00 to 01:00 Asia/Tokyo" in (await sim.expect(f"14400 {outside}"))[0].reason
    await sim.at(25 * 3600)
    (run,) = await sim.expect(f"14400 {outside.replace('WAITING', 'COMPLETED')}")
    assert run.started_at == (None if keys else START + 25 * 3_600_000)


@pytest.mark.parametrize(("keys", "second"), [({}, "ABORTED"), ({"ifNotMet": "wait"}, "WAITING")])
async def test_since_last_run(sim, keys, second):
    await sim.apply(
        every(10, constraints=[{"type": "sinceLastRun", "atLeast": "15s", **keys}]), LOG
    )
    await sim.at(10)
    await sim.expect("10 COMPLETED")
    await sim.at(20)
    await sim.expect("10 COMPLETED", f"20 {second}")
    await sim.at(25)
    await sim.expect("10 COMPLETED", f"20 {second.replace('WAITING', 'COMPLETED')}")


async def test_a_run_that_waits_too_long_is_dropped_and_leaves_its_partitions(sim, probe):
    window = {"type": "timeWindow", "start": "13:00", "end": "14:00"}
    await sim.apply(on_partition(constraints=[window], timeout="10m"), probe.action())
    await sim.partition("a")
    await sim.expect("0 WAITING")
    await sim.at(600)
    assert "timeout of 10m" in (await sim.expect("0 DROPPED"))[0].reason
    await sim.at(3600)
    await sim.partition("b")
    await sim.expect("0 DROPPED", "3600 COMPLETED")
    assert partitions_of(probe.calls[-1]) == ["a", "b"]


@pytest.mark.parametrize(
    ("overlap", "during", "last"),
    [
        (None, "RUNNING WAITING", ["c"]),
        ("skip", "RUNNING SKIPPED", ["b", "c"]),
        ("replace", "REPLACED RUNNING", ["c"]),
    ],
)
async def test_no_overlap_policy_passes_over_a_partition(sim, probe, overlap, during, last):
    probe.mode("hang")
    await sim.apply(on_partition(overlap=overlap), probe.action())
    await sim.partition("a")
    await sim.partition("b")
    await sim.expect(*(f"0 {status}" for status in during.split()))
    probe.mode("")
    await sim.until(lambda: not any(run.open for run in sim.runs()))
    await sim.partition("c")
    await sim.until(lambda: len(sim.runs()) == 3 and not sim.runs()[-1].open)
    completed = {run.id for run in sim.runs() if run.status == "COMPLETED"}
    handled = {call["run"]: partitions_of(call) for call in probe.calls if call["run"] in completed}
    assert [name for names in handled.values() for name in names] == ["a", "b", "c"]
    assert partitions_of(probe.calls[-1]) == last


@pytest.mark.parametrize("overlap", ["skip", "replace", None])
async def test_a_trigger_closes_the_window_and_no_policy_passes_over_a_message(sim, probe, overlap):
    probe.mode("hang")
    await sim.apply(every(10, overlap=overlap), probe.action(), input={"type": "MQ", "MQName": "q"})
    await sim.deliver([b"a", b"b"])
    await sim.at(10)
    await sim.expect("10 RUNNING")
    await sim.deliver([b"c"])
    await sim.at(20)
    await sim.until(
        lambda: len(sim.runs()) == 2 and (overlap != "replace" or sim.runs()[1].messages)
    )
    probe.mode("")
    await sim.until(lambda: not any(run.open for run in sim.runs()))
    await sim.at(30)
    await sim.until(lambda: len(sim.runs()) == 3 and not sim.runs()[-1].open)
    sizes = {"skip": [2, 0, 1], "replace": [0, 3, 0], None: [2, 1, 0]}
    assert [run.messages for run in sim.runs()] == sizes[overlap]
    books = sim.service.status("r")
    assert (books.received, books.done, books.pending) == (3, 3, 0)


async def test_max_runs_counts_only_the_ticks_that_ran(sim, probe):
    probe.mode("hang")
    await sim.apply(every(10, maxRuns=2), probe.action())
    await sim.at(10)
    await sim.expect("10 RUNNING")
    await sim.at(20)
    await sim.expect("10 RUNNING", "20 SKIPPED")
    probe.mode("")
    await sim.expect("10 COMPLETED", "20 SKIPPED")
    await sim.at(30)
    await sim.expect("10 COMPLETED", "20 SKIPPED", "30 COMPLETED")
    assert sim.service.rule("r").summary.next_run is None


async def test_jitter_delays_the_start_and_keeps_the_logical_time(sim):
    await sim.apply(every(100, jitter="50s"), LOG)
    for moment in range(100, 151, 10):
        await sim.at(moment)
        await sim.status("anything")
    (run,) = await sim.expect("100 COMPLETED")
    assert run.started_at > run.logical_time


async def test_once_is_archived_after_it_fires_and_a_past_one_is_skipped(sim):
    await sim.apply({"trigger": "once", "at": "2027-03-01T12:00:30Z"}, LOG)
    await sim.apply({"trigger": "once", "at": "2027-03-01T11:59:00Z"}, LOG, name="past")
    await sim.down_until(500)
    await sim.expect("30 COMPLETED")
    await sim.expect("-60 SKIPPED", name="past")
    await sim.until(lambda: len(sim.service.rules(status="archived").items) == 2)
    await sim.step()
    await sim.expect("30 COMPLETED")
