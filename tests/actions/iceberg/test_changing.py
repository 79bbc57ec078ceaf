"""Changes to rows that a table holds already. Each is one commit."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from ruleweir.model import to_millis
from ruleweir.testing import make_context, run_rule
from tests.support.iceberg import append, by_hint, clickhouse, ids_of, prepare


def no_progress(*_):
    pass


def test_polling_reader_only_sees_right_answers(start, tmp_path):
    action, done, answers = start(url=str(tmp_path), partitionBy="part"), threading.Event(), []
    rows = [{"id": n, "part": n % 2, "a": 1, "b": 1, "c": 1} for n in range(10)]

    def replace(source, version):
        prepare(action, rows, sources=(source,), sources_read_at=version)()

    def poll():
        while not done.is_set():
            seen = clickhouse(tmp_path, "id, a, b, c")
            answers.append([sum(filter(None, column)) for column in zip(*seen, strict=True)])

    for _ in range(2):
        append(action, *rows)
    replace("monday", 1)
    with ThreadPoolExecutor(1) as pool:
        polling = pool.submit(poll)
        try:
            for version, column in enumerate("abc", 2):
                replace("monday", version)
                append(
                    action, {"id": 0, "part": 0, column: 0.5}, {"id": 0, "part": 0, column: -0.5}
                )
                assert "merged" in action.compact(make_context(), [], 2**20, no_progress)
        finally:
            done.set()
        polling.result()
    assert answers
    assert all(answer == [135, 30, 30, 30] for answer in answers)
    # Any moment that the reader has missed is still there as a snapshot.
    table = by_hint(tmp_path)
    assert {sum(ids_of(table, snapshot_id=s.snapshot_id)) for s in table.snapshots()[2:]} == {135}


def test_retention_and_repair_make_one_commit_each(start, tmp_path):
    parameters = {"url": str(tmp_path), "partitionBy": {"time": "at", "unit": "day"}}
    action = start(**parameters)
    for day in (1, 2, 3):
        append(
            action, {"id": day, "at": f"2026-01-0{day}T10:00:00Z", "code": 7 if day < 3 else "x"}
        )

    before = to_millis(datetime(2026, 1, 2, tzinfo=UTC))
    assert "removed 1 file" in action.expire(make_context(), before, dry_run=False)
    start(**parameters, schema={"code": "string"}).repair(make_context(), no_progress)

    assert clickhouse(tmp_path, "id, code, dt, _rescued") == [
        [2, "7", "2026-01-02", None],
        [3, "x", "2026-01-03", None],
    ]
    operations = [one.summary.operation.value for one in by_hint(tmp_path).snapshots()]
    assert operations[3:] == ["delete", "overwrite"]


def test_transform_gives_its_types_to_a_new_table(tmp_path):
    query = "SELECT id::TINYINT AS id, 1.5::DECIMAL(9,2) AS sum, MAP {'k': [id]} AS m FROM records"
    rule = {
        "RuleName": "Orders",
        "input": {"type": "Topic", "exchange": "shop", "topic": "#"},
        "schedule": {"trigger": "periodic", "window": "count", "countsize": 1},
        "transform": query,
        "actions": [{"type": "IcebergAction", "parameter": {"url": str(tmp_path)}}],
    }
    run_rule(rule, [{"id": 1}, {"id": 2}])
    assert clickhouse(tmp_path, "id, sum, m") == [[1, 1.5, {"k": [1]}], [2, 1.5, {"k": [2]}]]
