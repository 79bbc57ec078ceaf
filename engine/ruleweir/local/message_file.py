"""A file with one message on each line, for `ruleweir try` and `ruleweir publish`."""

from collections.abc import Iterator
from pathlib import Path

from ruleweir.errors import Refused

_GROUP_BYTES = 2**20
_LONGEST_LINE = 128 * 2**20


def read_lines(path: Path, blanks: list[int]) -> Iterator[list[bytes]]:
    """Yield groups of bodies. At a blank line, add the number of messages so far to `blanks`."""
    bodies: list[bytes] = []
    count = weight = 0
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        while line := file.readline(_LONGEST_LINE):
            if not count and "\0" in line:
                raise Refused(f"{path}: this is not UTF-8 text. If it is UTF-16, save it as UTF-8.")
            if not count and line.strip() in ("[", "{"):
                raise Refused(
                    f"{path}: this is JSON spread over several lines. Put one message on each "
                    "line: `jq -c .` does that for objects, and `jq -c '.[]'` for an array."
                )
            if len(line) == _LONGEST_LINE:
                raise Refused(f"{path}: a line is over 128 MiB. Put one message on each line.")
            if not line.strip(" \t\n\x1a"):
                blanks.append(count)
                continue
            bodies.append(line.removesuffix("\n").encode(errors="surrogateescape"))
            count, weight = count + 1, weight + len(line)
            if weight >= _GROUP_BYTES:
                yield bodies
                bodies, weight = [], 0
    if bodies:
        yield bodies
