"""From Arrow tables to the bytes of a Parquet file, a row group at a time."""

import io
import os
import threading
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ruleweir_actions.parquet.encode.appending import shifted
from ruleweir_actions.parquet.encode.gzip_pages import MAGIC, GzipPages
from ruleweir_actions.parquet.settings import ParquetSettings
from ruleweir_actions.parquet.stored_files import new_mark

_ROW_GROUP_BYTES = 32 * 2**20
_PIECE_BYTES = 4 * 2**20
_BUFFER_BYTES = 64 * 1024
_SMALL_BYTES = 2 * 2**20
_LONG_VALUE = 1000
_SAMPLE_ROWS = 1000
_SAMPLE_EVERY = 50
# With dictionaries only where they pay, level 1 is as small as pyarrow's level 6 at a third of
# the cost. Left alone, pyarrow uses level 9.
_DEFAULT_LEVELS = {"GZIP": 1, "BROTLI": 4}
# Below this many bytes a column, correcting its metadata costs more than libdeflate saves.
_OWN_GZIP_FROM = 6000
# Without this key, Spark 3 suspects the Julian calendar, and refuses times before 1900.
_GREGORIAN = {b"org.apache.spark.version": b"3.1.0"}
# More row groups at once than cores would only take more memory.
_cores = threading.Semaphore(os.cpu_count() or 1)


class _Column(NamedTuple):
    """What the first values of one Parquet column look like."""

    path: str
    repeats: bool
    """Whether its values repeat often enough for a dictionary to pay."""
    long: bool


class _Sample(NamedTuple):
    """The writer's options, as chosen from the first rows of a recent file."""

    schema: pa.Schema
    rows: int
    row_bytes: int
    columns: int
    repetitive: list[str]
    statistics: list[str] | bool


class _File:
    """A Parquet file that is being written. Its bytes gather until they are taken."""

    def __init__(self, settings: ParquetSettings, sample: _Sample, rows: int, size: int) -> None:
        codec, level = settings.compression_codec, settings.compression_level
        size = min(size, rows * sample.row_bytes) if size < _SMALL_BYTES else size
        own_gzip = codec == "GZIP" and size >= _OWN_GZIP_FROM * sample.columns
        self._pages = GzipPages(level) if own_gzip else None
        if own_gzip or codec == "UNCOMPRESSED":
            codec, level = "UNCOMPRESSED", None
        self._sink = io.BytesIO()
        # Each write that reaches a Python object has to wait for the GIL.
        self._buffer = pa.BufferedOutputStream(pa.PythonFile(self._sink, "w"), _BUFFER_BYTES)
        self._writer = pq.ParquetWriter(
            self._buffer,
            sample.schema,
            compression="NONE" if codec == "UNCOMPRESSED" else codec,
            compression_level=_DEFAULT_LEVELS.get(codec) if level is None else level,
            use_dictionary=sample.repetitive,
            write_statistics=sample.statistics,
            store_schema=False,
            use_deprecated_int96_timestamps=settings.timestamps == "int96",
            data_page_version="1.0",
            write_page_index=False,
            # A page's size is looked at only after this many values.
            write_batch_size=min(_BUFFER_BYTES * 4 * rows // max(size, 1) + 1, 1024),
        )
        self._ready: list[bytes | bytearray] = []
        self._head = MAGIC

    def write(self, group: pa.Table) -> None:
        """The last group's pages were compressed while this one was gathered."""
        if self._pages:
            self._ready += self._pages.take()
        self._writer.write_table(group, row_group_size=group.num_rows)
        if self._pages:
            self._ready.append(self._head)
            self._pages.add(self._drained(), len(self._head))
            self._head = b""
        else:
            self._ready.append(self._drained())

    def finish(self, mark: dict[bytes, bytes], after: int) -> None:
        self._writer.add_key_value_metadata(mark | _GREGORIAN)
        self._writer.close()
        tail = self._drained()
        if self._pages:
            self._ready += self._pages.take()
            tail = self._pages.footer(tail)
        self._ready.append(shifted(tail, after) if after else tail)

    def pieces(self) -> Iterator[bytes]:
        data, self._ready = b"".join(self._ready), []
        for start in range(0, len(data), _PIECE_BYTES):
            yield data[start : start + _PIECE_BYTES]

    def close(self) -> None:
        self._writer.close()
        self._buffer.close()

    def _drained(self) -> bytes:
        self._buffer.flush()
        data = self._sink.getvalue()
        self._sink.seek(0)
        self._sink.truncate()
        return data


class Encoder:
    """Turns tables into Parquet files for one action, in several threads at once."""

    def __init__(self, settings: ParquetSettings) -> None:
        self._settings = settings
        self._files = count()
        self._sample: _Sample | None = None

    def encode(
        self,
        tables: Iterator[pa.Table],
        rule: str,
        directory: str = "",
        *,
        after: int = 0,
        slow_source: bool = False,
    ) -> Iterator[bytes]:
        """The tables share a schema. With no rows, there are no bytes.

        `directory` is where in the dataset the file belongs, and `after` is how many bytes will
        stand before these.
        """
        file, size, rows = None, _ROW_GROUP_BYTES, 0
        try:
            while size >= _ROW_GROUP_BYTES:
                # Reading stored files may wait for a slow store, which must not hold up a core.
                gathered = _gather(tables) if slow_source else None
                with _cores:
                    group, size = gathered or _gather(tables)
                    if group is not None:
                        rows += len(group)
                        file = file or _File(self._settings, self._sampled(group), rows, size)
                        file.write(group)
                    del group, gathered
                    if file and size < _ROW_GROUP_BYTES:
                        file.finish(new_mark(rule, rows, directory, after), after)
                if file:
                    yield from file.pieces()
        finally:
            if file:
                file.close()

    def _sampled(self, first: pa.Table) -> _Sample:
        rows, sample = min(first.num_rows, _SAMPLE_ROWS), self._sample
        due = next(self._files) % _SAMPLE_EVERY == 0
        # A table format keeps its field ids in the metadata.
        fits = sample and sample.schema.equals(first.schema, check_metadata=True)
        if due or sample is None or not fits or rows > 2 * sample.rows:
            head = first.slice(0, rows)
            columns = [one for name in head.column_names for one in _columns(name, head[name])]
            # The least and greatest of long texts fill kilobytes, and help no query.
            short = [one.path for one in columns if not one.long]
            sample = self._sample = _Sample(
                first.schema,
                rows,
                head.nbytes // rows,
                len(columns),
                [one.path for one in columns if one.repeats],
                len(short) == len(columns) or short,
            )
        return sample


def _gather(tables: Iterator[pa.Table]) -> tuple[pa.Table | None, int]:
    """The next row group, and its bytes. More may follow only if it is a full one."""
    taken, size = [], 0
    for table in filter(len, tables):
        taken.append(table)
        # A slice counts its whole parent's buffers here, but the exact size takes long to find.
        size += rough if (rough := table.get_total_buffer_size()) < _SMALL_BYTES else table.nbytes
        if size >= _ROW_GROUP_BYTES:
            break
    return pa.concat_tables(taken) if taken[1:] else next(iter(taken), None), size


def _columns(path: str, values: pa.ChunkedArray) -> Iterator[_Column]:
    if pa.types.is_struct(values.type):
        for field, inner in zip(values.type, values.flatten(), strict=True):
            yield from _columns(f"{path}.{field.name}", inner)
    elif pa.types.is_map(values.type):
        yield _Column(f"{path}.key_value.key", repeats=True, long=False)
        items = pa.chunked_array([chunk.items for chunk in values.chunks], values.type.item_type)
        yield from _columns(f"{path}.key_value.value", items[:_SAMPLE_ROWS])
    elif pa.types.is_list(values.type):
        yield from _columns(f"{path}.list.element", pc.list_flatten(values))
    else:
        filled = len(values) - values.null_count
        repeats = filled > 1 and 2 * pc.count_distinct(values).as_py() <= filled
        text = values.type in (pa.string(), pa.binary())
        yield _Column(
            path, repeats, text and (pc.mean(pc.binary_length(values)).as_py() or 0) >= _LONG_VALUE
        )
