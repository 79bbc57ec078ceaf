"""Tables that another writer made, here pyiceberg with its own files and transactions."""

import json
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestWriterV2,
)
from pyiceberg.typedef import Record
from pyiceberg.types import LongType

from ruleweir.action import Expired, NeedsAttention
from ruleweir.testing import make_context
from tests.support.iceberg import append, ids_of, prepare

ID = pa.field("id", pa.int32(), nullable=False)


def made(client, *fields, **options):
    client.create_namespace("shop")
    return client.create_table("shop.orders", pa.schema([ID, *fields]), **options)


def compact(action):
    return action.compact(make_context(), [], 2**20, lambda *_: None)


@pytest.mark.parametrize("version", ["1", "2"])
def test_rows_take_its_types_and_its_partition_transforms(start, sql, version):
    parameters, client = sql
    table = made(
        client,
        ("at", pa.timestamp("us")),
        ("on", pa.date32()),
        ("sum", pa.decimal128(9, 2)),
        ("who", pa.struct([("name", pa.string())])),
        properties={"format-version": version},
    )
    with table.update_spec() as spec:
        for column, transform in {
            "at": "hour",
            "id": "bucket[4]",
            "who.name": "truncate[1]",
        }.items():
            spec.add_field(column, transform, f"by_{transform[:4]}")
        spec.add_identity("on").add_identity("sum")
    rows = [
        {"id": n, "at": f"{year}-12-31T2{n % 2}:30:00Z", "on": f"{year}-12-31", "sum": "1.50"}
        | {"who": {"name": name} if name else None}
        for n, (year, name) in enumerate([(2026, "ann"), (2026, "éva"), (1969, None), (2026, "al")])
    ]
    action = start(**parameters)
    commit = prepare(action, [*rows, {"id": None}])
    commit()
    append(action, *rows)
    assert list(commit.rejected) == [4]
    assert compact(action) == "merged 8 files into 4"

    ours = table.refresh().scan().to_arrow().sort_by("id")
    assert ours.to_pylist()[4] == {
        "id": 2,
        "at": datetime.fromisoformat("1969-12-31T20:30"),
        "on": date(1969, 12, 31),
        "sum": Decimal("1.50"),
        "who": None,
    }
    places = sorted(repr(task.file.partition) for task in table.scan().plan_files())
    table.overwrite(ours)
    assert places == sorted(repr(task.file.partition) for task in table.scan().plan_files())


@pytest.mark.parametrize(
    ("transform", "unit", "first"),
    [
        ("hour", "hour", "dt=2025-12-31/hr=23"),
        ("hour", "day", "dt=2025-12-31"),
        ("day", "day", "dt=2025-12-31"),
        ("month", "month", "dt=2025-12"),
        ("year", "year", "dt=2025"),
    ],
)
def test_its_time_transform_serves_as_the_rules_partitions(start, sql, transform, unit, first):
    parameters, client = sql
    table, context = made(client, ("at", pa.timestamp("us", "UTC"))), make_context()
    table.update_spec().add_field("at", transform).commit()
    action = start(**parameters, partitionBy={"time": "at", "unit": unit})
    new_year = 1_767_225_600_000
    append(action, {"id": 1, "at": new_year - 1}, {"id": 2, "at": new_year}, {"id": 3})
    append(action, {"id": 4, "at": new_year - 2})

    assert action.partitions_during(context, new_year - 1, new_year) == [first]
    assert action.compact(context, [first], 2**20, lambda *_: None) == "merged 2 files into 1"
    with action.read_partitions(context, [first]) as rows:
        assert sorted(pa.Table.from_batches(rows.batches())["id"].to_pylist()) == [1, 4]
    action.expire(context, new_year, dry_run=False)
    assert ids_of(table.refresh()) == [2, 3]
    assert table.schema().column_names == ["id", "at"]
    with pytest.raises(NeedsAttention, match='not by "dt"'):
        start(**parameters, partitionBy={"time": "at", "unit": "minute"}).check(context)


def test_compaction_follows_renamed_columns_and_changed_partitions(start, sql):
    parameters, client = sql
    lines = pa.list_(pa.struct([("qty", pa.int32())]))
    table = made(client, ("old", pa.string()), ("gone", pa.string()), ("lines", lines))
    action = start(**parameters)
    append(action, {"id": 1, "old": "a", "gone": "x", "lines": None})
    append(action, {"id": 2, "old": "b", "gone": "y", "lines": [None, {"qty": 1}]})
    with table.refresh().update_schema() as schema:
        schema.rename_column("old", "new").delete_column("gone")
    table.update_schema().add_column("gone", LongType()).commit()
    table.update_spec().add_identity("new").commit()

    assert compact(action) == "merged 2 files into 2"
    assert ids_of(table.refresh(), row_filter="new = 'b'") == [2]
    assert sorted(action.peek(make_context(), 9), key=lambda row: row["id"]) == [
        {"id": 1, "new": "a", "lines": None, "gone": None},
        {"id": 2, "new": "b", "lines": [None, {"qty": 1}], "gone": None},
    ]


class DeleteManifest(ManifestWriterV2):
    def content(self):
        return ManifestContent.DELETES


def delete_first_row(table, url, directory):
    """Commit a position delete, as Trino and Spark do and pyiceberg cannot."""
    path = directory / "deletes.parquet"
    pq.write_table(pa.table({"file_path": [url], "pos": [0]}), path)
    deletes = DataFile.from_args(
        content=DataFileContent.POSITION_DELETES,
        file_path=str(path),
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=1,
        file_size_in_bytes=path.stat().st_size,
    )
    with table.transaction() as change, change.update_snapshot().fast_append() as snapshot:
        snapshot.new_manifest_writer = lambda spec: DeleteManifest(
            spec, table.schema(), snapshot.new_manifest_output(), snapshot.snapshot_id, "deflate"
        )
        snapshot.append_data_file(deletes)


def test_row_that_is_deleted_during_a_compaction_stays_deleted(start, sql, tmp_path):
    parameters, client = sql
    table, action = made(client), start(**parameters)
    append(action, {"id": 1}, {"id": 2})
    (task,) = table.refresh().scan().plan_files()
    append(action, {"id": 3})
    due = [task.file.file_path]

    def on_progress(*_):
        while due:
            delete_first_row(table.refresh(), due.pop(), tmp_path)

    assert action.compact(make_context(), [], 2**20, on_progress) == "merged 2 files into 1"
    assert ids_of(table.refresh()) == [2, 3]


def test_batch_is_prepared_again_if_its_column_was_dropped_and_added(start, sql):
    parameters, client = sql
    table = made(client, ("n", pa.int64()))
    commit = prepare(start(**parameters), [{"id": 1, "n": 5}])
    table.update_schema().delete_column("n").commit()
    table.update_schema().add_column("n", LongType()).commit()
    with pytest.raises(Expired):
        commit()


def test_its_snapshots_are_left_to_its_owner(start, sql):
    parameters, client = sql
    table, action = made(client), start(**parameters)
    for number in range(3):
        append(action, {"id": number})
    action.table.clean(2**43)
    snapshots = table.refresh().snapshots()
    assert [len(ids_of(table, snapshot_id=one.snapshot_id)) for one in snapshots] == [1, 2, 3]


def test_what_cannot_be_written_is_refused_by_name(start, sql, tmp_path):
    parameters, client = sql
    table = made(client, pa.field("opens", pa.time64("us"), nullable=False))
    with pytest.raises(NeedsAttention, match='required column "opens" of the type time'):
        start(**parameters).check(make_context())
    with pytest.raises(NeedsAttention, match="belongs to a catalog"):
        start(url=table.location()).check(make_context())

    append(start(url=str(tmp_path / "t")), {"id": 1})
    newest = json.loads((tmp_path / "t/metadata/v2.metadata.json").read_text())
    newer = newest | {"format-version": 3, "next-row-id": 1}
    (tmp_path / "t/metadata/v3.metadata.json").write_text(json.dumps(newer))
    with pytest.raises(NeedsAttention, match="format version 3"):
        start(url=str(tmp_path / "t")).check(make_context())
