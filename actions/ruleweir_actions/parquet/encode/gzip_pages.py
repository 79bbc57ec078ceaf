"""Turns an uncompressed Parquet file into a GZIP one while it is being written.

pyarrow is bound to zlib. libdeflate writes the same format, smaller, in under half the time. So
pyarrow encodes the pages, we compress each, and the sizes and offsets around them are corrected.
"""

import os
import threading
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

import deflate

from ruleweir_actions.parquet.encode import thrift
from ruleweir_actions.parquet.encode.thrift import Wanted

MAGIC = b"PAR1"
_GZIP = 2
# The field numbers are those of parquet.thrift.
_PAGE_HEADER = Wanted({3: "size"})
_COLUMN = Wanted({4: "codec", 6: "column raw", 7: "column", 9: "offset", 11: "offset"})
_ROW_GROUP = Wanted({1: Wanted({3: _COLUMN}), 2: "group raw", 5: "offset", 6: "group"})
_FOOTER = Wanted({4: _ROW_GROUP})

_Page = tuple[bytes, bytes, int, int, bytearray | Future[bytearray]]
"""Its header before and after the size, the old lengths of its data and header, and its data."""

_WORTH_A_THREAD = 256 * 1024
_compressors = ThreadPoolExecutor(os.cpu_count() or 1, "gzip")
# Pages that wait for a compressor, over all rules. With no room, a writer compresses its own.
_room = threading.Semaphore(32)


class GzipPages:
    """For one file, of version 1 pages with no checksums, page indexes or Bloom filters."""

    def __init__(self, level: int | None) -> None:
        self._level = level or 1
        self._pages: deque[_Page] = deque()
        self._read = self._written = self._raw = len(MAGIC)
        self._moved = {self._read: (self._written, self._raw)}
        """For each edge of a page: where it is now, and where it would be uncompressed."""

    def add(self, data: bytes, at: int) -> None:
        """Whole pages, from `at` on. Large ones are compressed in the background."""
        view = memoryview(data)
        while at < len(data):
            found: thrift.Found = []
            start = thrift.scan(data, at, _PAGE_HEADER, found)
            _, size, size_start, size_end = found[0]
            page = view[start : start + size]
            packed: bytearray | Future[bytearray]
            if size >= _WORTH_A_THREAD and _room.acquire(blocking=False):
                packed = _compressors.submit(_compress_waiting, page, self._level)
            else:
                packed = deflate.gzip_compress(page, self._level)
            self._pages.append(
                (data[at:size_start], data[size_end:start], size, start - at, packed)
            )
            at = start + size

    def take(self) -> list[bytes | bytearray]:
        """What was added, once it is compressed."""
        parts: list[bytes | bytearray] = []
        while self._pages:
            before, after, size, old_header, packed = self._pages.popleft()
            data = packed if isinstance(packed, bytearray) else packed.result()
            header = before + thrift.integer(len(data)) + after
            parts += header, data
            self._read += old_header + size
            self._written += len(header) + len(data)
            self._raw += len(header) + size
            self._moved[self._read] = self._written, self._raw
        return parts

    def footer(self, tail: bytes) -> bytes:
        """All that follows the last page, once every page has been taken."""
        found: thrift.Found = []
        end, moved = thrift.scan(tail, 0, _FOOTER, found), self._moved
        starts, at = {"column": len(MAGIC), "group": len(MAGIC)}, 0
        parts: list[bytes] = []
        for name, old, start, stop in found:
            if name == "offset":
                new = moved[old][0]
            elif name == "codec":
                new = _GZIP
            elif name in starts:
                new = moved[starts[name] + old][0] - moved[starts[name]][0]
                starts[name] += old
            else:
                first = starts[name.removesuffix(" raw")]
                new = moved[first + old][1] - moved[first][1]
            parts += tail[at:start], thrift.integer(new)
            at = stop
        footer = b"".join([*parts, tail[at:end]])
        return footer + len(footer).to_bytes(4, "little") + MAGIC


def _compress_waiting(page: memoryview, level: int) -> bytearray:
    try:
        return deflate.gzip_compress(page, level)
    finally:
        _room.release()
