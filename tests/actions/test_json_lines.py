"""A message gives the same line, or passes the same condition, whatever its neighbours are."""

import random

import pytest

from ruleweir.language.expressions import Expression
from ruleweir.model import Group, envelope
from ruleweir.records.messages import RecordReader
from ruleweir.runtime.ingest.filtering import sort_group
from ruleweir.testing import Bodies
from ruleweir_actions.json_lines import json_lines

CLEAN = [b'{"n":1}', b'{"n": 7, "t": "\xc3\xa9"}', b"{}"]
ODD = [b' {"n":9}', b'{"n":9}\t', b'{"n":\n9}', b'{"n":NaN}', b'\xef\xbb\xbf{"n":9}', b"", b"7"]
ODD += [b'{"n":"x"}', b'{"t":"\xff"}', b'[{"n":1},{"n":9}]', b'{"n":1e999}', b'{"t":"\\ud800"}']
SPOILER = b"not JSON"


def lines_of(bodies):
    rejected = {}
    made = {n: line for part in json_lines(Bodies(bodies), rejected) for n, line in zip(*part)}  # noqa: B905
    return made, rejected


def sorted_out(bodies):
    group = Group([envelope.pack()] * len(bodies), bodies)
    return sort_group(group, Expression("body.n > `5`"), RecordReader())


@pytest.mark.parametrize("odd", [CLEAN[0], *ODD])
def test_a_bad_neighbour_changes_nothing(odd):
    bodies = [*random.Random(odd).choices(CLEAN, k=5), odd]
    for read in (lines_of, sorted_out):
        good, bad = read([*bodies, SPOILER])
        assert bad.pop(6)
        assert (good, bad) == tuple(read(bodies))
