"""The text of a query: whether it is allowed, and what it names."""

import json
import re
from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache
from typing import Any, NamedTuple

import duckdb

from ruleweir.records.schema.columns import METADATA, RESCUED
from ruleweir.records.transform.long_values import LENGTHS
from ruleweir.records.transform.sandbox import connect

RECORDS = "records"
_TABLE_FUNCTIONS = ("unnest", "range", "generate_series", "json_each", "json_tree", "repeat")
"""The others read files, describe the database, change its settings or run further SQL."""
_BARRED_FUNCTIONS = ("sleep_ms", "write_log", "current_setting", "json_serialize_plan")
_BUILT_IN = {"system", "pg_catalog"}
_Node = dict[str, Any]


class Statement(NamedTuple):
    """One `SELECT` that may be run."""

    text: str
    parameters: frozenset[str]
    """The names after `$`, in lower case."""
    tables: frozenset[str]
    """The tables that it reads and does not define itself, in lower case."""
    metadata: tuple[str, ...]
    hidden: frozenset[str]
    """The columns that a `*` drops or replaces, unless the query also names `_rescued`."""
    names_rescued: bool
    functions: frozenset[str]


@lru_cache(256)
def parse(text: str) -> Statement:
    """Check a query. Raises ValueError with what is wrong and how to fix it."""
    with closing(connect()) as database:
        tree = _tree(database, text)
        nodes = list(_nodes(tree))
        _check_functions(nodes)
        named = {name.lower() for node in nodes for name in node.get("column_names", ())}
        if metadata := tuple(name for name in METADATA.values() if name in named):
            for node in nodes:
                _leave_out_of_stars(node, metadata)
            ((text,),) = database.execute(
                "SELECT json_deserialize_sql(?)", [json.dumps(tree)]
            ).fetchall()
    defined = {one["key"].lower() for n in nodes for one in n.get("cte_map", {}).get("map", ())}
    tables = {node["table_name"].lower() for node in nodes if node.get("type") == "BASE_TABLE"}
    stars = [node for node in nodes if node.get("class") == "STAR"]
    hidden = [name for star in stars for name in star["exclude_list"]]
    hidden += [one["column"] for star in stars for one in star.get("qualified_exclude_list", ())]
    hidden += [one["key"] for star in stars for one in star["replace_list"]]
    return Statement(
        text,
        frozenset(node["identifier"].lower() for node in nodes if node.get("class") == "PARAMETER"),
        frozenset(tables - defined),
        metadata,
        frozenset(() if RESCUED in named else map(str.lower, hidden)),
        RESCUED in named,
        frozenset(node["function_name"].lower() for node in nodes if "function_name" in node),
    )


def plainly(error: Exception) -> str:
    """Return DuckDB's message on one line, with the line of the query that it points at."""
    text, _, place = re.sub(r"^[\w ]+ Error: ", "", str(error)).partition("\n\nLINE ")
    said = " ".join(text.split()).rstrip(".!")
    number, _, line = place.partition("\n")[0].partition(": ")
    return f"{said} (line {number}: {line.strip()})" if place else said


def _tree(database: duckdb.DuckDBPyConnection, text: str) -> _Node:
    try:
        database.extract_statements(text)
        ((answer,),) = database.execute("SELECT json_serialize_sql(?)", [text]).fetchall()
        tree: _Node = json.loads(answer)
    except (duckdb.Error, RecursionError) as error:
        raise ValueError(f"this is not valid SQL: {plainly(error)}.") from None
    if tree["error"] or len(tree["statements"]) != 1:
        advice = " A PIVOT must list its columns with IN." * ("pivot" in text.lower())
        raise ValueError(f"this must be one SELECT, such as SELECT * FROM {RECORDS}.{advice}")
    return tree


def _nodes(tree: _Node) -> Iterator[_Node]:
    waiting: list[Any] = [tree]
    while waiting:
        if isinstance(value := waiting.pop(), dict):
            yield value
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value


def _check_functions(nodes: list[_Node]) -> None:
    for node in nodes:
        if node.get("type") == "TABLE_FUNCTION":
            if (name := node["function"]["function_name"].lower()) not in _TABLE_FUNCTIONS:
                raise ValueError(
                    f'a transform cannot read from {name}(). Give a file under "lookups", or use '
                    f"one of: {', '.join(_TABLE_FUNCTIONS)}."
                )
        elif (name := str(node.get("function_name")).lower()) in _BARRED_FUNCTIONS:
            raise ValueError(f"a transform cannot call {name}(). Remove it.")
        elif name in LENGTHS and {node["schema"].lower(), node["catalog"].lower()} & _BUILT_IN:
            raise ValueError(f"a transform cannot call {name}() through a schema. Remove that.")


def _leave_out_of_stars(select: _Node, names: tuple[str, ...]) -> None:
    """If this is a `SELECT` from the records, make each of its stars exclude these columns."""
    if not (aliases := set(_aliases_of_records(select.get("from_table") or {}))):
        return
    for item in select.get("select_list", ()):
        if item["class"] == "STAR" and item["relation_name"].lower() in ("", *aliases):
            left_out = names if item["expr"] else set(map(str.lower, item["exclude_list"]))
            item["exclude_list"] += [name for name in names if name not in left_out]


def _aliases_of_records(source: _Node) -> Iterator[str]:
    if source.get("type") == "JOIN":
        yield from _aliases_of_records(source["left"])
        yield from _aliases_of_records(source["right"])
    elif source.get("type") == "BASE_TABLE" and source["table_name"].lower() == RECORDS:
        yield source["alias"].lower() or RECORDS
