"""A Parquet file that follows other bytes.

Readers find everything through the footer at the end, so they never look at what comes before.
"""

from ruleweir_actions.parquet.encode import thrift
from ruleweir_actions.parquet.encode.gzip_pages import MAGIC
from ruleweir_actions.parquet.encode.thrift import Wanted

# The field numbers are those of parquet.thrift.
_COLUMN = Wanted({2: "offset", 3: Wanted({9: "offset", 11: "offset"})})
_FOOTER = Wanted({4: Wanted({1: _COLUMN, 5: "offset"})})


def shifted(tail: bytes, distance: int) -> bytes:
    """All that follows a file's last page, for the same file placed after `distance` bytes."""
    found: thrift.Found = []
    end, at = thrift.scan(tail, 0, _FOOTER, found), 0
    parts: list[bytes] = []
    for _, offset, start, stop in found:
        parts += tail[at:start], thrift.integer(offset and offset + distance)  # 0 means unset.
        at = stop
    footer = b"".join([*parts, tail[at:end]])
    return footer + len(footer).to_bytes(4, "little") + MAGIC
