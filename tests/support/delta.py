"""Delta tables, read by chdb, which shares no code with their writers."""

import json
from pathlib import Path

import msgspec

from ruleweir.testing import Bodies, make_context
from tests.support.tables import table_rows


def delta_rows(directory, select="*", rest=""):
    """The rows of a query over the table, as lists."""
    return table_rows("delta", directory, select, rest)


def delta_numbers(directory):
    return [n for (n,) in delta_rows(directory, "n", "ORDER BY n")]


def delta_commits(directory):
    """The actions of each commit in the log."""
    files = sorted(Path(directory, "_delta_log").glob("*.json"))
    return [[json.loads(line) for line in file.read_text().splitlines()] for file in files]


def batch_of(rows):
    return Bodies([json.dumps(row).encode() for row in rows])


def write(action, rows, **context):
    return action.run(make_context(**context), batch_of(rows))


def prepare(action, rows, **context):
    """The context and the plan, which has been through JSON as a stored one has."""
    given = make_context(**context)
    data = action.prepare(given, batch_of(rows)).data
    return given, json.loads(msgspec.json.encode(data))
