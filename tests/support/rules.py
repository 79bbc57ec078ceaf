"""Rules and messages for tests, and an independent reader for the files."""

import json
from pathlib import Path

import duckdb

CASES = Path(__file__).parents[1] / "cases"


def parquet(url, **parameters):
    return {"type": "ParquetAction", "parameter": {"url": str(url), **parameters}}


def count_window(size, **keys):
    return {"trigger": "periodic", "window": "count", "countsize": size, **keys}


def time_window(interval, unit="seconds", **keys):
    return {"trigger": "periodic", "window": "time", "interval": interval, "unit": unit, **keys}


def retrying_quickly(action):
    """By default the retries after a fault take a minute, which no test should wait for."""
    return {"retryDelay": "250ms"} | action if isinstance(action, dict) else action


def rule(name, *actions, schedule=None, **keys):
    """Publish to it with the exchange "tests" and its name as the key."""
    made = {"RuleName": name, "input": {"type": "Direct", "exchange": "tests", "topic": name}}
    return (
        made
        | {"actions": list(map(retrying_quickly, actions))}
        | ({"schedule": schedule} if schedule else {})
        | keys
    )


def numbered(start, stop):
    return [json.dumps({"n": n, "text": f"message {n}"}).encode() for n in range(start, stop)]


def query(directory, select, rest=""):
    with duckdb.connect() as connection:
        source = "read_parquet(?, union_by_name = true, filename = true)"
        files = [str(Path(directory) / "**" / "*.parquet")]
        return connection.execute(f"SELECT {select} FROM {source} {rest}", files).fetchall()


def numbers_in(directory):
    return [n for (n,) in query(directory, "n", "ORDER BY n")]


def rows_per_file(directory):
    return [n for (n,) in query(directory, "count(*)", "GROUP BY filename ORDER BY filename")]
