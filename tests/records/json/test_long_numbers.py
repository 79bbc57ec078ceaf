"""Finding the bodies whose numbers a double would round."""

import random

import pytest

from ruleweir.records.json.documents import rounded

LOSSY = "0.12345678901234567891"


@pytest.mark.parametrize(
    "text",
    ['{"a":%s}', '{"a": -%s}', '{"a":[%s]}', '{"a":[1,%se-3]}', '{"a":\n%s}', '{"a":\t%s\r\n}'],
)
def test_a_lossy_number_is_found_wherever_json_allows_one(text):
    body, clean = (text % LOSSY).encode(), b'{"a":0.30000000000000004}'
    assert rounded([body, clean, b"", body, clean, body]) == [0, 3, 5]


def test_an_id_that_looks_like_a_number_sends_no_body_the_slow_way():
    ids = ["12345678901234567891e5", "ab12345678901234567891e5cd", LOSSY]
    assert rounded([b'{"id":"%s","a":1.5}' % one.encode() for one in ids]) == []


def test_exactly_the_bodies_with_a_lossy_number_are_found():
    draw = random.Random(1)
    kept = ["1.5", "1700000000000000000", "-0.30000000000000004", repr(1 / 70_000)]
    lost = [LOSSY, "-123456789012345678.5", "12345678901234567891E+2"]
    rows = [draw.choices([*kept * 9, *lost], k=draw.randrange(4)) for _ in range(500)]
    bodies = [f'{{"id":"{draw.getrandbits(128):x}","a":[{",".join(row)}]}}' for row in rows]
    expected = [at for at, row in enumerate(rows) if set(row) & set(lost)]
    assert expected
    assert rounded([body.encode() for body in bodies]) == expected
