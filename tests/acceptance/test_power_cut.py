"""What is reported as durable would survive a power cut, which `kill -9` cannot show."""

import os
import stat

import pyarrow.parquet as pq
import pytest

from ruleweir.adapters.spool.spool import DiskSpool
from ruleweir.adapters.state import StateDirectory
from ruleweir.model import Group, envelope
from ruleweir.testing import Bodies, make_context
from tests.support.actions import built


class Platter:
    """Keeps what a disk is bound to keep: each file and directory as it was at its last sync."""

    def __init__(self, root, monkeypatch):
        self.root, self.synced = root, {}
        for call in ("fsync", "fdatasync"):
            monkeypatch.setattr(os, call, self.sync)

    def sync(self, descriptor):
        path, status = f"/proc/self/fd/{descriptor}", os.fstat(descriptor)
        self.synced[status.st_ino] = self.content(path, status)

    def content(self, path, status):
        if stat.S_ISDIR(status.st_mode):
            return {name: os.stat(f"{path}/{name}").st_ino for name in os.listdir(path)}
        with open(path, "rb") as file:
            return file.read()

    def at_risk(self):
        """The files and directories that a power cut could now change."""
        return [
            str(path.relative_to(self.root))
            for path in (self.root, *self.root.rglob("*"))
            if self.synced.get(path.stat().st_ino) != self.content(path, path.stat())
        ]


@pytest.fixture
def platter(tmp_path, monkeypatch):
    return Platter(tmp_path, monkeypatch)


def group(count):
    return Group([envelope.pack()] * count, [b"x" * 100] * count)


def test_the_spool_is_on_disk_when_an_append_returns(platter):
    spool = DiskSpool(platter.root / "spool" / "rule", 0, 10_000)
    for now in range(1, 9):
        spool.append(group(30), now)
        assert platter.at_risk() == []
    spool.close()
    assert len(list(platter.root.rglob("*.spool"))) > 1


@pytest.mark.parametrize("tail", [b"", b"neither a record nor a torn one" * 9])
def test_what_a_killed_engine_left_is_on_disk_before_it_is_trusted(platter, tail):
    spool = DiskSpool(platter.root, 0, 2**20)
    spool.append(group(3), 1)
    spool.close()
    (segment,) = platter.root.glob("*.spool")
    with segment.open("ab") as file:
        file.write(tail)
    del platter.synced[segment.stat().st_ino]
    DiskSpool(platter.root, 0, 2**20).close()
    assert (platter.root / "damaged").exists() == bool(tail)
    assert platter.at_risk() == []


def test_the_token_is_on_disk_when_it_is_saved(platter):
    StateDirectory(platter.root).save_token("secret")
    assert platter.at_risk() == []


@pytest.mark.parametrize("more", [{}, {"partitionBy": ["shop"]}])
def test_a_file_is_on_disk_when_it_is_prepared_and_when_it_is_committed(platter, more):
    context = make_context()
    with built("ParquetAction", url=str(platter.root / "lake" / "orders"), **more) as action:
        prepared = action.prepare(context, Bodies([b'{"shop":"a","n":1}', b'{"shop":"b","n":2}']))
        assert platter.at_risk() == []
        action.commit(context, prepared.data)
        # A rename is one step on disk, so the directory that it leaves needs no sync of its own.
        assert platter.at_risk() == (["lake/orders"] if more else [])
    assert list(platter.root.rglob("*.parquet"))


def test_a_group_is_on_disk_when_it_is_prepared_and_when_it_is_committed(platter):
    state = make_context().state
    calls = [(make_context(state=state), Bodies([b'{"n":1}'])) for _ in range(70)]
    with built("ParquetAction", url=str(platter.root / "orders"), fileName="{run}") as action:
        plans = [one.data for one in action.prepare_group(calls)]
        assert platter.at_risk() == []
        action.commit_group([(run, plan) for (run, _), plan in zip(calls, plans, strict=True)])
        assert platter.at_risk() == []
    assert len(list(platter.root.rglob("*.parquet"))) == 70


def test_a_repeated_commit_syncs_a_rename_that_a_crash_left_in_doubt(platter):
    context = make_context()
    with built("ParquetAction", url=str(platter.root)) as action:
        plan = action.prepare(context, Bodies([b'{"n":1}'])).data
        action.commit(context, plan)
        del platter.synced[platter.root.stat().st_ino]
        action.commit(context, plan)
    assert platter.at_risk() == []


def test_the_files_that_compaction_removes_do_not_come_back(platter):
    context = make_context()
    with built("ParquetAction", url=str(platter.root)) as action:
        for n in range(3):
            action.run(make_context(state=context.state, run_id=f"run{n}"), Bodies([b'{"n":1}']))
        action.compact(context, [], 2**20, lambda *_: None)
    assert len(list(platter.root.glob("*.parquet"))) == 1
    assert platter.at_risk() == []


def test_a_widened_file_does_not_go_back(platter):
    context = make_context()
    with built("ParquetAction", url=str(platter.root)) as action:
        for n, body in enumerate([b'{"n":1}', b'{"n":2}', b'{"n":0.5}']):
            action.run(make_context(state=context.state, run_id=f"run{n}"), Bodies([body]))
        action.maintain(context)
    types = [pq.read_schema(path).field("n").type for path in platter.root.glob("*.parquet")]
    assert types == ["double"] * 3
    assert platter.at_risk() == []


def test_the_store_waits_for_its_disk(store):
    shared = store.is_shared
    with store.database.writing() as connection:
        setting = connection.value("SHOW synchronous_commit" if shared else "PRAGMA synchronous")
    assert setting == ("on" if shared else 2)
