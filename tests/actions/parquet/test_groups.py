"""A group of batches gives the files that the batches give one by one."""

import json
import os
import random
import threading
import time
from datetime import UTC, datetime, timedelta

import pyarrow.parquet as pq
import pytest

from ruleweir.action import Cancelled, Unavailable
from ruleweir_actions.storage import local
from tests.support.actions import Bodies, MemoryState, built, context
from tests.support.rules import numbered, numbers_in

ODD = [b"", b"[]", b'{"n":', b'[{"n":1},{"n":2}]', b'{"n":"x"}', b'{"n":0.5}', b'{"n":1} {"n":2}']
ODD += [b'{"price":0.10000000000000000001}', b'{"late":{"a":[1]}}', b'\xef\xbb\xbf{"n":3}']


def calls_for(batches, state=None):
    state, noon = state or MemoryState(), datetime(2027, 1, 1, 12, tzinfo=UTC)
    return [
        (context(state, logical_time=noon + timedelta(seconds=at)), Bodies(bodies, arrived_ms=at))
        for at, bodies in enumerate(batches)
    ]


def files_in(directory):
    return {
        str(path.relative_to(directory)): (table.schema, table.to_pylist())
        for path in directory.rglob("*.parquet")
        for table in [pq.ParquetFile(path).read()]
    }


@pytest.mark.parametrize("seed", range(12))
def test_a_group_gives_the_same_files_and_dead_letters(tmp_path, seed):
    dice = random.Random(seed)
    more = dice.choice([{}, {"partitionBy": "shop"}, {"metadata": ["arrivedAt"]}])

    def body():
        row = {"n": dice.randrange(99), "price": dice.random(), "shop": dice.choice("ab")}
        row |= {"tags": [{"k": "v"}] * dice.randrange(3), "user": {"id": dice.randrange(9)}}
        return dice.choice(ODD) if dice.random() < 0.02 else json.dumps(row).encode()

    batches = [[body() for _ in range(dice.randint(1, 6))] for _ in range(40)]
    rejected = {}
    for name, size in (("alone", 1), ("together", 4)):
        calls = calls_for(batches)
        with built("ParquetAction", url=str(tmp_path / name), **more) as action:
            prepared = [
                one for at in range(0, 40, size) for one in action.prepare_group(calls[at:][:size])
            ]
            for (run, _), one in zip(calls, prepared, strict=True):
                action.commit(run, one.data)
        rejected[name] = [(one.rejected, one.rescued) for one in prepared]
    assert rejected["alone"] == rejected["together"]
    assert files_in(tmp_path / "alone") == files_in(tmp_path / "together") != {}


def test_a_group_that_fails_leaves_no_draft(out):
    calls = calls_for(numbered(n, n + 1) for n in range(100))
    calls[-1][0].cancelled.set()
    with built("ParquetAction", url=str(out)) as action, pytest.raises(Cancelled):
        action.prepare_group(calls)
    assert not list(out.iterdir())


def test_a_slow_disk_syncs_a_groups_files_side_by_side(out, monkeypatch):
    inside, most, real = set(), [0], os.fsync

    def slow(descriptor):
        inside.add(threading.get_ident())
        most.append(len(inside))
        time.sleep(0.02)
        inside.discard(threading.get_ident())
        real(descriptor)

    monkeypatch.setattr(os, "fsync", slow)
    calls = calls_for(numbered(n, n + 1) for n in range(30))
    with built("ParquetAction", url=str(out)) as action:
        plans = [one.data for one in action.prepare_group(calls)]
        action.commit_group([(run, plan) for (run, _), plan in zip(calls, plans, strict=True)])
    assert max(most) > 1
    assert numbers_in(out) == list(range(30))


def test_the_time_limit_is_for_each_file_and_a_group_stops_once_it_is_past(out, monkeypatch):
    write, written, go_on = local._write, [], threading.Event()

    def slow(descriptor, data):
        go_on.wait(0.05 if len(written) < 30 else 30)
        written.append(write(descriptor, data))

    monkeypatch.setattr(local, "_write", slow)
    calls = calls_for(numbered(n, n + 1) for n in range(40))
    with built("ParquetAction", url=str(out), ioTimeout="1s") as action:
        with pytest.raises(Unavailable, match="no answer"):
            action.prepare_group(calls)
        assert len(written) == 30
    go_on.set()
    time.sleep(0.1)
    assert len(written) <= 31
