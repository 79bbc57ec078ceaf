"""The statements that make a dataset a table in Hive, Spark, Trino or DuckDB."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from glob import escape as glob_escaped

from msgspec.structs import replace

from ruleweir.action import NeedsAttention
from ruleweir.records.schema.columns import Column, quoted

# Hive's metastore, which Trino shares, keeps names and types in lists that it cannot escape.
# Hive also passes a file's columns on as text, which it splits at spaces and brackets.
_HIVE_COLUMN = re.compile(r"[^.:,;=(){}`\s\x00-\x1f]+")
_TRINO_COLUMN = re.compile(r"(?!\s)[^,\x00-\x1f]+(?<!\s)")
_HIVE_MEMBER = re.compile(r"\w+", re.ASCII)
_TRINO_MEMBER = re.compile(r"(?!\s)[\w.$ ]+(?<!\s)")
_STANDARD_TYPES = {"string": "varchar", "binary": "varbinary", "float": "real", "int": "integer"}


@dataclass(frozen=True)
class Table:
    """What a query engine has to be told about a dataset."""

    name: str
    url: str
    columns: dict[str, Column]
    """Those in the files."""
    partitions: dict[str, Column]
    """Those in the path, by the names that the directories have."""
    int96: bool
    earlier_spelling: bool

    @property
    def identifier(self) -> str:
        return re.sub(r"\W+", "_", self.name.lower(), flags=re.ASCII).strip("_") or "dataset"

    @property
    def hadoop_url(self) -> str:
        return re.sub(r"^s3:", "s3a:", self.url) if "://" in self.url else f"file://{self.url}"


def statements(table: Table, dialect: str) -> str:
    if dialect not in _DIALECTS:
        raise NeedsAttention(f'"{dialect}" is not a dialect. Use {", ".join(_DIALECTS)}.')
    return "\n".join(_DIALECTS[dialect](table))


def _hive(table: Table) -> list[str]:
    columns, lines = _nameable(table, "Hive", _HIVE_COLUMN, _HIVE_MEMBER)
    kinds = {one.kind for column in columns.values() for _, one in column.walk()}
    if "timestamp" in kinds and not table.int96:
        lines += [
            "-- Hive before version 4 cannot read the timestamp columns. For such a Hive, set",
            "-- the parameter timestamps to int96 in the ParquetAction, and run ruleweir repair.",
        ]
    name = quoted(table.identifier)
    lines.append(f"CREATE EXTERNAL TABLE {name} {_listed(columns, quoted, Column.sql)}")
    if table.partitions:
        lines.append(f"PARTITIONED BY {_listed(table.partitions, quoted, Column.sql)}")
    lines += ["STORED AS PARQUET", _hadoop_location(table)]
    if table.partitions:
        # Without this, Hive gives up at the first value that its directory has to escape.
        lines += ["SET hive.msck.path.validation=ignore;", f"MSCK REPAIR TABLE {name};"]
    return lines


def _spark(table: Table) -> list[str]:
    name, columns = quoted(table.identifier), table.columns | table.partitions
    lines = [f"CREATE TABLE {name} {_listed(columns, quoted, Column.sql)}", "USING PARQUET"]
    if not table.partitions:
        return [*lines, _hadoop_location(table)]
    partitioned = f"PARTITIONED BY ({', '.join(map(quoted, table.partitions))})"
    return [*lines, partitioned, _hadoop_location(table), f"MSCK REPAIR TABLE {name};"]


def _trino(table: Table) -> list[str]:
    columns, lines = _nameable(table, "Trino", _TRINO_COLUMN, _TRINO_MEMBER)
    listed = _listed(columns | table.partitions, _identifier, _standard_type)
    properties = [f"external_location = {literal(table.hadoop_url)}", "format = 'PARQUET'"]
    if table.partitions:
        names = ", ".join(literal(name.lower()) for name in table.partitions)
        properties.append(f"partitioned_by = ARRAY[{names}]")
    lines.append(f"CREATE TABLE {_identifier(table.identifier)} {listed}")
    lines.append("WITH (\n  " + ",\n  ".join(properties) + "\n);")
    if table.partitions:
        name = literal(table.identifier)
        lines.append(f"CALL system.sync_partition_metadata(current_schema, {name}, 'FULL');")
    return lines


def _duckdb(table: Table) -> list[str]:
    """A view, which finds new files, partitions and columns by itself."""
    arguments = [
        literal(f"{glob_escaped(table.url.rstrip('/'))}/**/*.parquet"),
        "union_by_name = true",
        f"hive_partitioning = {str(bool(table.partitions)).lower()}",
    ]
    if table.partitions:
        types = (f"{literal(n)}: '{_standard_type(one)}'" for n, one in table.partitions.items())
        arguments.append(f"hive_types = {{{', '.join(types)}}}")
    lines = [f"CREATE VIEW {_identifier(table.identifier)} AS SELECT * FROM read_parquet("]
    if re.match(r"\w*hdfs:", table.url):
        lines.insert(0, "-- DuckDB reads HDFS only through a file system that you register.")
    return [*lines, "  " + ",\n  ".join(arguments), ");"]


_DIALECTS = {"hive": _hive, "spark": _spark, "trino": _trino, "duckdb": _duckdb}


def _nameable(
    table: Table, reader: str, column_name: re.Pattern[str], member_name: re.Pattern[str]
) -> tuple[dict[str, Column], list[str]]:
    """The columns that a reader can name, and comments on what it will not see."""
    left_out: list[str] = []

    def kept(column: Column, path: str, names: re.Pattern[str]) -> Column | None:
        if column.element:
            before = len(left_out)
            element = kept(column.element, path, member_name)
            # Hive reads a map's values by position, so it cannot skip a member of them.
            if element and column.key and reader == "Hive" and len(left_out) > before:
                left_out[before:], element = [path], None
            return replace(column, element=element) if element else None
        if column.kind != "struct":
            return column
        fields = {}
        for name, field in column.written().items():
            inner = f"{path}.{name}" if path else name
            if not names.fullmatch(name):
                left_out.append(inner)
            elif found := kept(field, inner, member_name):
                fields[name] = found
        return Column("struct", fields) if fields else None

    root = kept(Column("struct", table.columns), "", column_name)
    comments = [
        f"-- {reader} cannot name this field, so it is left out: {_in_comment(path)}"
        for path in left_out
    ]
    if table.earlier_spelling:
        comments.append(f"-- Run ruleweir repair first, or {reader} will miss some partitions.")
    return root.fields if root else {}, comments


def _listed(
    columns: dict[str, Column], name_of: Callable[[str], str], type_of: Callable[[Column], str]
) -> str:
    lines = (f"  {name_of(name)} {type_of(column)}" for name, column in columns.items())
    return "(\n" + ",\n".join(lines) + "\n)"


def _standard_type(column: Column) -> str:
    if column.kind == "struct":
        fields = (f"{_identifier(n)} {_standard_type(one)}" for n, one in column.written().items())
        return f"row({', '.join(fields)})"
    if column.element:
        inner = _standard_type(column.element)
        return f"map({_standard_type(column.key)}, {inner})" if column.key else f"array({inner})"
    return _STANDARD_TYPES.get(column.sql(), column.sql())


def _hadoop_location(table: Table) -> str:
    escaped = table.hadoop_url.replace("\\", "\\\\").replace("'", "\\'")
    return f"LOCATION '{escaped}';"


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _in_comment(text: str) -> str:
    """Some clients split a script at semicolons and pair up quotes, even inside a comment."""
    return re.sub(r"[^\w .:,@/-]", "?", text)
