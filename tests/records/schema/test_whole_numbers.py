"""A whole number is an integer, however it is written."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.records.json.test_conversion import assert_agreement, run


@pytest.mark.parametrize(
    ("text", "number"), [("2.0", 2), ("-0.0", 0), ("1e3", 1000), ("1.50E1", 15)]
)
@pytest.mark.parametrize("declared", [None, {"n": "long", "in": ["long"]}])
def test_a_whole_number_goes_into_an_integer_column(text, number, declared):
    later = f'{{"n":{text},"in":[{text}]}}'.encode()
    last, rows = run([b'{"n":1,"in":[1]}'], [later], declared=declared)
    assert repr(rows[1]) == repr({"n": number, "in": [number], "_rescued": None})
    assert last.layout.stored.widenings == 0


@pytest.mark.parametrize("text", ["2.5", "2.000000000000001", "1e-300", "1e18"])
def test_any_other_number_widens_the_column(text):
    last, rows = run([b'{"n":1}'], [b'{"n":2.0}', f'{{"n":{text}}}'.encode()])
    assert repr([row["n"] for row in rows[1:]]) == repr([2.0, float(text)])
    assert last.layout.stored.widenings == 1


def test_a_column_that_starts_with_a_decimal_point_is_a_double():
    assert repr(run([b'{"price":2.0}'])[1][0]["price"]) == "2.0"


def test_a_declared_long_rescues_a_fraction_however_small():
    _, rows = run([b'{"n":2.00000000000000000001}'], declared={"n": "long"})
    assert rows == [{"n": None, "_rescued": '{"/n":2.00000000000000000001}'}]


def test_a_feed_that_always_writes_a_decimal_point_is_read_in_bulk():
    layout = run([b'{"n":1}'], [b'{"n":2.0}'])[0].layout
    assert repr(layout.read_unchecked([b'{"n":3.0}', b'{"n":4}'])["n"].to_pylist()) == "[3, 4]"


NUMBERS = ["1", "2.0", "-0.0", "1e3", "null", "2.00000000000000000001"] * 3
NUMBERS += ["2.5", "1e18", "1e999", "9007199254740992", "9007199254740993", "9007199254740993.0"]
SHAPES = ['{"n":%s}', '{"in":[{"n":%s}]}', '[{"n":%s}]']


@settings(max_examples=300)
@given(st.lists(st.tuples(st.sampled_from(SHAPES), st.sampled_from(NUMBERS)), min_size=1))
def test_bulk_and_careful_conversion_agree_on_whole_numbers(drawn):
    bodies = [(shape % number).encode() for shape, number in drawn]
    for seen in (b"1", b"2.0"):
        earlier = [b'{"n":%s,"in":[{"n":%s}]}' % (text, text) for text in (b"1", seen)]
        assert_agreement(bodies, run(earlier)[0].layout)
