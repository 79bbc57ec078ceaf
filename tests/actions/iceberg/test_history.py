"""Upkeep: merged manifests, expired snapshots, and the files that they leave."""

import time
from itertools import pairwise

from ruleweir.testing import make_context
from tests.support.iceberg import append, by_hint, ids_of, prepare

HOUR = 3_600_000


def test_metadata_stays_small_and_an_expired_batch_is_not_repeated(start, tmp_path):
    action = start(url=str(tmp_path))
    first, parked = prepare(action, [{"id": 0}]), prepare(action, [{"id": 1}])
    first()
    for number in range(2, 115):
        append(action, {"id": number})
    later = start(url=str(tmp_path))
    for commit in (first, parked, parked):
        commit(later)

    table = by_hint(tmp_path)
    assert ids_of(table) == list(range(115))
    assert len(table.snapshots()) == 100
    assert all(b.parent_snapshot_id == a.snapshot_id for a, b in pairwise(table.snapshots()))
    assert len(table.current_snapshot().manifests(table.io)) < 20
    assert len(list(tmp_path.glob("metadata/*.json"))) == 101

    now = int(time.time() * 1000)
    action.table.clean(now)
    assert len(list(tmp_path.glob("metadata/*-list.avro"))) == 115
    action.table.clean(now + HOUR)
    assert len(list(tmp_path.glob("metadata/*-list.avro"))) == 100
    assert ids_of(table, snapshot_id=table.snapshots()[0].snapshot_id) == [0, *range(2, 17)]


def test_only_removed_files_go_and_only_after_their_time(start, sql, tmp_path):
    parameters, client = sql
    action, now = start(**parameters, keepHistory="1d"), int(time.time() * 1000)
    for number in (1, 2):
        append(action, {"id": number})
    table, directory = client.load_table("shop.orders"), tmp_path / "shop/orders"
    tagged = table.snapshots()[0].snapshot_id
    table.manage_snapshots().create_tag(tagged, "audit").commit()
    action.compact(make_context(), [], 2**20, lambda *_: None)
    parked = prepare(action, [{"id": 3}])
    strangers = [directory / "data/theirs.parquet", directory / "metadata/theirs.avro"]
    for path in strangers:
        path.touch()

    (draft := directory / "metadata/.ruleweir-1.tmp").touch()

    def files_after(hours):
        action.table.clean(now + hours * HOUR)
        return len(list(directory.glob("data/ruleweir-*")))

    assert (files_after(23), len(table.refresh().snapshots())) == (4, 3)
    assert (files_after(25), len(table.refresh().snapshots())) == (3, 2)
    assert ids_of(table, snapshot_id=tagged) == [1]
    parked()
    assert ids_of(table.refresh()) == [1, 2, 3]
    table.manage_snapshots().remove_tag("audit").commit()
    assert files_after(50) == 2
    assert ids_of(table.refresh()) == [1, 2, 3]
    assert all(path.exists() for path in strangers)
    assert not draft.exists()
