"""A dataset for people: its columns, its DDL and its newest rows."""

import re
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from ruleweir.action import ColumnInfo, NeedsAttention
from ruleweir.records.partitioning.spec import NULL, Part
from ruleweir.records.schema.cells import MOST_IN_A_TABLE
from ruleweir.records.schema.columns import RESCUED, UNWRITTEN, Column, quoted
from ruleweir_actions.parquet.stored_files import batches, data_files, open_parquet
from ruleweir_actions.storage.filesystem import FileSystem

_MOST_BYTES = 128 * 2**20


def columns(root: Column, parts: Sequence[Part]) -> list[ColumnInfo]:
    in_path = _partition_types(root, parts)
    found = [
        ColumnInfo(path, column.kind if column.fields else column.sql(), column.since, False)
        for path, column in root.walk()
        if path and column.kind not in UNWRITTEN and not path.endswith("[]") and path not in in_path
    ]
    found.append(ColumnInfo(RESCUED, "string", root.since, False))
    return found + [
        ColumnInfo(name, kind, root.fields.get(name, root).since, True)
        for name, kind in in_path.items()
    ]


def ddl(root: Column, parts: Sequence[Part], name: str, url: str, dialect: str) -> str:
    in_path = _partition_types(root, parts)
    in_files = {n: column.sql() for n, column in root.written().items() if n not in in_path}
    in_files[RESCUED] = "string"
    table = quoted(re.sub(r"\W+", "_", name.lower(), flags=re.ASCII).strip("_") or "dataset")
    url = re.sub(r"^s3:", "s3a:", url) if "://" in url else f"file://{url}"

    def listed(types: dict[str, str]) -> str:
        return "(\n" + ",\n".join(f"  {quoted(n)} {kind}" for n, kind in types.items()) + "\n)"

    if dialect == "hive":
        lines = [f"CREATE EXTERNAL TABLE {table} {listed(in_files)}"]
        lines += [f"PARTITIONED BY {listed(in_path)}"] * bool(in_path) + ["STORED AS PARQUET"]
    else:
        lines = [f"CREATE TABLE {table} {listed(in_files | in_path)}", "USING PARQUET"]
        lines += [f"PARTITIONED BY ({', '.join(map(quoted, in_path))})"] * bool(in_path)
    location = url.replace("\\", "\\\\").replace("'", "\\'")
    lines.append(f"LOCATION '{location}';")
    return "\n".join(lines + [f"MSCK REPAIR TABLE {table};"] * bool(in_path))


def newest_rows(files: FileSystem, count: int) -> list[dict[str, Any]]:
    """Oldest first. The newest files are those whose names sort last."""
    found, cells, size = [], 0, 0
    for place, batch, in_path in _last_batches(files, count):
        cells, size = cells + sum(map(_cells, batch.columns)), size + batch.nbytes
        if cells > MOST_IN_A_TABLE or size > _MOST_BYTES:
            raise NeedsAttention(
                f"these rows hold over {MOST_IN_A_TABLE:,} cells or {_MOST_BYTES >> 20} MiB. Ask "
                "for fewer, or open the files with a Parquet reader."
            )
        found.append((place, [row | in_path for row in batch.to_pylist()]))
    return [row for _, rows in sorted(found, key=itemgetter(0)) for row in rows]


def _last_batches(
    files: FileSystem, count: int
) -> Iterator[tuple[int, pa.RecordBatch, dict[str, str | None]]]:
    """Each with its place among the rows, and the values that its path holds."""
    for entry in sorted(
        data_files(files), key=lambda e: (e.name.rpartition("/")[2], e.name), reverse=True
    ):
        steps = (step.partition("=") for step in entry.name.split("/")[:-1])
        in_path = {
            name: None if value == NULL else unquote(value) for name, sign, value in steps if sign
        }
        file = open_parquet(files, entry)
        for group in reversed(range(file.num_row_groups if file else 0)):
            assert file
            place = count = count - file.metadata.row_group(group).num_rows
            for batch in batches(file, group):
                if place + len(batch) > 0:
                    yield place, batch.slice(max(-place, 0)), in_path
                place += len(batch)
            if count <= 0:
                return


def _cells(values: pa.Array) -> int:
    if pa.types.is_struct(values.type):
        return sum(map(_cells, values.flatten()))
    if isinstance(values, pa.ListArray | pa.LargeListArray):  # A map is one too.
        start, end = values.offsets[0].as_py(), values.offsets[-1].as_py()
        return len(values) + _cells(values.values[start:end])
    return len(values)


def _partition_types(root: Column, parts: Sequence[Part]) -> dict[str, str]:
    written = root.written()
    return {
        name: written[name].sql() if name in written else "string"
        for part in parts
        for name in part.names
    }
