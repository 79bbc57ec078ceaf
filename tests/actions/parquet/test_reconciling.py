"""Where a stored schema and the files disagree, the files are the truth."""

import copy
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ruleweir_actions.parquet import dataset
from tests.support.datasets import Writer, types_of
from tests.support.rules import query


def test_our_own_integers_still_widen_with_a_fresh_state(build, target):
    Writer(build(target)).send({"n": 1, "o": {"l": [1], "big": -(2**60)}, "id": 2**60})
    fresh = Writer(build(target))
    fresh.send({"n": 9.99, "o": {"l": [0.5], "big": 0.5}, "id": 0.5})
    fresh.maintain()
    assert types_of(target.fetch(), "n") == ["double"] * 2
    assert query(target.fetch(), "n, o.l, o.big, id, _rescued", "ORDER BY n") == [
        (1, [1], -(2**60), 2**60, None),
        (9.99, [0.5], None, None, '{"/o/big":0.5,"/id":0.5}'),
    ]


def test_a_restored_state_takes_what_the_files_have_learned_since(build, out):
    writer = Writer(build(out, partitionBy="k"))
    for _ in range(110):
        writer.send({"k": "z", "n": 1, "id": 1})
    backup = copy.deepcopy(writer.state)
    writer.send({"k": "a", "n": 0.5, "code": "x", "id": 2**60})
    restored = Writer(build(out, partitionBy="k"), backup)
    restored.send({"k": "b", "n": 2, "code": 5, "id": 0.5})
    restored.maintain()
    assert (set(types_of(out, "n")), set(types_of(out, "id"))) == ({"double"}, {"int64"})
    assert query(out, "n, code, _rescued", "WHERE k = 'b'") == [(2, None, '{"/code":5,"/id":0.5}')]


def test_a_state_from_before_the_directory_was_refilled_takes_the_new_types(build, out):
    old = Writer(build(out))
    old.send({"code": 1})
    shutil.rmtree(out)
    Writer(build(out)).send({"code": "x"})
    Writer(build(out), old.state).send({"code": "y"})
    assert query(out, "code", "ORDER BY code") == [("x",), ("y",)]


def test_a_rewrite_that_a_lost_state_had_begun_is_finished(build, out):
    writer = Writer(build(out))
    for n in (1, 2, 3, 0.5):
        writer.send({"n": n})
    assert Writer(build(out)).repair() == "rewrote 2 files"
    assert types_of(out, "n") == ["double"] * 4


@pytest.mark.parametrize("restarted", [True, False])
def test_a_deleted_directory_takes_its_schema_with_it(build, out, monkeypatch, restarted):
    monkeypatch.setattr(dataset, "_FRESH_SECONDS", 0)
    writer = Writer(build(out))
    for value in (1, "x", True):
        writer.send({"code": value, f"only {value}": 1})
        (path,) = out.iterdir()
        assert pq.read_table(path).to_pylist() == [
            {"code": value, f"only {value}": 1, "_rescued": None}
        ]
        shutil.rmtree(out)
        writer = Writer(build(out), writer.state) if restarted else writer


def test_the_schema_stays_while_a_reader_takes_the_files_away(build, target, monkeypatch):
    monkeypatch.setattr(dataset, "_FRESH_SECONDS", 0)
    writer = Writer(build(target))
    writer.send({"n": 0.5})
    writer.action.files.delete(*target.names())
    writer.send({"n": 1})
    assert types_of(target.fetch(), "n") == ["double"]


def test_a_schema_whose_first_file_is_on_its_way_is_not_taken_for_a_deleted_one(build, out):
    first = Writer(build(out))
    prepared = first.action.prepare(slow := first.context(), first.batch({"code": "x"}))
    Writer(build(out), first.state).send({"code": 5})
    first.action.commit(slow, prepared.data)
    assert types_of(out, "code") == ["string"] * 2


def test_another_writers_later_file_does_not_change_a_stored_schema(build, out):
    writer = Writer(build(out))
    writer.send({"n": 1})
    pq.write_table(pa.table({"theirs": [1]}), out / "z.parquet")
    restarted = Writer(build(out), writer.state)
    restarted.send({"n": 2})
    assert [one.name for one in restarted.action.columns(writer.context())] == ["n", "_rescued"]


def test_a_busy_rule_does_not_look_at_the_directory_for_each_batch(build, out, monkeypatch):
    monkeypatch.setattr(dataset, "_FRESH_SECONDS", 600)
    writer = Writer(build(out))
    writer.send({"n": 0})
    for call in ("size", "entries", "read", "attributes"):
        monkeypatch.setattr(writer.action.files, call, None)
    writer.send({"n": 1})
    assert len(list(out.iterdir())) == 2
