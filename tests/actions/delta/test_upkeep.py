"""Compaction, retention, repair and replacement each make one commit, which readers see whole."""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from deltalake import DeltaTable

from ruleweir.testing import make_context
from tests.support.delta import batch_of, delta_commits, delta_numbers, delta_rows, prepare, write
from tests.support.waiting import until

BY_DAY = {"partitionBy": {"time": "at", "unit": "day"}}
DAY = 86_400_000


def on_day(day, n):
    return {"n": n, "at": f"1970-01-0{day}T12:00:00Z"}


def compact(action, *partitions):
    return action.compact(make_context(), partitions, 2**20, lambda *_: None)


def test_partitions_are_announced_read_merged_and_expired(delta, out):
    action, context = delta(**BY_DAY), make_context()
    for n in range(2):
        result = write(action, [on_day(1, n), on_day(3, 10 + n), on_day(3, 20 + n)])
    assert [one.name for one in result.partitions] == ["dt=1970-01-01"]
    assert action.partitions_during(context, DAY, 9 * DAY) == ["dt=1970-01-03"]
    with action.read_partitions(context, ["dt=1970-01-01"]) as rows:
        before = len(delta_commits(out))
        assert compact(action, "dt=1970-01-01") == "merged 2 files into 1"
        assert action.expire(context, DAY, dry_run=True).startswith("would remove 1 file from 1")
        assert action.expire(context, DAY, dry_run=False) == "removed 1 file from 1 partition"
        read = [row for batch in rows.batches() for row in batch.to_pylist()]
    assert sorted((row["n"], row["dt"]) for row in read) == [(0, "1970-01-01"), (1, "1970-01-01")]
    assert len(delta_commits(out)) == before + 2
    assert delta_numbers(out) == [10, 11, 20, 21]
    assert [row["n"] for row in action.peek(context, 3)] == [20, 11, 21]
    assert [one.name for one in action.columns(context) if one.partition] == ["dt"]


def test_repair_moves_values_between_columns_and_rescued(delta, out):
    write(
        delta(), [{"n": 1, "code": 7, "price": "1.5"}, {"n": 2, "code": 8}, {"n": 3, "code": "x"}]
    )
    action, context = delta(schema={"code": "string", "price": "double"}), make_context()
    action.run(context, batch_of([{"n": 4, "code": 9}]))
    assert "run `ruleweir repair`" in context.notices.texts["type-waits", "test"]
    before = len(delta_commits(out))
    assert action.repair(context, lambda *_: None) == "rewrote 2 files"
    assert action.repair(context, lambda *_: None) == "nothing to rewrite"
    assert (len(delta_commits(out)), context.notices.texts) == (before + 1, {})
    write(action, [{"n": 5, "code": "y"}])
    assert delta_rows(out, "code, price, _rescued", "ORDER BY n") == [
        ["7", 1.5, None],
        *([code, None, None] for code in "8x9y"),
    ]


def test_old_files_go_in_time_and_no_stranger_is_taken_for_an_orphan(delta, out):
    action = delta(keepHistory="30m")
    for n in range(2):
        write(action, [{"n": n}])
    old = list(out.glob("*.parquet"))
    (stranger := out / "under-way.parquet").touch()
    parked = prepare(action, [{"n": 2}])
    compact(action)
    action.follow_up(make_context())
    assert all(file.exists() for file in old)
    last = max(out.glob("_delta_log/*.json"))
    aged = f'"deletionTimestamp":{time.time_ns() // 10**6 - 2 * 3_600_000}'
    last.write_text(re.sub(r'"deletionTimestamp":\d+', aged, last.read_text()))
    DeltaTable(out).create_checkpoint()
    delta().follow_up(make_context())
    assert not any(file.exists() for file in old)
    action.commit(*parked)
    assert stranger.exists()
    assert delta_numbers(out) == [0, 1, 2]


def test_replace_takes_only_this_rules_rows_from_the_same_sources(delta, out):
    action = delta(partitionBy="p")

    def replace(numbers, *sources, at=1, p="x", rule="test"):
        rows = [{"n": n, "p": p} for n in numbers]
        return write(action, rows, sources=sources, sources_read_at=at, rule=rule)

    replace([1], "a"), replace([2], "b"), replace([3], "a", rule="other")
    write(action, [{"n": 4, "p": "x"}])
    assert [one.name for one in replace([5], "a", at=3, p="y").partitions] == ["p=x", "p=y"]
    assert replace([6], "a", at=2).text.startswith("skipped")
    assert delta_numbers(out) == [2, 3, 4, 5]
    DeltaTable(out).optimize.compact()  # Another engine mixes the sources in one file.
    replace([7], "b", at=4)
    assert delta_numbers(out) == [3, 4, 5, 7]
    replace([], "a", "b", at=5)
    assert delta_numbers(out) == [3, 4]


def test_a_reader_that_polls_only_ever_sees_a_right_answer(delta, out, request):
    """Every change keeps the count of rows and their sum."""
    appends, upserts, done = delta(), delta(mode="upsert", key="n"), threading.Event()
    rounds, size = (20, 20_000) if request.config.getoption("--full") else (2, 100)
    for part in range(4):
        write(appends, [{"n": n, "x": 1} for n in range(part, size, 4)])
    write(appends, [{"n": -1, "x": 0}], sources=("s",))
    seen = []

    def poll():
        while not done.is_set():
            seen.extend(delta_rows(out, "count(), sum(x)"))

    def polled(change, *arguments, **context):
        change(*arguments, **context)
        answers = len(seen)
        until(lambda: len(seen) > answers or reading.done(), every=0.005)

    with ThreadPoolExecutor(1) as reader:
        reading = reader.submit(poll)
        try:
            for turn in range(1, rounds + 1):
                polled(compact, appends)
                moved = [{"n": n, "x": 1 + turn * (-1) ** n, f"c{turn}": 1} for n in range(size)]
                polled(write, upserts, moved)
                for x in (0.5, 1):
                    polled(
                        write, upserts, [{"n": 0, "x": x, f"c{turn}": 0.5}, {"n": 1, "x": 2 - x}]
                    )
                polled(write, appends, [{"n": -1, "x": 0}], sources=("s",), sources_read_at=turn)
        finally:
            done.set()
    reading.result()
    assert {tuple(answer) for answer in seen} == {(size + 1, size)}
