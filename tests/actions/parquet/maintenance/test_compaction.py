"""What compaction and retention promise about names, permissions and interruptions."""

import os
from datetime import UTC, datetime

import pytest

from ruleweir.model import to_millis
from tests.support.datasets import Writer, damage_pages
from tests.support.rules import numbers_in, query


def filled(action, count):
    writer = Writer(action)
    for n in range(count):
        writer.send({"n": n})
    return writer


def test_a_name_never_gets_other_bytes_and_rows_keep_their_order(build, out):
    writer, seen = Writer(build(out)), {}
    for n in range(6):
        writer.send({"n": n, f"new{n // 2}": True})
        for _ in range(2):
            for path in out.iterdir():
                assert seen.setdefault(path.name, path.read_bytes()) == path.read_bytes()
            writer.compact(size=2**27 if n % 3 else 1)
        assert [one for (one,) in query(out, "n")] == list(range(n + 1))
    assert max(map(len, seen)) < min(map(len, seen)) + 20


def test_compaction_frees_the_bytes_that_a_rewrite_kept(build, out):
    writer = filled(build(out), 1)
    writer.send({"n": 0.5})
    before = min(out.iterdir()).stat().st_size
    assert writer.compact(size=1) == "rewrote 1 file as 1"
    assert min(out.iterdir()).stat().st_size < 0.6 * before
    assert writer.compact(size=1) == "nothing to compact"


def test_a_merged_file_has_the_mode_of_its_sources_and_the_time_of_the_newest(build, out):
    writer = filled(build(out), 4)
    for at, path in enumerate(sorted(out.iterdir())):
        path.chmod(0o644 if at < 2 else 0o600)
        os.utime(path, (1000 + at, 1000 + at))
    assert writer.compact() == "rewrote 4 files as 2"
    found = [path.stat() for path in sorted(out.iterdir())]
    assert [(one.st_mode & 0o777, one.st_mtime) for one in found] == [(0o644, 1001), (0o600, 1003)]


@pytest.mark.parametrize("call", ["write", "replace", "delete"])
def test_an_interrupt_after_any_call_leaves_each_row_once(build, out, monkeypatch, call):
    writer = filled(build(out), 4)
    original = getattr(writer.action.files, call)

    def interrupted(*arguments):
        monkeypatch.undo()
        original(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(writer.action.files, call, interrupted)
    with pytest.raises(KeyboardInterrupt):
        writer.compact()
    assert numbers_in(out) == [0, 1, 2, 3]
    assert not list(out.glob(".*"))


def test_a_restored_record_of_a_swap_that_never_happened_deletes_nothing(build, out, monkeypatch):
    writer = filled(build(out), 3)

    def crash(hidden, name):
        (out / hidden).unlink()
        raise SystemExit

    monkeypatch.setattr(writer.action.files, "replace", crash)
    with pytest.raises(SystemExit):
        writer.compact()
    writer.maintain()
    assert numbers_in(out) == [0, 1, 2]


def test_a_damaged_file_is_named_and_the_others_are_merged(build, out):
    writer = filled(build(out), 4)
    damage_pages(damaged := sorted(out.iterdir())[1])
    assert writer.compact().startswith(
        f"rewrote 3 files as 1; 1 file had to be left alone: {damaged.name}"
    )
    damaged.unlink()
    assert numbers_in(out) == [0, 2, 3]


@pytest.mark.parametrize("unit", ["year", "month", "day", "hour", "minute"])
def test_retention_removes_files_from_before_a_change_of_the_unit(build, out, unit):
    state = Writer(None).state
    for earlier in ("year", "month", "day", "hour", "minute", unit):
        writer = Writer(build(out, partitionBy={"time": "at", "unit": earlier}), state)
        writer.send({"at": "2023-03-01T10:00:00Z", "n": 0}, {"at": "2024-03-01T10:00:00Z", "n": 1})
    before = to_millis(datetime(2024, 3, 1, 10, 0, 30, tzinfo=UTC))
    result = writer.action.expire(writer.context(), before, dry_run=False)
    assert result.startswith("removed 6 files")
    assert [path.name[:7] for path in out.iterdir()] == ["dt=2024"] * 3
    assert len(list(out.rglob("*.parquet"))) == 6


def test_retention_does_not_take_a_field_for_the_hour(build, out):
    writer = Writer(build(out, partitionBy=[{"time": "at", "unit": "day"}, "hr"]))
    writer.send({"at": "2024-03-01T23:00:00Z", "hr": "01"})
    noon = to_millis(datetime(2024, 3, 1, 12, tzinfo=UTC))
    assert writer.action.expire(writer.context(), noon, dry_run=False) == "nothing is old enough"
