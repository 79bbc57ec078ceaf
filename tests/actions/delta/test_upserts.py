"""`"mode": "upsert"` keeps the latest state of each key."""

import json
import random

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from pydantic import ValidationError

from ruleweir.action import Unavailable
from ruleweir.testing import Bodies, make_context, run_rule
from tests.support.delta import delta_rows, prepare, write
from tests.support.rules import count_window, rule

LATEST = {"mode": "upsert", "key": "id", "newerBy": "v", "deleteWhen": "body.gone"}


def state(out, select="id, v"):
    return delta_rows(out, select, "ORDER BY id")


def test_shuffled_changes_leave_the_latest_state(delta, out):
    draw, actions = random.Random(1), [delta(**LATEST), delta(**LATEST)]
    changes = [{"id": draw.randrange(60), "v": v, "gone": draw.random() < 0.3} for v in range(500)]
    latest = {change["id"]: change for change in changes}
    draw.shuffle(changes)
    for start in range(0, 500, 20):
        write(draw.choice(actions), changes[start : start + 20])
    assert state(out) == sorted([c["id"], c["v"]] for c in latest.values() if not c["gone"])
    assert not list(out.glob("_ruleweir/changes/*"))


def test_without_newer_by_the_last_row_wins_even_across_partitions(delta, out):
    action = delta(mode="upsert", key=["ID", "a b"], partitionBy="p")
    write(action, [{"id": 1, "a b": "x", "p": p} for p in "zay"])
    assert state(out, "id, p") == [[1, "y"]]
    write(action, [{"id": 1, "a b": "x", "p": "b", "new": 1.5}, {"id": 2, "a b": "x", "p": "b"}])
    assert state(out, "id, p, new") == [[1, "b", 1.5], [2, "b", None]]


def test_a_delete_is_forgotten_after_keep_deletes(delta, out):
    action = delta(**LATEST, keepDeletes="1h")
    write(action, [{"id": 1, "v": 5, "gone": True}, {"id": 2, "v": 1}], clock=lambda: 0)
    write(action, [{"id": 1, "v": 4}], clock=lambda: 3_599_000)
    assert state(out) == [[2, 1]]
    write(action, [{"id": 1, "v": 4}], clock=lambda: 3_601_000)
    assert state(out) == [[1, 4], [2, 1]]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("9", "10"),
        ("2024-01-01T03:00:00Z", "2024-01-01T03:00:00.5Z"),
        ("2024-01-01T04:00:00+02:00", "2024-01-01T03:00:00Z"),
        ("a", "b"),
        (1, 1.5),
    ],
)
def test_versions_compare_by_their_meaning(delta, out, old, new):
    action = delta(**LATEST)
    write(action, [{"id": 3, "v": old}])
    write(action, [{"id": 1, "v": new}, {"id": 1, "v": old}, {"id": 2, "v": new}])
    write(action, [{"id": 2, "v": old}, {"id": 3, "v": new}])
    assert state(out, "v") == [[new]] * 3


def test_a_repeated_commit_does_not_undo_a_later_change(delta, out):
    action = delta(mode="upsert", key="id")
    first = prepare(action, [{"id": 1, "v": 1}])
    action.commit(*first)
    write(action, [{"id": 1, "v": 2}])
    delta(mode="upsert", key="id").commit(*first)
    assert state(out) == [[1, 2]]


def test_a_delete_that_lands_during_a_merge_keeps_an_older_row_out(delta, out, monkeypatch):
    slow, other = delta(**LATEST), delta(**LATEST)
    write(slow, [{"id": 0, "v": 0, "gone": False}])
    call, waiting = slow.table._log.call, [[{"id": 1, "v": 9, "gone": True}]]

    def overtaken(name, *arguments):
        if name == "merge" and waiting:
            write(other, waiting.pop())
        return call(name, *arguments)

    monkeypatch.setattr(slow.table._log, "call", overtaken)
    write(slow, [{"id": 1, "v": 1}])
    assert state(out) == [[0, 0]]


def test_a_crash_after_noting_a_delete_still_deletes(delta, out, monkeypatch):
    action = delta(**LATEST)
    write(action, [{"id": 1, "v": 1, "gone": False}, {"id": 2, "v": 1}])
    step, call = prepare(action, [{"id": 1, "v": 2, "gone": True}]), action.table._log.call

    def failing(name, *arguments):
        if name == "merge":
            raise Unavailable("down")
        return call(name, *arguments)

    monkeypatch.setattr(action.table._log, "call", failing)
    with pytest.raises(Unavailable):
        action.commit(*step)
    delta(**LATEST).commit(*step)
    assert state(out) == [[2, 1]]


def test_a_message_with_no_key_is_refused_whole(delta, out):
    bodies = [[{"id": 1, "v": 1}, {"v": 1}], [{"id": 2, "v": 1}, {"id": 3, "v": 1, "gone": 1}]]
    batch = Bodies([json.dumps(body).encode() for body in [*bodies, {"id": 4}]])
    result = delta(**LATEST).run(make_context(), batch)
    assert {number: why.split()[0] for number, why in result.rejected.items()} == {
        0: '"id"',
        2: '"v"',
    }
    assert state(out) == [[2, 1]]


def test_a_delete_need_not_fill_required_columns(delta, out):
    schema = pa.schema([pa.field(name, pa.int32(), False) for name in ("id", "v", "size")])
    write_deltalake(out, pa.table({"id": [1, 2], "v": [1, 1], "size": [1, 1]}, schema))
    result = write(delta(**LATEST), [{"id": 1, "v": 2, "gone": True}, {"id": 2, "v": 2}])
    assert list(result.rejected) == [1]
    assert state(out) == [[2, 1]]
    assert not DeltaTable(out).schema().fields[2].nullable


def test_a_delete_announces_the_partition_that_lost_the_row(delta):
    action = delta(**LATEST, partitionBy="p")
    write(action, [{"id": 1, "v": 1, "p": "a"}, {"id": 2, "v": 1, "p": "b"}])
    result = write(action, [{"id": 1, "v": 2, "gone": True}])
    assert [one.name for one in result.partitions] == ["p=a"]


def test_debezium_records_go_through_a_transform(out):
    def change(op, lsn, key, name=None):
        row = {"id": key, "name": name}
        before, after = (row, None) if op == "d" else (None, row)
        return {"before": before, "after": after, "op": op, "source": {"lsn": lsn}}

    sql = (
        "SELECT coalesce(after.id, before.id) AS id, after.name AS name, source.lsn AS lsn, op "
        "FROM records"
    )
    row = {"id": "long", "name": "string"}
    parameter = {"url": str(out), "mode": "upsert", "key": "id", "newerBy": "lsn"}
    action = {"type": "DeltaAction", "parameter": parameter | {"deleteWhen": "body.op == 'd'"}}
    document = rule("cdc", action, schedule=count_window(2), transform=sql)
    document["input"]["schema"] = {"before": row, "after": row}
    changes = [change("c", 1, 1, "a"), change("u", 4, 1, "c"), change("d", 5, 2)]
    changes += [change("u", 3, 1, "b"), change("c", 2, 2, "x"), change("r", 6, 3, "y")]
    run_rule(document, changes)
    assert state(out, "id, name") == [[1, "c"], [3, "y"]]


@pytest.mark.parametrize(
    ("parameters", "text"),
    [
        ({"mode": "upsert"}, "identify a row"),
        ({"key": "id"}, "this is for upserts"),
        ({"url": "webhdfs://localhost/t"}, "Use hdfs://"),
    ],
)
def test_settings_that_cannot_work_are_refused(delta, parameters, text):
    with pytest.raises(ValidationError, match=text):
        delta(**parameters)
