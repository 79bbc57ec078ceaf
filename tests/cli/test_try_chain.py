"""`ruleweir try` on a file whose later rules transform the first one's partitions."""

import json

from tests.support.engine import cli
from tests.support.rules import count_window, parquet, query, rule


def derived(name, dataset, sql, **trigger):
    schedule = {"trigger": "partitions", "dataset": dataset, **trigger}
    writes = parquet("hdfs://localhost:1/x")
    return {"RuleName": name, "schedule": schedule, "transform": sql, "actions": [writes]}


def test_try_runs_a_chain_to_its_last_dataset_and_doubles_nothing(tmp_path, out):
    hourly = parquet("hdfs://localhost:1/raw", partitionBy={"time": "at", "unit": "hour"})
    rules = [
        derived("Twice", "Days", "SELECT dt, 2 * total AS twice FROM records", count=9),
        derived(
            "Days", "land", "SELECT dt, sum(v) AS total FROM records GROUP BY dt", complete="day"
        ),
        derived("Other", "elsewhere", "FROM records"),
        rule("land", hourly, schedule=count_window(7)),
    ]
    (tmp_path / "r.json").write_text(json.dumps(rules))
    rows = ({"at": f"2024-03-{1 + n % 3:02}T1{n % 2}:00:00Z", "v": n} for n in range(30))
    (tmp_path / "m.jsonl").write_text("\n".join(map(json.dumps, rows)))
    totals = [sum(range(day, 30, 3)) for day in range(3)]
    for trial in ("trial-1", "trial-2"):
        done = cli("try", tmp_path / "r.json", tmp_path / "m.jsonl", "--out", out)
        assert done.returncode == 0, done.stderr
        assert query(out / trial / "Twice", "twice", "ORDER BY dt") == [(2 * n,) for n in totals]
    assert "Days, in 3 runs:" in done.stdout
    assert "transform: dt string, twice bigint" in done.stdout
    assert "Other" not in done.stdout
