"""One odd value, or one odd object, does not spoil a schema."""

import uuid

import pytest

from ruleweir.records.schema import inference
from tests.records.json.test_conversion import encoded, run


def type_of(values):
    last, _ = run(encoded([{"v": value} for value in values]))
    return last.layout.stored.root.fields["v"].sql(), last.rescued


@pytest.mark.parametrize("count", [1, 8, 100])
@pytest.mark.parametrize(
    ("odd", "usual", "expected"),
    [
        ("N/A", 1.5, "double"),
        (0, "DE", "string"),
        ({"a": 1}, "DE", "string"),
        (False, {"a": 1}, "struct<`a`:bigint>"),
        ({"a": ""}, {"a": 1}, "struct<`a`:bigint>"),
        (["x"], [1], "array<bigint>"),
        (2**60, 0.5, "double"),
        (0.5, 2**60, "bigint"),
    ],
)
def test_a_new_column_gets_the_type_of_most_values(odd, usual, expected, count):
    assert type_of([odd] * count + [usual] * (count + 1)) == (expected, count)
    assert type_of([usual] * (count + 1) + [odd] * count) == (expected, count)


def test_a_placeholder_loses_a_tie():
    assert type_of(["", 1]) == ("bigint", 1)


@pytest.mark.parametrize(
    "objects",
    [
        [{"2027-01-03": 1}],
        [{"17": 1, "18": 2}] * 3,
        [{str(uuid.UUID(int=7)): 1}],
        [{"ann@example.com": 1}],
        [{f"SKU-{n}": 1} for n in range(1000, 1003)],
        [{f"k{n}": n for n in range(100)}],
        [{a + b: 1} for a in "abcdef" for b in "abcdef"],
    ],
)
def test_an_object_whose_keys_are_data_is_a_map(objects):
    assert type_of(objects) == ("map<string,bigint>", 0)


@pytest.mark.parametrize(
    "objects",
    [
        [{"p50": 1, "p95": 2, "p99": 3}],
        [{"sha256": "a", "md5": "b"}],
        [{f"sensor{n}": n for n in range(100)}] * 2,
        [{a + b: 1 if a < "d" else "x"} for a in "abcdef" for b in "abcdef"],
    ],
)
def test_a_record_stays_a_struct(objects):
    kind, rescued = type_of(objects)
    assert (kind[:6], rescued) == ("struct", 0)


def test_nested_objects_leave_room_for_top_level_fields(monkeypatch):
    monkeypatch.setattr(inference, "MOST_NESTED", 1200)
    wide = {f"k{n}": n if n % 2 else "x" for n in range(1100)}
    last, rows = run(encoded([{"a": wide, "b": wide}]), encoded([{"late": 1}]))
    assert [len(one.leaves()) for one in last.layout.stored.root.fields.values()] == [1000, 202, 1]
    assert rows[1]["late"] == 1


def test_an_empty_list_or_object_is_kept_but_not_counted():
    last, rows = run([b'{"id":1,"l":[],"o":{"p":{}}}'])
    assert (last.rescued, rows[0]["_rescued"]) == (0, '{"/l":[],"/o":{"p":{}}}')
