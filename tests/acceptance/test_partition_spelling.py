"""A running engine, and a dataset that has the first release's directory names."""

import json

from tests.support.rules import count_window, parquet, query, rule


def test_a_running_rule_follows_the_repair_of_its_directories(engine, rabbit, name, out):
    def send(n, at):
        rabbit.publish("tests", name, [json.dumps({"n": n, "shopId": "a+b", "at": at}).encode()])
        engine.until_books(name, done=n)

    def notices():
        (status,) = json.loads(engine.cli("status", "--json").stdout)
        return [one["kind"] for one in status["notices"]]

    (out / "shopId=a%2Bb").mkdir(parents=True)
    parts = ["shopId", {"time": "at", "unit": "day", "timezone": "Asia/Singapore"}]
    engine.put(rule(name, parquet(out, partitionBy=parts), schedule=count_window(1)))
    engine.start()
    send(1, "2024-01-02T23:59:00+08:00")
    assert [one.name for one in out.glob("*=*")] == ["shopId=a%2Bb"]
    engine.until(lambda: notices() == ["partition-spelling"])

    assert engine.cli("repair", name).stdout.startswith("Renamed 1 directory")
    send(2, "2024-01-03T00:01:00+08:00")
    assert [one.name for one in out.glob("*=*")] == ["shopid=a+b"]
    assert query(out, "dt::text", "ORDER BY n") == [("2024-01-02",), ("2024-01-03",)]
    assert notices() == []
    assert "CREATE VIEW" in engine.cli("schema", name, "--ddl", "DuckDB").stdout
