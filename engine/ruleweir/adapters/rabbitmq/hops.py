"""The header that counts how often Ruleweir has published a message, or what led to it.

The header is read and written in the encoded bytes, which spares decoding every header table.
"""

import re
from collections.abc import Sequence

MOST_HOPS = 16
_NAME = b"\x0fx-ruleweir-hops"
# A client that passes the header on may choose any type of integer. The count is its last byte.
_HEADER = re.compile(_NAME + rb"(?:[bB]|[suU].|[Ii].{3}|[lL].{7})(.)", re.DOTALL)
_LARGEST = 127
_BEFORE_HEADERS, _HEADERS = (0x80, 0x40), 0x20
"""In the first byte of the property flags: the content type and encoding, and then the headers."""


def hops_of(encoded: bytes) -> int:
    """The count in an envelope or in encoded properties. It is 0 if there is none."""
    found = _HEADER.search(encoded)
    return found[1][0] if found else 0


def any_has_hops(envelopes: Sequence[bytes]) -> bool:
    return _NAME in b"".join(envelopes)


def with_hops(properties: bytes, run_hops: int) -> bytes:
    """Encoded properties with a count that is one more than their own, and than their run's."""
    if found := _HEADER.search(properties):
        count = min(max(found[1][0], run_hops) + 1, _LARGEST)
        return properties[: found.start(1)] + bytes([count]) + properties[found.end() :]
    flags, start = properties[0], 2
    for flag in _BEFORE_HEADERS:
        if flags & flag:
            start += 1 + properties[start]
    table, end = _NAME + b"I" + min(run_hops + 1, _LARGEST).to_bytes(4, "big"), start
    if flags & _HEADERS:
        end = start + 4 + int.from_bytes(properties[start : start + 4], "big")
        table = properties[start + 4 : end] + table
    before = bytes([flags | _HEADERS]) + properties[1:start]
    return before + len(table).to_bytes(4, "big") + table + properties[end:]
