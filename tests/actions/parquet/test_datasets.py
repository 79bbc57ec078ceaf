"""Partitions, widening, compaction and retention, with the action called directly."""

import gzip
import json
import random
import shutil
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import ruleweir.records.encodings
from ruleweir.action import NeedsAttention
from ruleweir.model import to_millis
from ruleweir.records.partitioning import sorter as partitions
from tests.support.actions import Bodies, MemoryState, context
from tests.support.readers import drifting_windows, read_by_duckdb, read_by_pyarrow
from tests.support.rules import numbered, numbers_in, query, rows_per_file

HOURLY = [{"time": "at", "unit": "hour"}]
MAP = pa.map_(pa.string(), pa.int64())


def bodies(*objects):
    return Bodies([json.dumps(one).encode() for one in objects])


def record(state, result):
    """What the engine does with a result."""
    for key, value in result.saves.items():
        state.save(key, state.load(key)[0], value)
    return [(partition.name, partition.late) for partition in result.partitions]


def compact(action, state, size=2**27, only=()):
    return action.compact(context(state), only, size, lambda *_: None)


def test_any_value_stays_a_value_in_its_directory_and_survives_compaction(build, target):
    values = ["../up", "a/b", "12:30", "100%2F", "é ü+", "NULL", "x=y", "a\nb", None]
    unfit = ["", "__HIVE_DEFAULT_PARTITION__", "x" * 300]
    state, action = MemoryState(), build(target, partitionBy=["k"])
    sent = bodies(*({"k": value, "n": n} for n, value in enumerate(values + unfit)))
    first, second = (record(state, action.run(context(state), sent)) for _ in range(2))
    assert (len(first), second) == (len(values), [])
    assert compact(action, state) == "rewrote 18 files as 9"
    assert all(name.count("/") == 1 for name in target.names())
    expected = [(value, None) for value in values] + [(None, {"/k": value}) for value in unfit]
    for read in (read_by_duckdb, read_by_pyarrow):
        rows = sorted(read(target.fetch()), key=lambda row: row["n"])[::2]
        assert [(row["k"], json.loads(row["_rescued"] or "null")) for row in rows] == expected
    assert [row["k"] for row in action.peek(context(state), 99)].count("../up") == 2


def test_peek_gives_the_last_rows_in_order_across_files_row_groups_and_batches(build, tmp_path):
    for name, numbers in {"a": range(20_000), "b": range(20_000, 20_007)}.items():
        table = pa.table({"n": numbers, "m": pa.array([[("k", n)] for n in numbers], MAP)})
        pq.write_table(
            table, tmp_path / f"{name}.parquet", row_group_size=10_000 if name == "a" else 3
        )
    action = build(tmp_path)
    for count in (1, 2, 7, 8, 2000, 10_007, 12_000, 30_000):
        assert [row["n"] for row in action.peek(context(), count)] == [*range(20_007)][-count:]


def test_a_time_partition_completes_once_the_data_has_passed_it_and_again_when_late(build, target):
    state, action = MemoryState(), build(target, partitionBy=HOURLY, lateness="10m")

    def commit(*times, **keys):
        sent = bodies(*({"at": f"2024-03-01T{time}:00Z"} for time in times))
        return record(state, action.run(context(state, **keys), sent))

    assert commit("10:59", "11:09") == []
    assert commit("13:00", "13:00", behind=True) == []
    assert not any("_SUCCESS" in name for name in target.names())
    assert commit("11:10", "11:10") == [("dt=2024-03-01/hr=10", False)]
    assert commit("10:00", "11:11", "11:11") == [("dt=2024-03-01/hr=10", True)]
    assert record(state, action.partition_tracker.when_idle(context(state))) == []
    quiet = context(state, clock=lambda: to_millis(datetime.now(UTC)) + 600_000)
    assert record(state, action.partition_tracker.when_idle(quiet)) == [
        (f"dt=2024-03-01/hr={h}", False) for h in (11, 13)
    ]
    assert record(state, action.partition_tracker.when_idle(quiet)) == []
    assert sum(name.endswith("/_SUCCESS") for name in target.names()) == 3

    noon = to_millis(datetime(2024, 3, 1, 12, tzinfo=UTC))
    action.files.write("dt=2024-03-01/hr=11/theirs.parquet", [b"not ours"])
    before = target.names()
    assert action.expire(context(state), noon, dry_run=True).startswith("would remove 5 files")
    assert target.names() == before
    action.expire(context(state), noon, dry_run=False)
    assert [name[14:21] for name in target.names()] == ["hr=11/_", "hr=11/t", "hr=13/M", "hr=13/_"]


def test_a_time_in_the_future_completes_nothing_that_the_clock_has_not_passed(build, out):
    state, action = MemoryState(), build(out, partitionBy=HOURLY)
    sent = bodies(
        {"at": datetime.now(UTC).isoformat()}, {"at": "2999-01-01T00:00:00Z"}, {"at": "never"}
    )
    assert record(state, action.run(context(state), sent)) == [
        ("dt=__HIVE_DEFAULT_PARTITION__/hr=__HIVE_DEFAULT_PARTITION__", False)
    ]


def test_partitions_by_nested_field_arrival_and_epoch_numbers(build, out):
    sent = bodies({"d": {"os": "ios"}, "dt": "mine", "ms": 1709288430123}, {"ms": 1709288430.5})
    build(out / "a", partitionBy=["d.os", {"unit": "month"}]).run(context(), sent)
    build(out / "b", partitionBy={"time": "ms", "unit": "minute", "name": "day"}).run(
        context(), sent
    )
    assert sorted(str(path.parent.relative_to(out)) for path in out.rglob("*.parquet")) == [
        f"a/d_os=__HIVE_DEFAULT_PARTITION__/dt={datetime.now(UTC):%Y-%m}",
        f"a/d_os=ios/dt={datetime.now(UTC):%Y-%m}",
        "b/day=2024-03-01/hr=10/mi=20",
    ]
    assert query(out / "a", "d.os, _rescued", "WHERE d_os = 'ios'") == [("ios", '{"/dt":"mine"}')]


@pytest.mark.parametrize("part", ["body.k", "k.inner", {"time": "when", "unit": "day"}])
def test_a_partition_field_that_no_message_has_is_named_in_the_result(build, out, part):
    result = build(out, partitionBy=[part]).run(context(), bodies({"k": 1, "n": 0}))
    assert f'No message has had "{part if type(part) is str else "when"}"' in result.text
    assert "No message" not in build(out, partitionBy="n").run(context(), bodies({"n": 1})).text


def test_rows_that_wait_in_the_scratch_file_keep_their_partition_and_order(build, out, monkeypatch):
    monkeypatch.setattr(partitions, "_HELD_BYTES", 20_000)
    draw = random.Random(1)
    sent = [{"n": n, "k": draw.randrange(300), "o": {"l": [n]}} for n in range(6000)]
    chunks = [
        [json.dumps(one).encode() for one in sent[at : at + 500]] for at in range(0, 6000, 500)
    ]
    build(out, partitionBy="k").run(context(), Bodies(*chunks))
    assert len(rows_per_file(out)) == 300
    assert query(out, "k, list(o.l[1])", "GROUP BY k ORDER BY k") == [
        (k, [one["n"] for one in sent if one["k"] == k]) for k in range(300)
    ]
    monkeypatch.setattr(partitions, "MOST_PARTITIONS", 100)
    with pytest.raises(NeedsAttention, match="over 100 partitions"):
        build(out, partitionBy="k").run(context(), Bodies(*chunks))


def types_of(directory, name):
    return sorted(
        str(pq.read_schema(path).field(name).type) for path in directory.glob("*.parquet")
    )


def test_widening_rewrites_our_earlier_files_even_one_that_commits_late(build, target):
    state, action = MemoryState(), build(target)
    action.run(context(state, rule="another"), bodies({"n": 1, "o": {"l": [1]}}))
    prepared = action.prepare(slow := context(state), bodies({"n": 2}))
    action.run(context(state), bodies({"n": 2.5, "o": {"l": [0.5]}}))
    action.maintain(context(state))
    assert types_of(target.fetch(), "n") == ["double"] * 2
    while not hasattr(prepared := action.commit(slow, prepared.data), "text"):
        pass
    names = target.names()
    action.maintain(context(state))
    assert target.names() == names
    assert types_of(target.fetch(), "n") == ["double"] * 3
    assert query(target.fetch(), "n, o.l", "ORDER BY n") == [(1, [1]), (2, None), (2.5, [0.5])]


def test_a_directory_starts_from_the_types_of_its_files_which_are_never_touched(build, out):
    out.mkdir()
    theirs = {
        "n": pa.array([1], pa.int32()),
        "f": pa.array([1], pa.float32()),
        "s": ["x"],
        "t": pa.array([1], pa.time32("s")),
    }
    pq.write_table(pa.table(theirs), out / "theirs.parquet")
    before, state, action = (out / "theirs.parquet").read_bytes(), MemoryState(), build(out)
    for one in (
        {"n": 2, "f": 0.1, "s": 5},
        {"n": 0.5, "f": 0.123456789012, "t": "noon"},
        {"n": 2**31},
    ):
        action.run(context(state), bodies(one))
    pq.write_table(pq.read_table(next(out.glob("My*"))), out / "their copy of ours.parquet")
    action.run(context(state, rule="another"), bodies({"n": 9}))
    assert compact(action, state) == "rewrote 3 files as 1"
    assert types_of(out, "n") == ["int32"] * 4
    assert (out / "theirs.parquet").read_bytes() == before
    assert pq.read_table(next(out.glob("My*")))["_rescued"].to_pylist() == [
        '{"/s":5}',
        '{"/n":0.5,"/f":0.123456789012,"/t":"noon"}',
        '{"/n":2147483648}',
    ]


def test_a_declaration_that_contradicts_the_directory_leaves_its_files_alike(build, out):
    build(out).run(context(state := MemoryState()), bodies({"at": "x"}))
    build(out, schema={"at": "timestamp"}).run(context(state), bodies({"at": "2027-01-03"}))
    assert types_of(out, "at") == ["string"] * 2


def test_compaction_keeps_to_its_size_and_order_and_is_then_a_no_op(build, out):
    state, action = MemoryState(), build(out)
    for start in range(0, 600, 100):
        action.run(context(state), Bodies(numbered(start, start + 100)))
    largest = max(path.stat().st_size for path in out.iterdir())
    assert compact(action, state, 3 * largest) == "rewrote 6 files as 2"
    assert [n for (n,) in query(out, "n")] == list(range(600))
    assert compact(action, state, 3 * largest) == "nothing to compact"


def test_a_file_that_a_reader_moves_during_compaction_is_not_doubled(
    build, out, tmp_path, monkeypatch
):
    state, action = MemoryState(), build(out / "in")
    for start in (0, 5):
        action.run(context(state), Bodies(numbered(start, start + 5)))
    write = action.write_checked

    def write_then_move(*arguments):
        write(*arguments)
        shutil.move(max((out / "in").glob("*.parquet")), out / "taken.parquet")

    monkeypatch.setattr(action, "write_checked", write_then_move)
    assert compact(action, state) == "nothing to compact"
    assert numbers_in(out) == list(range(10))
    assert len(list((out / "in").iterdir())) == 1


def test_metadata_columns_and_gzip_bodies(build, out, monkeypatch):
    monkeypatch.setattr(ruleweir.records.encodings, "LARGEST_BODY", 1000)
    good = gzip.compress(b'[{"n":1,"_headers":"mine"},{"n":2}]')
    properties = {"content_encoding": "GZIP", "message_id": "m", "headers": {"h": 1}}
    batch = Bodies(
        [good, good[:-9], gzip.compress(bytes(2000)), b'{"n":3}'],
        routing_key="a.b",
        properties=properties,
    )
    result = build(out, metadata=["routingKey", "messageid", "headers", "arrivedAt"]).run(
        context(), batch
    )
    assert ["not good gzip" in result.rejected[1], "unzipped" in result.rejected[2]] == [True, True]
    assert query(
        out, "n, _routing_key, _message_id, _headers, year(_arrived_at) > 2000, _rescued"
    ) == [
        (n, "a.b", "m", '{"h":1}', True, '{"/_headers":"mine"}' if n == 1 else None)
        for n in (1, 2, 3)
    ]


def test_drifting_windows_give_the_same_rows_in_duckdb_and_pyarrow(build, out):
    state, (parameters, windows) = MemoryState(), drifting_windows()
    action = build(out, **parameters)
    for window in windows:
        action.run(context(state), Bodies(window))
    action.maintain(context(state))
    before = read_by_duckdb(out)
    compact(action, state)
    assert len(before) == sum(map(len, windows))
    assert read_by_duckdb(out) == read_by_pyarrow(out) == before
