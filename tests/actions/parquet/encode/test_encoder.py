"""Files whose pages we compress, against pyarrow's own and in other readers."""

import io
import json
import random
import threading

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ruleweir_actions.parquet.action import ParquetAction
from ruleweir_actions.parquet.encode import encoder, gzip_pages, thrift
from ruleweir_actions.parquet.settings import ParquetSettings
from tests.support.actions import Bodies, MemoryState, context
from tests.support.rules import query


def table_of(rows, seed):
    draw = random.Random(seed)

    def some(make, kind):
        return pa.array([make() if draw.random() < 0.9 else None for _ in range(rows)], kind)

    def text(longest):
        # Statistics carry these into the metadata, where they look like Thrift.
        return "".join(draw.choices("\0\x15\x16\x18\x19\x1c&é", k=draw.randrange(longest)))

    kinds = {
        "n": (lambda: draw.getrandbits(62), pa.int64()),
        "few": (lambda: draw.choice("abc"), pa.string()),
        "short": (lambda: text(60), pa.string()),
        "middling" * 30: (lambda: text(400), pa.string()),
        "noise": (lambda: draw.randbytes(draw.randrange(4000)), pa.binary()),
        "nothing": (lambda: None, pa.float64()),
        "at": (lambda: draw.getrandbits(50), pa.timestamp("us")),
        "price": (lambda: draw.randrange(999), pa.decimal128(9, 2)),
        "lists": (lambda: [[[[True]], None]] * draw.randrange(3), nested_lists(4)),
        "tags": (lambda: [(text(5), text(9))], pa.map_(pa.string(), pa.string())),
        "box": (lambda: {"k3": 1}, pa.struct([(f"k{n}", pa.int32()) for n in range(20)])),
    }
    return pa.table({name: some(*kind) for name, kind in kinds.items()})


def nested_lists(levels):
    return pa.list_(pa.field("element", nested_lists(levels - 1))) if levels else pa.bool_()


def encoded(table, **settings):
    made = encoder.Encoder(ParquetSettings.model_validate({"url": "out", **settings}))
    return b"".join(made.encode((table[at : at + 100] for at in range(0, len(table), 100)), "r"))


def chunks(data):
    metadata = pq.read_metadata(io.BytesIO(data))
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return [(group, list(map(group.column, range(group.num_columns)))) for group in groups]


@pytest.mark.parametrize(
    ("rows", "group_bytes", "level", "room"),
    [(1, 2**25, None, 32), (2000, 2**25, None, 32), (2000, 2**20, 9, 1), (1600, 1, 1, 0)],
)
def test_a_file_that_we_compress_holds_the_same_rows_and_true_metadata(
    monkeypatch, tmp_path, rows, group_bytes, level, room
):
    monkeypatch.setattr(encoder, "_OWN_GZIP_FROM", 0)
    monkeypatch.setattr(encoder, "_ROW_GROUP_BYTES", group_bytes)
    monkeypatch.setattr(gzip_pages, "_room", threading.Semaphore(room))
    table = table_of(rows, seed=rows)
    ours, plain = encoded(table, compressionLevel=level), encoded(table, compressionCodec="none")
    assert pq.read_table(io.BytesIO(ours)).equals(table)
    for name, data in (("ours", ours), ("plain", plain)):
        (tmp_path / name).write_bytes(data)
    with duckdb.connect() as connection:
        first, second = (
            connection.read_parquet(str(tmp_path / name)).fetchall() for name in ("ours", "plain")
        )
        claimed = connection.execute(
            "SELECT DISTINCT row_group_id, row_group_compressed_bytes FROM parquet_metadata(?)",
            [str(tmp_path / "ours")],
        ).fetchall()
    assert first == second

    at = 4
    for number, ((group, columns), (_, others)) in enumerate(
        zip(chunks(ours), chunks(plain), strict=True)
    ):
        assert group.total_byte_size == sum(one.total_uncompressed_size for one in columns)
        assert dict(claimed)[number] == sum(one.total_compressed_size for one in columns)
        for column, other in zip(columns, others, strict=True):
            assert (column.compression, column.statistics) == ("GZIP", other.statistics)
            assert (column.dictionary_page_offset or column.data_page_offset) == at
            # Only the lengths of the pages' headers differ.
            assert abs(column.total_uncompressed_size - other.total_uncompressed_size) < 8
            at += column.total_compressed_size
    assert at + int.from_bytes(ours[-8:-4], "little") + 8 == len(ours)


def test_only_long_text_goes_without_statistics():
    ((_, columns),) = chunks(encoded(table_of(300, seed=1)))
    assert [one.path_in_schema for one in columns if not one.is_stats_set] == ["noise"]


def test_thrift_fields_are_found_past_long_numbering_and_lists():
    data = b"\x19\xf5\x10" + b"\x80\x01" * 16  # Field 1 is a list of 16 integers.
    data += b"\x06\xc8\x01" + thrift.integer(2**40) + b"\0"  # Field 100.
    found = []
    assert thrift.scan(data + b"rest", 0, thrift.Wanted({100: "it"}), found) == len(data)
    assert found == [("it", 2**40, len(data) - 7, len(data) - 1)]


def test_a_batch_that_starts_from_an_outdated_schema_keeps_the_newer_columns(tmp_path):
    state = MemoryState()
    one, other = (ParquetAction(ParquetSettings(url=str(tmp_path))) for _ in range(2))
    for action, row in [(one, {"n": 0}), (one, {"n": 1}), (other, {"a": 2}), (one, {"a": "x"})]:
        action.run(context(state), Bodies([json.dumps(row).encode()]))
    one.close()
    other.close()
    assert query(tmp_path, "n, a, _rescued", "ORDER BY filename")[2:] == [
        (None, 2, None),
        (None, None, '{"/a":"x"}'),
    ]
