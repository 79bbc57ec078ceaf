"""Tables, read by chdb, which shares no code with their writers."""

import json

import chdb

READERS = {"delta": "deltaLakeLocal", "iceberg": "icebergLocal"}


def table_rows(kind, directory, select="*", rest=""):
    """The rows of a query over the table, as lists."""
    sql = f"SELECT {select} FROM {READERS[kind]}('{directory}') {rest}"
    options = "SETTINGS output_format_json_quote_64bit_integers = 0, max_threads = 1"
    found = chdb.query(f"{sql} {options}", "JSONCompactEachRow").bytes()
    return [json.loads(line) for line in found.splitlines()]
