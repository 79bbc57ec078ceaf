"""No value of a valid object is dropped or changed, whichever way it is converted."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ruleweir.action import BadMessage
from ruleweir.records.json import documents
from ruleweir.records.json.conversion import Conversion
from ruleweir.records.json.layout import Layout
from ruleweir.records.schema.columns import Schema
from ruleweir.records.schema.declared import declare, read_declaration
from ruleweir.records.schema.inference import Learner
from ruleweir.records.schema.times import to_micros

keys = st.sampled_from(["a", "A", "b", "c", "", "a/b", "~", "_rescued", 'q"', "é", "\ud800"])
edges = [2**53 - 1, 2**53, 2**53 + 1, -(2**53) - 1, 2**63 - 1, -(2**63), 2**63, 10**30]
scalars = (
    st.none()
    | st.booleans()
    | st.integers(-3, 3)
    | st.sampled_from(edges)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.sampled_from(["", "x", "2024-01-01", "1", "\0", "\udc00", "}\n{", "日本"])
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)
objects = st.dictionaries(keys, values, max_size=4)


def encoded(objects):
    return [json.dumps(one).encode() for one in objects]


def run(*windows, declared=None, **options):
    """The last window's conversion, and the rows of all."""
    schema, rows = Schema(), []
    if declared:
        declare(schema, read_declaration(declared))
    layout = Layout(0, schema)
    for bodies in windows:
        conversion = Conversion(bodies, layout, **options)
        layout = conversion.layout
        for table, origins in conversion.rows():
            assert (table.schema, len(table)) == (layout.schema, len(origins))
            table.validate(full=True)
            rows += table.to_pylist()
    return conversion, rows


def rebuilt(row):
    for pointer, value in json.loads(row.pop("_rescued") or "{}").items():
        *steps, last = [s.replace("~1", "/").replace("~0", "~") for s in pointer.split("/")[1:]]
        place = row
        for step in steps:
            place = place[int(step) if isinstance(place, list) else step]
        place[int(last) if isinstance(place, list) else last] = value
    return row


def comparable(value):
    """Null and absent are equal, and true is not 1."""
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [comparable(item) for item in value]
    return (value, "boolean") if isinstance(value, bool) else value


@settings(max_examples=400)
@given(st.lists(st.lists(objects, min_size=1, max_size=12), min_size=1, max_size=3))
def test_any_object_can_be_rebuilt_from_its_row(windows):
    _, rows = run(*map(encoded, [*windows, *windows]))
    sent = [one for window in [*windows, *windows] for one in window]
    assert [comparable(rebuilt(row)) for row in rows] == comparable(sent)


def carefully(bodies, layout):
    """Every body parsed and fitted on its own."""
    parsed, rejected, learner = [], set(), Learner(layout.stored, adds=True)
    for at, body in enumerate(bodies):
        try:
            parsed += documents.parse(body)
        except BadMessage:
            rejected.add(at)
    learner.learn(parsed)
    layout = Layout(0, learner.schema)
    fitted = [Conversion([], layout, expects_clean=False)._fitted(document) for document in parsed]
    rows = pa.Table.from_pylist([row for row, _ in fitted], layout.schema).to_pylist()
    return rows, rejected, sum(misfits.count() for _, misfits in fitted)


SAMPLE = b'{"s":"x\\n","i":-12,"f":1.5e1,"b":true,"n":null,"l":[1,null],"o":{"p":{"q":false}}}'
SCRAPS = [
    b"",
    b"{",
    b"}",
    b"}{",
    b"[",
    b"]",
    b",",
    b'"',
    b"\\",
    b"x",
    b"0",
    b".",
    b"e",
    b" ",
    b"\xff",
    b"\0",
    b"9" * 17,
]


def assert_agreement(bodies, layout):
    conversion = Conversion(bodies, layout)
    rows = [row for table, _ in conversion.rows() for row in table.to_pylist()]
    found = (rows, set(conversion.rejected), conversion.rescued)
    assert found == carefully(bodies, layout), bodies


@given(st.lists(objects, max_size=6), st.lists(objects, min_size=1, max_size=12))
def test_bulk_and_careful_conversion_agree_on_valid_objects(earlier, later):
    assert_agreement(encoded(earlier + later), run(encoded(earlier or [{}]))[0].layout)


def test_bulk_and_careful_conversion_agree_on_every_small_damage():
    layout = run([SAMPLE])[0].layout
    for at in range(len(SAMPLE) + 1):
        for scrap in SCRAPS:
            for removed in (0, 1):
                assert_agreement([SAMPLE, SAMPLE[:at] + scrap + SAMPLE[at + removed :]], layout)


@pytest.mark.parametrize(
    "bodies",
    [
        [b'{"i":1}{"i":2}', b'{"o":{}'],
        [b'{"i":1}{"i":2}{"i":3}', b'{"o":{}', b"{}"],
        [b'{"i":1}{"i":2}', b'{"o":', b"{}}"],
        [b'{"i":1}{"i":2}', b""],
        [b'{"i":1}{"i":2}', b'{"s":"}'],
    ],
)
def test_bad_bodies_cannot_make_up_for_each_other(bodies):
    assert_agreement(bodies, run([SAMPLE])[0].layout)


def test_an_integer_column_widens_only_if_it_never_held_a_large_value():
    last, rows = run([b'{"a":1,"b":1}'], [b'{"b":9007199254740993}'], [b'{"a":0.5,"b":0.5}'])
    assert last.layout.schema.types[:2] == [pa.float64(), pa.int64()]
    assert rows[-1] == {"a": 0.5, "b": None, "_rescued": '{"/b":0.5}'}


def test_rescued_numbers_keep_their_text():
    body = b'{"a":1e999,"b":' + b"7" * 5000 + b',"c":0.10000000000000000001}'
    _, rows = run([b'{"c":"text"}', body])
    assert rows[1]["_rescued"].encode() == body.replace(b'{"', b'{"/').replace(b',"', b',"/')


def test_of_a_repeated_key_the_last_counts():
    assert [row["a"] for row in run([b'{"a":0}'], [b'{"a":1,"a":2}', b'{"a":"x","a":3}'])[1]] == [
        0,
        2,
        3,
    ]


def test_an_object_of_several_megabytes_is_a_row_like_any_other():
    large = json.loads(SAMPLE) | {"s": "x" * 3_000_000, "f": 2}
    _, rows = run([SAMPLE], [SAMPLE, *encoded([large]), SAMPLE])
    assert comparable(rebuilt(rows[2])) == comparable(large)
    assert rows[0] == rows[1] == rows[3]


def test_keys_past_the_thousandth_are_rescued():
    last, rows = run(encoded([{f"k{n}": n for n in range(1002)}]))
    assert len(last.layout.schema) == 1001
    assert (rows[0]["_rescued"], last.rescued) == ('{"/k1000":1000,"/k1001":1001}', 2)


@pytest.mark.parametrize(
    ("depth", "fate"),
    [(16, "column"), (17, "rescued"), (256, "rescued"), (257, "dead"), (10**5, "dead")],
)
def test_nesting_has_two_limits(depth, fate):
    last, rows = run([b'{"a":' * depth + b"1" + b"}" * depth])
    assert fate == ("dead" if last.rejected else "rescued" if rows[0]["_rescued"] else "column")


def test_arrays_give_a_row_for_each_object_or_one_dead_letter():
    last, rows = run([b'{"a":0}'], [b"[]", b'[{"a":1},{"a":2}]', b'[{"a":3},4]', b' [{"a":5}]'])
    assert [row["a"] for row in rows] == [0, 1, 2, 5]
    assert last.rejected == {
        2: 'the body is an array, not a JSON object. Name its parts with "select"'
    }


def test_jsonl_reads_one_object_a_line():
    bodies = [b'{"a":1}\r\n\r\n{"a":2}\n', b'{"a":3}\n[4]', b'{\n"a":4}', b"\n"]
    for earlier in ([], [[b'{"a":0}']]):
        last, rows = run(*earlier, bodies, lines=True)
        assert [row["a"] for row in rows[len(earlier) :]] == [1, 2]
        assert set(last.rejected) == {1, 2, 3}


MOMENT = datetime(2024, 3, 1, 10, 20, 30, 123000, tzinfo=UTC)


@pytest.mark.parametrize(
    ("kind", "sent", "expected"),
    [
        ("timestamp", '"2024-03-01T10:20:30.123Z"', MOMENT),
        ("timestamp", '"2024-03-01 12:20:30.123000999+02:00"', MOMENT),
        ("timestamp", '"2024-03-01t10:20:30.123"', MOMENT),
        ("timestamp", "1709288430.123", MOMENT),
        ("timestamp", "1709288430123", MOMENT),
        ("timestamp", '"1709288430123000"', MOMENT),
        ("timestamp", "1709288430123000999", MOMENT),
        ("Timestamp(ms)", "1000", datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC)),
        ("timestamp", '"01/03/2024 10:20"', None),
        ("timestamp", '"2024-02-30T00:00:00Z"', None),
        ("timestamp", "1e300", None),
        ("date", '"2024-03-01"', date(2024, 3, 1)),
        ("date", '"2024-03-01T10:20:30Z"', None),
        ("decimal(30, 20)", "0.12345678901234567891", Decimal("0.12345678901234567891")),
        ("decimal(5,2)", '"12.50"', Decimal("12.5")),
        ("decimal(5,2)", "1.234", None),
        ("decimal(5,2)", "1234.5", None),
        ("long", "1.5", None),
        ("map<string,array<long>>", '{"a":[1],"A":null}', [("a", [1]), ("A", None)]),
        ([{"on": "date"}], '[{"on":"2024-03-01"},null]', [{"on": date(2024, 3, 1)}, None]),
    ],
)
def test_a_value_takes_its_declared_type_or_is_rescued_as_it_came(kind, sent, expected):
    body = b'{"v":%s}' % sent.encode()
    row = {"v": expected, "_rescued": None if expected else f'{{"/v":{sent}}}'}
    assert run([body], [body], declared={"v": kind})[1] == [row, row]


TIMES = [
    "2024-03-01T10:20:30Z",
    "2024-03-01 10:20:30.1234567",
    "0001-01-01T00:00:00+01:00",
    "2024-13-01T00:00:00Z",
]
TIMES += [
    "2024-03-01",
    "0000-01-01",
    "2024-03-01T10Z",
    "2024-03-01T10:20:30+0200",
    "2024-03-01T10:20:30Z\n",
    "",
]
AMOUNTS = [
    "1.50",
    "1.234",
    "+1",
    "1e1",
    ".5",
    "NaN",
    "0x10",
    "1_0",
    999.99,
    1000,
    1e-9,
    0,
    -1,
    10**10,
    10**12,
    10**18,
]
declared_values = st.sampled_from([*TIMES, *AMOUNTS, None, True, {}, []])
DECLARED = {"t": "timestamp", "d": "date", "c": "decimal(5,2)", "l": ["timestamp(s)"]}


@settings(max_examples=600)
@given(st.data(), st.booleans())
def test_bulk_and_careful_conversion_agree_on_declared_types(data, with_map):
    fields = dict.fromkeys("tdc", declared_values) | {"l": st.lists(declared_values, max_size=2)}
    fields |= {"m": st.dictionaries(st.sampled_from("ab"), declared_values)} if with_map else {}
    one = st.sampled_from(sorted(fields)).flatmap(
        lambda key: st.fixed_dictionaries({key: fields[key]})
    )
    first = {"t": data.draw(st.sampled_from([TIMES[0], 5])), "l": [5]}
    declared = DECLARED | ({"m": "map<string,decimal(5,2)>"} if with_map else {})
    layout = run(encoded([first]), declared=declared)[0].layout
    assert_agreement(encoded(data.draw(st.lists(one, min_size=1, max_size=3))), layout)


@pytest.mark.parametrize(
    ("mode", "second"),
    [
        ("add", [{"a": 2, "b": 3, "_rescued": None}]),
        ("rescue", [{"a": 2, "_rescued": '{"/b":3}'}]),
        ("reject", []),
    ],
)
def test_the_modes_for_a_new_field(mode, second):
    last, rows = run(
        [b'{"a":1,"c":null}', b'{"a":2,"b":3}'], declared={"a": "long"}, new_fields=mode
    )
    assert rows[1:] == second
    assert list(last.rejected) == ([] if second else [1])


@pytest.mark.parametrize("text", ["2018-05-22+02:00", "2018-05-22 06.57", "2018-05-22x06:57"])
def test_what_only_looks_like_a_time_is_not_misread(text):
    assert to_micros(text) is None
    assert to_micros("1970-01-01 02:00:01 +02:00") == 1_000_000
