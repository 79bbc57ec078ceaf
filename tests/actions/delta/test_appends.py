"""Each batch is added to a Delta table exactly once, and the table owns its schema."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import DeltaTable, TableFeatures, write_deltalake
from msgspec.structs import replace

from ruleweir.action import Expired, NeedsAttention
from ruleweir.testing import Bodies, make_context
from tests.support.delta import batch_of, delta_commits, delta_numbers, delta_rows, prepare, write


def types(out):
    return {field.name: str(field.type) for field in pa.schema(DeltaTable(out).schema().to_arrow())}


def test_a_commit_is_never_repeated_even_once_its_log_has_expired(delta, out):
    action = delta()
    done, parked = prepare(action, [{"n": 0}]), prepare(action, [{"n": 1}])
    action.commit(*done)
    for n in range(2, 6):
        write(action, [{"n": n}])
    action.compact(make_context(), [], 2**20, lambda *_: None)
    DeltaTable(out).create_checkpoint()
    for old in sorted(out.glob("_delta_log/*.json"))[:-1]:
        old.unlink()
    for step in (done, parked, parked, done):
        delta().commit(*step)
    assert delta_numbers(out) == [*range(6)]


def test_marks_stay_as_few_as_the_batches_under_way(delta, out):
    action = delta()
    for n in range(5):
        write(action, [{"n": n}])
    marks = {a["txn"]["appId"] for commit in delta_commits(out) for a in commit if "txn" in a}
    assert len(marks) == 1


def test_writers_that_race_to_create_grow_and_widen_lose_nothing(delta, out):
    def run(node):
        action = delta()
        for turn in range(6):
            n = 6 * node + turn
            rows = [{"n": n, "x": n + 0.5 * (turn == 3), f"own{node}": {f"f{turn % 2}": n}}]
            while True:
                step = prepare(action, rows)
                try:
                    action.commit(*step)
                    delta().commit(*step)
                    break
                except Expired:
                    continue

    with ThreadPoolExecutor(3) as nodes:
        list(nodes.map(run, range(3)))
    assert delta_rows(out, "n, x", "ORDER BY n") == [[n, n + 0.5 * (n % 6 == 3)] for n in range(18)]


def test_an_abandoned_attempt_leaves_no_file(delta, out):
    action = delta(partitionBy="p")
    for repeated in (False, True):
        step = prepare(action, [{"n": 1, "p": "a"}], idempotency_key="k", repeated=repeated)
    action.commit(*step)
    assert len(list(out.glob("p=a/*"))) == 1
    assert delta_numbers(out) == [1]


@pytest.mark.parametrize("loss", ["file", "table"])
def test_a_batch_whose_files_are_gone_is_prepared_again(delta, out, loss):
    action = delta()
    step = prepare(action, [{"n": 1}], repeated=True)
    shutil.rmtree(out) if loss == "table" else next(out.glob("*.parquet")).unlink()
    with pytest.raises(Expired):
        action.commit(*step)
    write(action, [{"n": 1}])
    assert delta_numbers(out) == [1]


def test_widening_is_one_commit_and_spares_large_integers(delta, out):
    write(delta(), [{"n": 1, "s": {"x": [1]}, "big": 2**60 + 1}])
    action, before = delta(), len(delta_commits(out))
    write(action, [{"n": 2, "s": {"x": [0.5]}, "big": 0.5}])
    assert len(delta_commits(out)) == before + 2
    assert delta_rows(out, "s.x, big, _rescued", "ORDER BY n") == [
        [[1], 2**60 + 1, None],
        [[0.5], None, '{"/big":0.5}'],
    ]


def test_statistics_bound_every_value(delta, out):
    schema = {"at": "timestamp", "day": "date", "price": "decimal(30,2)"}
    price = "1234567890123456789012.25"
    row = {"at": "2024-01-01T00:00:00.000500Z", "day": "2024-01-02", "price": price}
    write(delta(schema=schema), [row | {"s": {"n": 3}, "text": "é" * 99}, {"s": {"n": -1}}])
    (added,) = (action["add"] for action in delta_commits(out)[-1] if "add" in action)
    found = json.loads(added["stats"], parse_float=Decimal)
    low, high = found["minValues"], found["maxValues"]
    assert (low["at"], high["at"]) == ("2024-01-01T00:00:00.000Z", "2024-01-01T00:00:00.001Z")
    assert (low["s"], high["s"], found["nullCount"]["day"]) == ({"n": -1}, {"n": 3}, 1)
    assert low["text"] <= "é" * 99 <= high["text"]
    assert high["price"] == Decimal(price)
    assert delta_rows(out, "s.n", "WHERE day = '2024-01-02' AND s.n > 2") == [[3]]


def test_another_engines_table_keeps_its_types_and_partitions(delta, out):
    columns = {
        "n": pa.array([0], pa.int32()),
        "Price": pa.array([Decimal("1.50")], pa.decimal128(6, 2)),
        "day": pa.array([date(2024, 1, 1)]),
        "hour": pa.array([datetime(2024, 1, 1, tzinfo=UTC)]),
        "local": pa.array([0], pa.timestamp("us")),
    }
    write_deltalake(out, pa.table(columns), partition_by=["day", "hour"])
    before, action = types(out), delta(schema={"n": "long"})
    row = {"n": 1, "Price": 2.25, "day": "2024-02-03", "hour": "2024-02-03T05:00:00+01:00"}
    write(action, [row | {"local": "2024-02-03 07:00:00"}])
    assert types(out) == before
    write(action, [row | {"n": 2.5, "extra": True}])
    assert types(out) == before | {"extra": "bool", "_rescued": "string"}
    action.compact(make_context(), [], 2**20, lambda *_: None)
    select = "n, Price, day, toUnixTimestamp(hour), toHour(local), _rescued"
    assert delta_rows(out, select, "WHERE day > '2024-02-01' ORDER BY n") == [
        [1, 2.25, "2024-02-03", 1706932800, 7, None],
        [None, 2.25, "2024-02-03", 1706932800, None, '{"/n":2.5}'],
    ]
    with pytest.raises(NeedsAttention, match='partitioned by day, hour, and not by "n"'):
        delta(partitionBy="n").check(make_context())


def test_a_message_that_breaks_not_null_is_refused(delta, out):
    inner = pa.struct([pa.field("x", pa.int64(), False), ("y", pa.int64())])
    DeltaTable.create(out, pa.schema([pa.field("n", pa.int64(), False), ("s", inner)]))
    rows = [{"n": 1, "s": {"x": 1}}, {}, {"n": 3, "s": {"y": 1}}, {"n": 4}, [{"n": 5}, {"n": "x"}]]
    result = delta().run(make_context(), batch_of(rows))
    assert {n: why.split()[0] for n, why in result.rejected.items()} == {
        1: '"n"',
        2: '"s.x"',
        4: '"n"',
    }
    assert delta_numbers(out) == [1, 4]


@pytest.mark.parametrize("feature", ["deletionVectors", "checkConstraints", "appendOnly"])
def test_a_feature_that_cannot_be_written_is_named(delta, out, feature):
    table = DeltaTable.create(out, pa.schema([("n", pa.int64())]))
    if feature == "deletionVectors":
        table.alter.add_feature(TableFeatures.DeletionVectors, True)
    elif feature == "checkConstraints":
        table.alter.add_constraint({"positive": "n > 0"})
    else:
        table.alter.set_table_properties({"delta.appendOnly": "true"})
    action = delta(mode="upsert", key="n")
    with pytest.raises(NeedsAttention, match=f"uses {feature},"):
        action.check(make_context())
    with pytest.raises(NeedsAttention, match=f"uses {feature},"):
        write(action, [{"n": -1}])


def test_a_dotted_name_is_not_a_nested_field(delta, out):
    action = delta()
    for row in ({"a.b": "x"}, {"a": {"b": 1}}, {"a": {"b": 0.5}}):
        write(action, [row])
    assert types(out) == {"a.b": "string", "a": "struct<b: double>", "_rescued": "string"}


def test_batches_that_are_ready_share_a_commit(delta, out):
    action = delta()
    (context, first), *later = (prepare(action, [{"n": n}]) for n in range(3))
    action.commit(replace(context, also_prepared=tuple(plan for _, plan in later)), first)
    action.commit(*later[0])
    delta().commit(*later[1])
    assert len(delta_commits(out)) == 2
    assert delta_numbers(out) == [0, 1, 2]


def test_a_table_that_is_made_again_is_not_mistaken_for_the_old_one(delta, out):
    action = delta()
    write(action, [{"n": 1, "x": 1}])
    step = prepare(action, [{"n": 2, "x": 2}])
    shutil.rmtree(out)
    write(delta(), [{"n": 3, "x": "text"}])
    with pytest.raises(Expired, match="made again"):
        action.commit(*step)
    assert delta_numbers(out) == [3]


def test_protobuf_is_upserted_and_waits_for_repair_of_a_changed_type(delta, out, tmp_path):
    proto = tmp_path / "m.proto"
    proto.write_text(
        'syntax = "proto3"; message M { int32 n = 1; bool gone = 2; map<string, uint64> m = 3; '
        "int64 at = 4; }"
    )
    given = {"messageFormat": "protobuf", "protoFile": str(proto), "metadata": "arrivedAt"}
    batch = Bodies([b"\x08\x01", b"\x08\x02", b"\x08\x01\x10\x01"])
    delta(**given, mode="upsert", key="n", deleteWhen="body.gone").run(make_context(), batch)
    assert delta_numbers(out) == [2]
    retyped = delta(**given, schema={"at": "timestamp(ms)"})
    with pytest.raises(NeedsAttention, match='"at" is bigint in this table'):
        retyped.run(make_context(), batch)
    retyped.repair(make_context(), lambda *_: None)
    retyped.run(make_context(), batch)
    assert delta_numbers(out) == [1, 1, 2, 2]
