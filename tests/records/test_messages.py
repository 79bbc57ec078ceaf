"""Records as Python values."""

from decimal import Decimal

from ruleweir.errors import BadMessage
from ruleweir.records.messages import RecordReader
from tests.support.actions import Bodies


def test_a_message_gives_all_of_its_records_or_none():
    def positive(record):
        if record["n"] < 0:
            raise BadMessage("it is negative")
        return record["n"]

    bodies = [b'{"n":1}', b'[{"n":2},{"n":-1}]', b"[]", b'[{"n":3},4]', b'[{"n":5},{"n":6}]']
    (chunk,), rejected = Bodies(bodies).chunks(), {}
    assert dict(RecordReader().map_records(positive, chunk, rejected)) == {0: [1], 2: [], 4: [5, 6]}
    assert rejected == {
        1: "it is negative",
        3: 'the body is an array, not a JSON object. Name its parts with "select"',
    }


def test_an_exact_reading_keeps_the_digits_that_a_float_would_lose():
    (chunk,) = Bodies([b'{"n":0.10000000000000000001}']).chunks()
    read = [
        dict(RecordReader().map_records(dict, chunk, {}, exact=exact))[0][0]["n"]
        for exact in (False, True)
    ]
    assert read == [0.1, Decimal("0.10000000000000000001")]
