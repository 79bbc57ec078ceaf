"""A whole number is an integer, however it is written."""

import pytest

from tests.records.json.test_conversion import run


@pytest.mark.parametrize(
    ("text", "number"), [("2.0", 2), ("-0.0", 0), ("1e3", 1000), ("1.50E1", 15)]
)
@pytest.mark.parametrize("declared", [None, {"n": "long", "in": ["long"]}])
def test_a_whole_number_goes_into_an_integer_column(text, number, declared):
    later = f'{{"n":{text},"in":[{text}]}}'.encode()
    last, rows = run([b'{"n":1,"in":[1]}'], [later], declared=declared)
    assert repr(rows[1]) == repr({"n": number, "in": [number], "_rescued": None})
    assert last.layout.stored.widenings == 0


@pytest.mark.parametrize("text", ["2.5", "2.00000000000000000001", "1e-400", "1e18"])
def test_any_other_number_widens_the_column(text):
    last, rows = run([b'{"n":1}'], [b'{"n":2.0}', f'{{"n":{text}}}'.encode()])
    assert repr([row["n"] for row in rows[1:]]) == repr([2.0, float(text)])
    assert last.layout.stored.widenings == 1


def test_a_column_that_starts_with_a_decimal_point_is_a_double():
    assert repr(run([b'{"price":2.0}'])[1][0]["price"]) == "2.0"
