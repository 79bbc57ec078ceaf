"""Which partition a row goes to, whatever came before it and in whichever zone."""

import json
import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from ruleweir.model import to_millis
from ruleweir.records.partitioning.names import NULL
from ruleweir.records.partitioning.spec import Part
from tests.support.actions import Bodies, MemoryState, context
from tests.support.rules import query


def bodies(*objects):
    return Bodies([json.dumps(one).encode() for one in objects])


def placed(out):
    """Each row's directory, in the order of `n`."""
    rows = query(out, "filename", "ORDER BY n")
    return [name.removeprefix(f"{out}/").rpartition("/")[0] for (name,) in rows]


def millis(text):
    return to_millis(datetime.fromisoformat(text))


@pytest.mark.parametrize("first", [{"code": 1}, [1], 0, True])
def test_an_odd_first_value_does_not_spoil_a_partition_field(build, out, first):
    state, action = MemoryState(), build(out, partitionBy="k")
    for batch in ([first], ["DE", "FR", "DE"], ["FR", 7]):
        start = len(placed(out)) if out.exists() else 0
        result = action.run(
            context(state), bodies(*({"k": k, "n": n} for n, k in enumerate(batch, start)))
        )
    is_plain = isinstance(first, int)
    head = json.dumps(first) if is_plain else NULL
    assert placed(out) == [f"k={k}" for k in (head, "DE", "FR", "DE", "FR", 7)]
    rescued = query(out, "_rescued", "WHERE _rescued IS NOT NULL")
    assert [json.loads(cell) for (cell,) in rescued] == ([] if is_plain else [{"/k": first}])
    assert result.rescued == 0
    assert "`k` string" in action.ddl(context(state), "hive")


def test_a_declared_type_limits_a_partition_field_unless_it_waits_for_repair(build, out):
    build(out / "a", partitionBy="k", schema={"k": "long"}).run(
        context(), bodies({"k": "x", "n": 0})
    )
    assert placed(out / "a") == [f"k={NULL}"]
    build(out / "b", partitionBy="k").run(context(state := MemoryState()), bodies({"k": 0, "n": 0}))
    redeclared = build(out / "b", partitionBy="k", schema={"k": "string"})
    redeclared.run(context(state), bodies({"k": "DE", "n": 1}))
    assert placed(out / "b") == ["k=0", "k=DE"]


def test_a_partition_column_is_text_in_the_ddl_once_one_directory_is(build, out):
    state, action = MemoryState(), build(out, partitionBy="k")
    action.run(context(state), bodies({"k": 1}, {"k": 2}, {}))
    assert "`k` bigint" in action.ddl(context(state), "hive")
    action.run(context(state), bodies({"k": 1}, {"k": 2}, {"k": "N/A"}))
    assert "`k` string" in action.ddl(context(state), "hive")


@pytest.mark.parametrize("first", [0, {"a": 1}, "soon"])
def test_an_odd_first_value_does_not_spoil_a_time_or_a_nested_field(build, out, first):
    state = MemoryState()
    action = build(out, partitionBy=["d.os", {"time": "at", "unit": "day"}])
    action.run(context(state), bodies({"n": 0, "at": first, "d": first}))
    later = enumerate(["2024-03-01T10:00:00Z", 1709288430123], 1)
    action.run(context(state), bodies(*({"n": n, "at": at, "d": {"os": "x"}} for n, at in later)))
    assert placed(out)[1:] == ["d_os=x/dt=2024-03-01"] * 2


def test_rows_in_the_default_partition_raise_a_notice_for_each_field(build, out):
    action = build(out, partitionBy=["k", "typo", {"time": "at", "unit": "day"}])
    sent = bodies({"k": "a", "at": "2024-03-01"}, {"at": "never"}, {"k": ""})
    action.run(run := context(), sent)
    counts = {key[1]: n for key, n in run.notices.counts.items() if key[0] == "default-partition"}
    assert counts == {"k": 2, "typo": 3, "at": 2}
    assert "spelling" in run.notices.texts["default-partition", "typo"]
    assert '"format"' in run.notices.texts["default-partition", "at"]


def test_days_completion_and_retention_follow_the_zone(build, out):
    state, part = MemoryState(), {"time": "at", "unit": "day", "timezone": "Asia/Singapore"}
    action = build(out, partitionBy=[part], lateness="30s")
    times = enumerate(["2024-01-02T23:59:00+08:00", *["2024-01-03T00:01:00+08:00"] * 2])
    result = action.run(context(state), bodies(*({"n": n, "at": at} for n, at in times)))
    assert placed(out) == ["dt=2024-01-02", "dt=2024-01-03", "dt=2024-01-03"]
    end = millis("2024-01-03T00:00+08:00")
    assert [one.period for one in result.partitions] == [(end - 86_400_000, end, "Asia/Singapore")]
    assert [path.parent.name for path in out.rglob("_SUCCESS")] == ["dt=2024-01-02"]
    assert action.expire(context(state), end - 1, dry_run=False) == "nothing is old enough"
    assert action.expire(context(state), end, dry_run=False).endswith("from dt=2024-01-02")


@pytest.mark.parametrize(
    ("value", "keys", "schema"),
    [
        ("2024-01-03", {}, {"n": "long"}),
        ("2024-01-03", {}, {"at": "date"}),
        ("20240103", {}, {"at": "timestamp('%Y%m%d')"}),
        (20240103, {"format": "%Y%m%d"}, {"n": "long"}),
        ("03/01/2024 01:30", {"format": "%d/%m/%Y %H:%M"}, {"n": "long"}),
    ],
)
def test_a_date_stays_on_its_day_in_any_zone(build, out, value, keys, schema):
    part = {"time": "at", "unit": "day", "timezone": "America/New_York"} | keys
    build(out, partitionBy=[part], schema=schema).run(context(), bodies({"n": 0, "at": value}))
    assert placed(out) == ["dt=2024-01-03"]


@pytest.mark.parametrize("unit", ["month", "day", "hour", "minute"])
@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("Europe/Berlin", "2024-10-27T01:00Z"),
        ("Europe/Berlin", "2044-03-27T01:00Z"),
        ("America/Havana", "2024-03-10T05:00Z"),
        ("America/Santiago", "2024-04-07T03:00Z"),
        ("America/Nuuk", "2024-03-31T01:00Z"),
        ("Australia/Lord_Howe", "2024-04-06T15:00Z"),
    ],
)
def test_a_row_lies_within_its_partitions_period_when_clocks_change(build, out, zone, change, unit):
    draw, part = random.Random(1), {"time": "at", "unit": unit, "timezone": zone}
    around = datetime.fromisoformat(change)
    times = [around + timedelta(seconds=draw.randrange(-7200, 7200)) for _ in range(12)]
    sent = ({"n": n, "at": at.astimezone(UTC).isoformat()} for n, at in enumerate(times))
    build(out, partitionBy=[part]).run(context(), bodies(*sent))
    for at, directory in zip(times, placed(out), strict=True):
        period = Part(**part).period_of(directory)
        assert period.start <= to_millis(at) < period.end
        assert directory.startswith(f"dt={at.astimezone(ZoneInfo(zone)):%Y-%m}")


@pytest.mark.parametrize(("day", "hours"), [("2024-03-31", 23), ("2024-10-27", 25)])
def test_a_day_is_as_long_as_its_clocks_say(day, hours):
    period = Part(unit="day", timezone="Europe/Berlin").period_of(f"dt={day}")
    assert period.end - period.start == hours * 3_600_000
