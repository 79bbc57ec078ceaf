"""`mode: replace`, and reading partitions back for a transform."""

from contextlib import suppress
from datetime import UTC, datetime
from itertools import count

import pyarrow as pa
import pytest

from ruleweir.action import NeedsAttention
from ruleweir.model import to_millis
from ruleweir_actions.storage import local
from ruleweir_actions.storage.local import LocalFiles
from tests.support.actions import Bodies, MemoryState, context
from tests.support.datasets import Writer
from tests.support.rules import query

_readings = count(1)


class Crash(BaseException):
    pass


def made_from(state, *sources):
    return context(state, sources=sources, sources_read_at=next(_readings))


def rows(**by_shop):
    return Bodies.of([{"shop": shop, "n": n} for shop, n in by_shop.items()])


def read(action, state, *names):
    with action.read_partitions(context(state), names) as opened:
        return pa.Table.from_batches(opened.batches(), opened.schema).drop_columns("_rescued")


def crash_at(monkeypatch, fatal, state):
    """Crash before the call with this number, among those that change a file or the state."""
    steps = count()

    def watch(owner, name):
        original = getattr(owner, name)

        def watched(*arguments):
            if next(steps) == fatal:
                raise Crash
            return original(*arguments)

        monkeypatch.setattr(owner, name, watched)

    for name in ("replace", "touch", "delete"):
        watch(LocalFiles, name)
    watch(local, "_rename_without_replacing")
    watch(state, "save")


def test_a_run_replaces_only_what_was_made_from_its_sources(build, target):
    action, state = build(target, partitionBy="shop"), MemoryState()
    action.run(made_from(state, "mon"), rows(a=1, b=2))
    action.run(made_from(state, "tue"), rows(a=3))
    action.run(made_from(state, "wed"), rows(a=4))
    action.run(context(state, rule="other", sources=("mon",)), rows(a=5))
    action.compact(context(state), (), 2**27, lambda *_: None)
    result = action.run(made_from(state, "mon", "tue"), rows(a=6, c=7))
    assert query(target.fetch(), "shop, n", "ORDER BY n") == [
        ("a", 4),
        ("a", 5),
        ("a", 6),
        ("c", 7),
    ]
    assert [one.name for one in result.partitions] == ["shop=a", "shop=b", "shop=c"]
    assert "shop=c/_SUCCESS" in target.names()
    assert sorted(read(action, state, "shop=a", "shop=b")["n"].to_pylist()) == [4, 5, 6]
    action.run(made_from(state, "mon", "tue"), rows())
    assert query(target.fetch(), "n", "ORDER BY n") == [(4,), (5,)]


@pytest.mark.parametrize("target", ["local", "s3"], indirect=True)
def test_a_run_that_read_earlier_never_replaces_one_that_read_later(build, target):
    action, state = build(target), MemoryState()
    first, slow, last = (made_from(state, "mon") for _ in range(3))
    plans = [action.prepare(run, rows(a=n)).data for n, run in enumerate((first, slow, last))]
    names = [action.commit(first, plans[0]).partitions[0].name]
    names += [action.commit(last, plans[2]).partitions[0].name]
    assert action.commit(slow, plans[1]).text.startswith("skipped")
    assert action.commit(first, plans[0]).text.startswith("skipped")
    assert len(target.names()) == len(set(names)) == 1
    assert read(action, state, names[0]).to_pylist() == [{"shop": "a", "n": 2}]


def test_a_replacement_recovers_from_a_crash_at_each_step(build, tmp_path, monkeypatch):
    for fatal in count():
        out, state = tmp_path / str(fatal), MemoryState()
        action = build(out, partitionBy="shop")
        action.run(made_from(state, "mon"), rows(a=1, b=2))
        run, has_crashed = made_from(state, "mon", "tue"), True
        plan = action.prepare(run, rows(a=3, c=4)).data
        with monkeypatch.context() as patch, suppress(Crash):
            crash_at(patch, fatal, state)
            action.commit(run, plan)
            has_crashed = False
        assert read(action, state, "shop=a")["n"].to_pylist() in ([1], [3])
        assert len(build(out, partitionBy="shop").commit(run, plan).partitions) == 3
        assert query(out, "shop, n", "ORDER BY n") == [("a", 3), ("c", 4)]
        if not has_crashed:
            break
    assert fatal > 7


def test_append_keeps_every_run_and_replace_needs_partitions(build, out):
    action, state = build(out, mode="append"), MemoryState()
    for n in range(2):
        action.run(made_from(state, "mon"), rows(a=n))
    assert query(out, "n", "ORDER BY n") == [(0,), (1,)]
    with pytest.raises(NeedsAttention, match='Remove "mode"'):
        build(out, mode="replace").run(context(state), rows(a=1))


@pytest.mark.parametrize("timestamps", ["int64", "int96"])
def test_partitions_are_read_with_their_columns_under_todays_types(build, out, timestamps):
    parts = ["Shop", {"time": "at", "unit": "hour"}]
    action = build(out, partitionBy=parts, schema={"at": "timestamp"}, timestamps=timestamps)
    writer = Writer(action)
    times = [datetime(2024, 3, day, 10, tzinfo=UTC) for day in (1, 2)]
    writer.send(*({"Shop": 7, "at": at.isoformat(), "n": 1} for at in times))
    writer.send({"at": times[0].isoformat(), "n": 2.5, "note": "new"})
    start = to_millis(times[0])
    names = action.partitions_during(writer.context(), start, start + 1)
    hour = {"at": times[0], "dt": "2024-03-01", "hr": "10"}
    assert read(action, writer.state, *names).to_pylist() == [
        {"Shop": 7, "n": 1.0, "note": None, **hour},
        {"Shop": None, "n": 2.5, "note": "new", **hour},
    ]
    assert not action.partitions_during(writer.context(), start - 1, start)


def test_no_row_is_read_twice_after_a_crash_in_a_compaction(build, tmp_path, monkeypatch):
    for fatal in range(7):
        writer = Writer(build(tmp_path / str(fatal), partitionBy="shop"))
        for n in range(3):
            writer.send({"shop": "a", "n": n})
        with monkeypatch.context() as patch:
            crash_at(patch, fatal, writer.state)
            with pytest.raises(Crash):
                writer.compact()
        assert read(writer.action, writer.state, "shop=a")["n"].to_pylist() == [0, 1, 2]


def test_a_file_that_cannot_be_read_fails_the_reading(build, out):
    writer = Writer(build(out, partitionBy="shop"))
    writer.send({"shop": "a", "n": 1})
    (out / "shop=a" / "cut.parquet").write_bytes(b"PAR1")
    with pytest.raises(NeedsAttention, match=r"cut\.parquet cannot be read"):
        read(writer.action, writer.state, "shop=a")
