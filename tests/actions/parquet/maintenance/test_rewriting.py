"""Files get a column's new type without misleading a query that is under way."""

import io
import os
import shutil
import threading

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ruleweir.action import Unavailable
from ruleweir_actions.parquet.encode import encoder
from ruleweir_actions.parquet.maintenance import rewriting
from tests.support.datasets import Writer, damage_pages, types_of
from tests.support.rules import query


def test_a_footer_that_was_read_before_the_rewrite_still_finds_its_rows(build, target):
    writer = Writer(build(target))
    writer.send({"total": 1, "o": {"l": [7]}})
    (name,) = target.names()
    before = (target.fetch() / name).read_bytes()
    writer.send({"total": 0.5, "o": {"l": [0.5]}})
    writer.maintain()
    after = (target.fetch() / name).read_bytes()
    assert after.startswith(before)
    stale = pq.ParquetFile(io.BytesIO(after), metadata=pq.read_metadata(io.BytesIO(before)))
    assert stale.read()["total"].to_pylist() == [1]
    assert types_of(target.fetch(), "total") == ["double"] * 2
    assert query(target.fetch(), "total, o.l", "ORDER BY total") == [(0.5, [0.5]), (1, [7])]


@pytest.mark.parametrize("codec", ["GZIP", "ZSTD", "UNCOMPRESSED"])
def test_a_file_of_many_row_groups_is_whole_after_two_rewrites(build, out, monkeypatch, codec):
    monkeypatch.setattr(encoder, "_ROW_GROUP_BYTES", 100_000)
    writer = Writer(build(out, compressionCodec=codec))
    writer.send(*({"a": n, "b": n % 3, "s": f"text {n % 5}"} for n in range(20_000)))
    for wider in ({"a": -0.5}, {"b": 0.5}):
        writer.send(wider)
        writer.maintain()
    first = pq.ParquetFile(min(out.iterdir()))
    assert first.num_row_groups > 1
    assert first.schema_arrow.types[:2] == [pa.float64()] * 2
    expected = [(n, n % 3, f"text {n % 5}") for n in range(20_000)]
    assert [(row["a"], row["b"], row["s"]) for row in first.read().to_pylist()] == expected
    assert query(out, "a, b, s", "WHERE s IS NOT NULL ORDER BY a") == expected


@pytest.mark.parametrize("merges_schemas", [True, False])
def test_duckdb_sums_correctly_throughout_a_widening(build, out, merges_schemas):
    writer, sums = Writer(build(out)), []
    for _ in range(120):
        writer.send({"total": 1})

    def widen():
        writer.send({"total": 0.5})
        writer.maintain()

    sql = f"SELECT sum(total), count(*) FROM read_parquet(?, union_by_name={merges_schemas})"
    widening = threading.Thread(target=widen)
    with duckdb.connect() as reader:
        widening.start()
        while (running := widening.is_alive()) or not sums:
            sums += reader.execute(sql, [f"{out}/*.parquet"]).fetchall()
        sums += reader.execute(sql, [f"{out}/*.parquet"]).fetchall()
    assert not running
    assert set(sums) <= {(120, 120), (120.5, 121)}
    assert sums[-1] == (120.5, 121)


def test_the_first_file_of_each_directory_is_wide_once_a_wider_value_is_committed(build, out):
    writer = Writer(build(out, partitionBy="k"))
    for _ in range(2):
        writer.send(*({"k": k, "total": 1} for k in "abc"))
    for k, pattern, total in (("b", "*", 6.25), ("c", "k=c", 2.25)):
        writer.send({"k": k, "total": 0.25})
        for glob, expected in ((pattern, total), (f"k={k}", 2.25)):
            sql = f"SELECT sum(total) FROM '{out}/{glob}/*.parquet'"
            assert duckdb.sql(sql).fetchall() == [(expected,)]
    assert types_of(out, "total").count("int64") == 3


def test_a_rewritten_file_keeps_its_mode_and_time(build, target):
    writer = Writer(build(target))
    writer.send({"n": 1})
    (name,), files = target.names(), writer.action.files
    if (usual := files.attributes(name)) is None:
        assert "s3Endpoint" in target.parameters
        return
    wanted = usual._replace(mode=0o640, modified_ns=1_600_000_000 * 10**9)
    files.set_attributes(name, wanted)
    writer.send({"n": 0.5})
    assert types_of(target.fetch(), "n") == ["double"] * 2
    assert files.attributes(name) == wanted


def test_copies_and_datasets_below_ours_are_never_touched(build, out):
    writer = Writer(build(out))
    for n in range(2):
        writer.send({"n": n})
    for folder in ("A backup", "version=1"):
        (out / folder).mkdir()
        for path in out.glob("*.parquet"):
            shutil.copy(path, out / folder)
    Writer(build(out / "kind=other"), writer.state).send({"n": 5})
    before = {path: path.read_bytes() for path in out.glob("*/*")}
    writer.send({"n": 0.5})
    writer.maintain()
    assert writer.compact() == "rewrote 3 files as 1"
    assert {path: path.read_bytes() for path in out.glob("*/*")} == before


def test_damaged_files_are_named_and_the_rest_are_rewritten(build, out):
    writer = Writer(build(out))
    for n in range(4):
        writer.send({"n": n})
    cut, _, garbled, _ = paths = sorted(out.iterdir())
    good = {path: path.read_bytes() for path in paths}
    os.truncate(cut, 100)
    damage_pages(garbled)
    writer.send({"n": 0.5})
    writer.maintain()
    (((kind, _), text),) = writer.notices.texts.items()
    assert (kind, cut.name in text, garbled.name in text) == ("files-left-alone", True, True)
    assert [pq.read_schema(path).field("n").type for path in paths[1::2]] == [pa.float64()] * 2
    assert len(list(out.iterdir())) == 5
    for path in (cut, garbled):
        path.write_bytes(good[path])
    assert writer.repair() == "rewrote 2 files"
    assert (types_of(out, "n"), writer.notices.texts) == (["double"] * 5, {})


def test_a_large_rewrite_waits_to_be_started_and_then_shows_its_progress(build, out, monkeypatch):
    monkeypatch.setattr(rewriting, "MOST_UNASKED", 1000)
    writer, shown = Writer(build(out)), []
    for n in range(5):
        writer.send({"n": n})
    writer.send({"n": 0.5})
    for _ in range(2):
        writer.notices.texts.clear()
        writer.maintain()
        assert "4 files" in writer.notices.texts["rewrite-waits", "My/rule"]
    assert types_of(out, "n") == ["double"] * 2 + ["int64"] * 4

    def watch(done, total):
        shown.append(dict(writer.notices.texts))
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        writer.repair(watch)
    assert list(shown[1]) == [("rewriting", "My/rule")]
    assert "1 of 4 files" in shown[1]["rewriting", "My/rule"]
    monkeypatch.setattr(rewriting, "MOST_UNASKED", 1)
    writer.maintain()
    assert (types_of(out, "n"), writer.notices.texts) == (["double"] * 6, {})


def test_a_file_whose_blocks_are_missing_stops_neither_new_rows_nor_the_rest(
    build, out, monkeypatch
):
    earlier = Writer(build(out))
    for n in range(3):
        earlier.send({"n": n})
    writer, lost = Writer(build(out), earlier.state), min(out.iterdir()).name
    read = writer.action.files.read

    def read_what_is_there(name, *where):
        if name == lost:
            raise Unavailable("no DataNode has the block")
        return read(name, *where)

    monkeypatch.setattr(writer.action.files, "read", read_what_is_there)
    writer.send({"n": 0.5})
    with pytest.raises(Unavailable):
        writer.maintain()
    assert lost in writer.notices.texts["files-left-alone", "My/rule"]
    assert types_of(out, "n") == ["double"] * 3 + ["int64"]
    monkeypatch.undo()
    writer.maintain()
    assert (types_of(out, "n"), writer.notices.texts) == (["double"] * 4, {})
