"""New datasets are spelt as Hive does it, and earlier ones change over with `repair`."""

import json
import random
import time
from itertools import count

import pytest

from ruleweir.records.partitioning import names
from tests.support.actions import Bodies, MemoryState, context
from tests.support.rules import query

PARTS = ["countryCode", {"time": "at", "unit": "day"}]


class Killed(BaseException):
    """Nothing handles it, so it leaves things as `kill -9` would."""


def rows(*values, day=1):
    sent = ({"countryCode": value, "at": f"2024-03-0{day}", "n": 1} for value in values)
    return Bodies([json.dumps(one).encode() for one in sent])


def record(state, result):
    for key, value in result.saves.items():
        state.save(key, state.load(key)[0], value)
    return [partition.name for partition in result.partitions]


def directories(target):
    return sorted({name.rpartition("/")[0] for name in target.names()})


def earlier_dataset(build, target, state):
    """An action on a dataset that has a directory in the first release's spelling."""
    action = build(target, partitionBy=PARTS)
    action.files.touch("countryCode=a%2Bb/dt=2024-03-01/_SUCCESS")
    record(state, action.run(run := context(state), rows("a+b", "DE")))
    assert [kind for kind, _ in run.notices.texts] == ["partition-spelling"]
    return action


def test_a_new_dataset_is_spelt_as_hive_does_it(build, target):
    action = build(target, partitionBy="countryCode")
    action.run(run := context(), rows("a+b|<c>}", "NULL", "x/y {"))
    assert directories(target) == [f"countrycode={v}" for v in ("NULL", "a+b|<c>}", "x%2Fy %7B")]
    assert not run.notices.texts
    assert {row["countryCode"] for row in action.peek(run, 3)} == {"a+b|<c>}", "NULL", "x/y {"}


def test_the_two_spellings_convert_without_loss():
    draw = random.Random(1)
    for _ in range(500):
        value = "".join(draw.choices(["+", "%2B", "|", "}", "/", "NULL", "null", "é", "="], k=2))
        hive = names.step("Key", value[: draw.randrange(1, 9)])
        earlier = names.in_earlier_spelling(hive, ["Key"])
        assert names.in_hive_spelling(earlier) == names.in_hive_spelling(hive) == hive
        assert names.values_in(earlier) == names.values_in(hive)


def test_an_earlier_dataset_keeps_its_spelling_until_it_is_repaired(build, target):
    action = earlier_dataset(build, target, state := MemoryState())
    assert directories(target) == [f"countryCode={v}/dt=2024-03-01" for v in ("DE", "a%2Bb")]
    assert "repair" in action.ddl(context(state), "hive")
    under_way = action.prepare(slow := context(state), rows("a+b", "c|d"))

    other_process = build(target, partitionBy=PARTS)
    assert other_process.repair(context(state), lambda *_: None).startswith("renamed 2 directories")
    record(state, action.commit(slow, under_way.data))
    completed = record(state, action.run(context(state), rows("DE", day=3)))
    quiet = context(state, clock=lambda: int(time.time() * 1000) + 600_000)
    completed += record(state, action.partition_tracker.when_idle(quiet))

    expected = [f"countrycode={v}/dt=2024-03-01" for v in ("DE", "a+b", "c|d")]
    expected = sorted([*expected, "countrycode=DE/dt=2024-03-03"])
    assert directories(target) == sorted(completed) == expected
    counts = query(target.fetch(), "countrycode, count(*)", "GROUP BY 1 ORDER BY 1")
    assert counts == [("DE", 2), ("a+b", 2), ("c|d", 1)]
    # The files that moved are still ours.
    compacted = action.compact(context(state), ["countryCode=a+b"], 2**27, lambda *_: None)
    assert compacted == "rewrote 2 files as 1"


@pytest.mark.parametrize("whole_directories", [True, False])
def test_a_kill_at_any_step_of_the_renaming_loses_and_doubles_nothing(
    build, tmp_path, whole_directories
):
    for steps in count():
        out, state = tmp_path / str(steps), MemoryState()
        dying, left = earlier_dataset(build, out, state), iter(range(steps))
        dying.files.renames_atomically = whole_directories

        def mortal(call, left=left):
            def called(*arguments):
                if next(left, None) is None:
                    raise Killed
                return call(*arguments)

            return called

        for name in ("rename", "replace", "touch", "delete", "remove_directory"):
            setattr(dying.files, name, mortal(getattr(dying.files, name)))
        try:
            dying.repair(context(state), lambda *_: None)
            break
        except Killed:
            restarted = build(out, partitionBy=PARTS)
            restarted.run(context(state), rows("a+b"))
            restarted.maintain(context(state))
        assert sorted(one.name for one in out.iterdir()) == ["countrycode=DE", "countrycode=a+b"]
        assert query(out, "count(*)") == [(3,)]
        assert (out / "countrycode=a+b/dt=2024-03-01/_SUCCESS").exists()
    assert steps >= 2
