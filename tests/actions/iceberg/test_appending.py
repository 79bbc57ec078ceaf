"""A table that has only a URL."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest

from ruleweir.action import NeedsAttention, Unavailable
from ruleweir.testing import make_context
from tests.support.iceberg import append, by_hint, clickhouse, ids_of, prepare


def test_columns_are_added_and_widened_at_any_depth(start, tmp_path):
    action = start(url=str(tmp_path), partitionBy="shop")
    append(action, {"id": 1, "shop": "a/b é", "price": 2, "lines": [{"qty": 1}], "a": {"x": "x"}})
    append(action, {"id": 2, "shop": None, "a": {"b": True}, "lines": None})
    before = by_hint(tmp_path).current_snapshot().snapshot_id
    append(action, {"id": 3, "shop": "c", "price": 2.5, "lines": [{"qty": 0.5, "sku": "s"}]})

    assert clickhouse(tmp_path, "id, shop, price, lines") == [
        [1, "a/b é", 2, [{"qty": 1, "sku": None}]],
        [2, None, None, []],
        [3, "c", 2.5, [{"qty": 0.5, "sku": "s"}]],
    ]
    table = by_hint(tmp_path)
    assert str(table.schema().find_type("price")) == "double"
    assert table.scan(snapshot_id=before).to_arrow()["price"].drop_null().to_pylist() == [2]
    rows = sorted(action.peek(make_context(), 9), key=lambda row: row["id"])
    assert [(row["a"], row["lines"]) for row in rows[:2]] == [
        ({"x": "x", "b": None}, [{"qty": 1, "sku": None}]),
        ({"x": None, "b": True}, None),
    ]


def test_field_whose_dotted_path_is_taken_is_rescued(start, tmp_path):
    action = start(url=str(tmp_path))
    append(action, {"id": 1, "a.b": 1, "a": {"b": 2}, "c.d": 3, "c": {"e": 4}})
    append(action, {"id": 2, "c": {"d": 5, "e": 6}})
    first, second = by_hint(tmp_path).scan().to_arrow().sort_by("id").to_pylist()
    assert (first["a.b"], json.loads(first["_rescued"])) == (1, {"/a": {"b": 2}})
    assert (second["c"], json.loads(second["_rescued"])) == ({"e": 6}, {"/c/d": 5})


def test_files_have_field_ids_and_bounds_by_which_readers_skip_them(start, tmp_path):
    types = {"at": "timestamp", "on": "date", "sum": "decimal(9,2)"}
    action = start(url=str(tmp_path), schema=types)
    for n in (1, 2):
        row = {"id": n, "at": f"2026-01-0{n}T10:00:00Z", "on": f"2026-01-0{n}", "sum": f"{n}.50"}
        append(action, row | {"name": f"{n}é" * 20, "ok": n == 2, "x": n / 4})

    table = by_hint(tmp_path)
    for condition in (
        "id = 2",
        "at > '2026-01-02T00:00:00+00:00'",
        "on = '2026-01-02'",
        "sum > 2.00",
        f"name = '{'2é' * 20}'",
        "ok = true",
        "x > 0.3",
    ):
        (task,) = table.scan(condition).plan_files()
        assert ids_of(table, row_filter=condition) == [2]
    written = pq.read_schema(task.file.file_path.removeprefix("file://"))
    assert {one.name: int(one.metadata[b"PARQUET:field_id"]) for one in written} == {
        one.name: one.field_id for one in table.schema().fields
    }


def test_several_nodes_commit_each_batch_once(start, tmp_path):
    nodes = [start(url=str(tmp_path)) for _ in range(3)]

    def work(number):
        for batch in range(8):
            commit = prepare(nodes[number], [{"id": 8 * number + batch, f"of_{number}": 1}])
            commit()
            commit(nodes[number - 1])

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert clickhouse(tmp_path, "id") == [[n] for n in range(24)]
    assert ids_of(by_hint(tmp_path)) == list(range(24))


def test_crash_before_the_hint_is_mended_by_the_retry(start, tmp_path, monkeypatch):
    action = start(url=str(tmp_path))
    commit = prepare(action, [{"id": 1}])

    def fail(*_):
        raise Unavailable("gone")

    monkeypatch.setattr(action.table.io, "overwrite", fail)
    with pytest.raises(Unavailable):
        commit()
    commit(start(url=str(tmp_path)))
    assert ids_of(by_hint(tmp_path)) == [1]


def test_paused_writer_does_not_commit_under_a_deleted_version(start, tmp_path, monkeypatch):
    slow, fast = start(url=str(tmp_path)), start(url=str(tmp_path))
    commit, create = prepare(slow, [{"id": 0}]), slow.table.io.create

    def after_a_pause(url, data):
        monkeypatch.undo()
        for number in (1, 2, 3):
            append(fast, {"id": number})
        for version in (1, 2):
            (tmp_path / f"metadata/v{version}.metadata.json").unlink()
        return create(url, data)

    monkeypatch.setattr(slow.table.io, "create", after_a_pause)
    with pytest.raises(Unavailable, match="moved on"):
        commit()
    commit()
    assert ids_of(by_hint(tmp_path)) == [0, 1, 2, 3]


def test_copied_table_is_refused(start, tmp_path):
    append(start(url=str(tmp_path / "one")), {"id": 1})
    shutil.copytree(tmp_path / "one", tmp_path / "two")
    with pytest.raises(NeedsAttention, match="copied or moved"):
        append(start(url=str(tmp_path / "two")), {"id": 2})


def test_on_hdfs_every_file_is_the_rules_users(start, hdfs):
    path = "/tmp/iceberg"
    nodes = [start(url=hdfs.url(path), hadoop_user_name="alice") for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda n: append(nodes[n % 2], {"id": n, "x": n}), range(6)))
    append(nodes[0], {"id": 6, "x": 6.5})

    assert clickhouse(hdfs.fetch(path), "x") == [[n] for n in (0, 1, 2, 3, 4, 5, 6.5)]
    files = hdfs.listing(f"{path}/data") + hdfs.listing(f"{path}/metadata")
    assert {file.owner for file in files} == {"alice"}


def test_on_s3_only_one_writer_gets_a_version(start, s3, tmp_path):
    first, second = (start(url="s3://tests/iceberg", s3Endpoint=s3.endpoint) for _ in range(2))
    commit, create = prepare(first, [{"id": 1}]), first.table.io.create

    def overtaken(url, data):
        del first.table.io.create
        append(second, {"id": 2})
        return create(url, data)

    first.table.io.create = overtaken
    commit()
    assert clickhouse(s3.fetch("iceberg", tmp_path / "copy"), "id") == [[1], [2]]
