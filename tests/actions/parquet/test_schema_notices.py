"""Rescued values raise a notice with the field, the count and the fix."""

from tests.support.datasets import Writer


def test_each_field_has_a_notice_that_counts_its_values(build, out):
    writer = Writer(build(out))
    writer.send({"t": 1, "l": [{"a": 1}], "o": {"k": 1}})
    for _ in range(2):
        writer.send({"t": "N/A", "l": [{"a": "x"}, {"a": "y"}], "o": {"K": 1}})
    counts = {subject: count for (_, subject), count in writer.notices.counts.items()}
    assert counts == {"t": 2, "l[].a": 4, "o.*": 2}
    text = writer.notices.texts["rescued-values", "l[].a"]
    assert all(part in text for part in ('2 values of "l[].a"', "bigint", "ruleweir repair"))


def test_an_empty_list_or_object_raises_nothing(build, out):
    writer = Writer(build(out))
    assert writer.send({"id": 1, "labels": [], "o": {}}).rescued == 0
    assert writer.notices.texts == {}
