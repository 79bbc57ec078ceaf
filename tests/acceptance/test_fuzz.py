"""Our parsers on damaged input and noise: the documented error or the right value, and no other."""

import re
import struct
import tempfile
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta, timezone
from itertools import pairwise
from pathlib import Path
from zoneinfo import ZoneInfo

import msgspec
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pamqp import body, frame, heartbeat

from ruleweir import next_fire_times
from ruleweir.adapters.rabbitmq.slicer import BadFrame, Slicer
from ruleweir.adapters.spool.spool import DiskSpool, read_totals
from ruleweir.errors import InvalidRule
from ruleweir.language.fields import parse_duration, parse_size, parse_time, parse_zone
from ruleweir.model import Group, envelope
from ruleweir.rules.forecast import read_schedule


def edits(scraps):
    """Each has a place, how much it removes, and what it puts there: a number copies from there."""
    place = st.integers(0, 10**4)
    edit = st.tuples(place, st.sampled_from([0, 1, 1, 2, 8, 70, 10**4]), scraps | scraps | place)
    return st.lists(edit, max_size=3)


def edited(valid, changes):
    for place, removed, scrap in changes:
        at = place % (len(valid) + 1)
        if isinstance(scrap, int):
            scrap = valid[scrap % (len(valid) + 1) :][: scrap % 400]
        valid = valid[:at] + scrap + valid[at + removed :]
    return valid


def texts(valid, scraps):
    scraps = st.sampled_from(["", " ", "\0", "\n", "٣", "²", "ß", "9" * 30, *"0123456789", *scraps])
    mutated = st.builds(edited, st.sampled_from(valid), edits(scraps))
    return mutated | mutated | st.lists(scraps, max_size=14).map("".join) | st.text(max_size=20)


byte_edits = edits(
    st.sampled_from([b"", b"\0", b"\xce", b"\xff", bytes(80)]) | st.binary(max_size=3)
)


def framed(kind, payload):
    return struct.pack(">BHI", kind, 1, len(payload)) + payload + b"\xce"


def sliced(stream, step):
    slicer, others = Slicer(), []
    try:
        for at in range(0, len(stream), step):
            others += slicer.feed(stream[at : at + step])
    except BadFrame:
        others = None
    return slicer.take(), others


def delivery(data, frame_size):
    parts = (data[at : at + frame_size] for at in range(0, len(data), frame_size))
    return envelope.pack(len(data)) + b"".join(frame.marshal(body.ContentBody(p), 1) for p in parts)


DELIVER = frame.marshal(frame.unmarshal(envelope.pack())[2], 1)
frames = (
    st.builds(delivery, st.binary(max_size=12), st.sampled_from([5, 100]))
    | st.sampled_from([DELIVER, envelope.pack(0), frame.marshal(heartbeat.Heartbeat(), 0)])
    | st.builds(framed, st.integers(1, 3), st.integers(0, 14).map(bytes) | st.binary(max_size=14))
)


@given(st.lists(frames, max_size=6).map(b"".join) | st.binary(), byte_edits, st.integers(2, 99))
@example(envelope.pack(0) + framed(3, b""), [], 2)
@example(DELIVER + framed(2, bytes(12)), [], 2)
def test_a_damaged_stream_is_read_the_same_however_it_is_split(stream, changes, step):
    stream = edited(stream, changes)
    group, _ = whole = sliced(stream, len(stream) + 1)
    assert whole == sliced(stream, 1) == sliced(stream, step)
    for wrapping, data in zip(*group, strict=True):
        header = wrapping[int.from_bytes(wrapping[3:7], "big") + 8 :]
        assert wrapping in stream or header in stream
        assert struct.unpack(">B10xQH", header[:-1][:21])[:2] == (2, len(data))


def prefixed(width):
    return lambda data: len(data).to_bytes(width, "big") + data


short = (st.binary(max_size=6) | st.sampled_from([b"gzip", b"CC", b"x-stream-offset"])).map(
    prefixed(1)
)
SIZES = {b"V": 0, b"t": 1, b"b": 1, b"B": 1, b"s": 2, b"u": 2, b"I": 4, b"i": 4, b"f": 4, b"D": 5}
SIZES |= {b"l": 8, b"d": 8, b"T": 8}


def tables(values):
    return st.lists(st.tuples(short, values).map(b"".join), max_size=3).map(b"".join)


header_values = st.recursive(
    st.one_of(st.binary(min_size=n, max_size=n).map(kind.__add__) for kind, n in SIZES.items())
    | st.tuples(st.sampled_from([b"S", b"x"]), st.binary(max_size=5).map(prefixed(4))).map(
        b"".join
    ),
    lambda inner: (
        tables(inner).map(prefixed(4)).map(b"F".__add__)
        | st.lists(inner, max_size=3).map(b"".join).map(prefixed(4)).map(b"A".__add__)
    ),
    max_leaves=4,
)
HEADERS, MESSAGE_ID = 0x2000, 0x80
CHANGED_IN_FORWARDING = {"delivery_mode", "message_id", "headers", "user_id"}
raw_properties = st.fixed_dictionaries(
    {},
    optional={1 << bit: short for bit in range(2, 16)}
    | {0x1000: st.binary(min_size=1, max_size=1), 0x800: st.binary(min_size=1, max_size=1)}
    | {0x40: st.binary(min_size=8, max_size=8), HEADERS: tables(header_values).map(prefixed(4))},
)


def wrapped(properties):
    return DELIVER + framed(2, struct.pack(">HHQ", 60, 0, 0) + properties)


def with_flags(fields):
    values = b"".join(fields[flag] for flag in sorted(fields, reverse=True))
    return sum(fields).to_bytes(2, "big") + values


@given(raw_properties, byte_edits)
def test_any_properties_can_be_read_whatever_their_headers_hold(fields, changes):
    if HEADERS in fields:
        fields[HEADERS] = prefixed(4)(edited(fields[HEADERS][4:], changes))
    wrapping, sent_id = wrapped(with_flags(fields)), fields.get(MESSAGE_ID, b"")[1:]
    found = envelope.properties(wrapping)
    assert found.get("message_id", "") == envelope.message_id(wrapping)
    assert envelope.message_id(wrapping) == sent_id.decode(errors="replace")
    assert envelope.content_type(wrapping) == fields.get(0x8000, b"")[1:].lower()
    assert envelope.content_encoding(wrapping) == fields.get(0x4000, b"")[1:].lower()
    assert msgspec.json.encode(envelope.headers(wrapping)).startswith(b"{")
    assert isinstance(envelope.stream_offset(wrapping), int | None)
    alone = wrapped(with_flags({MESSAGE_ID: prefixed(1)(sent_id)}))
    assert len(set(envelope.identities([wrapping, alone], [b"", b""]))) == 1


@given(raw_properties)
def test_any_properties_that_a_broker_takes_can_be_forwarded(fields):
    wrapping = wrapped(with_flags(fields))
    before = envelope.properties(wrapping)
    after = envelope.properties(wrapped(envelope.forwarded_properties(wrapping, b"\x1f\x8b", "id")))
    assert after.pop("delivery_mode") == 2
    assert after.pop("message_id") == before.get("message_id", "id")
    assert "CC" not in after.pop("headers", {})
    assert after == {key: before[key] for key in before.keys() - CHANGED_IN_FORWARDING}


def spooled(spool):
    return [(m.number, m.body) for chunk in spool.read(0, spool.totals.spooled) for m in chunk]


def append(spool, bodies):
    wrappings = [envelope.pack(properties={"message_id": "m"})] * len(bodies)
    spool.append(Group(wrappings, bodies), 1)


@given(st.lists(st.integers(1, 3), min_size=1, max_size=8), st.integers(0, 9), byte_edits)
def test_a_damaged_spool_gives_no_wrong_message_and_takes_new_ones(sizes, victim, changes):
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        with closing(DiskSpool(directory, 0, 600)) as spool:
            for size in sizes:
                append(spool, [b"body %d" % (spool.totals.spooled + n) for n in range(size)])
            sent = spooled(spool)
        files = sorted(path for path in directory.iterdir() if path.is_file())
        path = files[victim % len(files)]
        before = path.read_bytes()
        path.write_bytes(edited(before, changes))

        read_totals(directory)
        with closing(DiskSpool(directory, 0, 600)) as spool:
            found, count = spooled(spool), spool.totals.spooled
            assert found == [one for one in sent if one in found]
            assert all(one[1] in before for one in sent if one not in found)
            arrivals = spool.arrivals(0, sized=True)
            assert all(one.messages > 0 for one in arrivals)
            assert sum(one.messages for one in arrivals) == count
            append(spool, [b"new"])
            assert spooled(spool) == [*found, (count, b"new")]
        with closing(DiskSpool(directory, 0, 600)) as spool:
            assert spooled(spool) == [*found, (count, b"new")]


def test_a_stray_copy_of_a_spool_record_does_not_turn_the_count_back(tmp_path):
    with closing(DiskSpool(tmp_path, 0)) as spool:
        (path,) = tmp_path.glob("*.spool")
        start = path.stat().st_size
        append(spool, [b"first"])
        record = path.read_bytes()[start:]
        append(spool, [b"second"])
    path.write_bytes(path.read_bytes() + record)
    with closing(DiskSpool(tmp_path, 0)) as spool:
        append(spool, [b"third"])
        assert spooled(spool) == [(0, b"first"), (1, b"second"), (2, b"third")]


CRONS = ["0 30 6 1/2 * ? *", "0 0 9 ? * MON-FRI", "*/5 22-2 L-3 FEB ?", "0 0 12 LW * ? 2027-2030"]
CRONS += ["0 0 0 ? 1,7 6#5", "15 2 31W * *", "0 0 29 2 7", "0 0 * * 5L", "@weekly", "* * * * * ?"]
CRON_SCRAPS = [*"*?,-/#LW@", "SUN", "dec", "31", "60", "2199"]
zones = st.sampled_from(["UTC", "America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia"])
instants = st.datetimes(timezones=st.just(UTC)) | st.integers(0, 2**32).map(
    lambda second: datetime.fromtimestamp(second, UTC)
)


def fire_times(schedule, after):
    """They rise, and the next is the same from any moment before it."""
    try:
        found = next_fire_times(schedule, after, 3)
    except InvalidRule:
        return []
    assert read_schedule(schedule)
    for earlier, later in pairwise([after, *found]):
        assert earlier < later
        if schedule["trigger"] == "cron" or "startAt" in schedule:
            assert next_fire_times(schedule, earlier + (later - earlier) / 2, 1) == [later]
    return found


@given(texts(CRONS, CRON_SCRAPS), zones, instants)
@example("@daily", "America/Sao_Paulo", datetime.min.replace(tzinfo=UTC))
def test_any_cron_is_refused_or_fires_at_times_that_it_names(expression, zone, after):
    found = fire_times({"trigger": "cron", "cron": expression, "timezone": zone}, after)
    fields = expression.split()
    fields = ["0", *fields] if len(fields) == 5 else fields
    for moment in found if zone == "UTC" else ():
        values = (moment.second, moment.minute, moment.hour, None, moment.month, None, moment.year)
        for field, value in zip(fields, values, strict=False):
            if value is not None and re.fullmatch("[0-9,]+", field):
                assert value in map(int, field.split(","))


INTERVALS = ["1M", "3M", "1W", "4w", "1Y", "100Y", "2D", "1H", "0:15:00", "48:00", "1200M"]
OFFSETS = ["15d", "2FT7:30", "*:30", "0", "2M5W*F", "366D", "54w7FT*:*:*", "12M31d6H", "*M*d"]
CALENDAR_SCRAPS = [*"YMWwDdFHT:*", "31", "60"]


@given(
    st.sampled_from(INTERVALS) | texts(INTERVALS, CALENDAR_SCRAPS),
    st.sampled_from(OFFSETS) | texts(OFFSETS, CALENDAR_SCRAPS),
    zones,
    instants,
)
def test_any_calendar_is_refused_or_fires_at_times_that_it_names(interval, time, zone, after):
    schedule = {"trigger": "calendar", "interval": interval, "time": time, "timezone": zone}
    fire_times(schedule, after)
    for moment in fire_times(schedule | {"startAt": "2001-02-03"}, after) if zone == "UTC" else ():
        if named := re.search("([0-9]+)F", time):
            assert moment.isoweekday() % 7 + 1 == int(named[1])
        if named := re.search("T([0-9]+):([0-9]+)", time):
            assert (moment.hour, moment.minute) == (int(named[1]), int(named[2]))


TIMES = [
    "22-MAY-2018 06:57:55 UTC",
    "2018-05-22T06:57:55.250+02:00",
    "2018/5/22 6:57",
    "2018-05-22",
]
TIMES += ["1 january 2027 23:00:01 Europe/Berlin", "2018-05-22 06:57:55Z", "2018.05.22 06:57 -0330"]
TIME_SCRAPS = [*"-/.,:+TZW", "PM", "EST", "+02:00", "-05", "Etc/GMT+5", "__init__/", "../"]


@given(texts(TIMES, TIME_SCRAPS))
def test_any_start_time_is_refused_or_read_as_it_is_written(text):
    try:
        moment = parse_time(text)
    except ValueError as error:
        reason = str(error)
    else:
        reason = ""
        moment.astimezone(UTC)
        # With a date of three parts, the clock is what follows a space or T.
        if written := re.fullmatch(r"\s*[0-9]+([-/. ])\w+\1[0-9]{1,4}(.*)", text, re.DOTALL):
            clock = re.match(r"(?:\s+|[Tt])([0-9]{1,2})(?:[:.]?([0-9]{2}))?", written[2])
            hour, minute = (int(part or 0) for part in clock.groups()) if clock else (0, 0)
            assert (moment.hour, moment.minute) == (hour, minute)
    assert not reason or re.search("is not a date and time|is not a time zone|meanings", reason)


@pytest.mark.parametrize(
    "text",
    [
        "2018-05-22+02:00",
        "2018-05-22 -05:00",
        "2018-05-22 06.57",
        "2018-05-22T06:57.5",
        "2018-05-22T06:57:55:30",
        "2018-05-22T06:57+02:75",
        "2018-05-22T06:57:55.1234567 tomorrow+01:00",
        2001011012345,
        "2018-05-22 06:57 " + "a/1" * 10**5 + "!",
    ],
    ids=lambda text: str(text)[:45],
)
def test_a_time_that_python_would_misread_is_refused(text):
    with pytest.raises(ValueError, match="is not a date and time"):
        parse_time(text)


@given(
    st.datetimes(datetime(1900, 1, 1), datetime(9000, 1, 1)),  # noqa: DTZ001
    st.integers(-14 * 60, 14 * 60),
    st.sampled_from(["%Y-%m-%dT%H:%M:%S.%f%z", "%d-%b-%Y %H:%M:%S.%f %z", "%Y%m%dT%H%M%S,%f%z"]),
)
def test_any_instant_is_read_back_from_each_spelling(naive, minutes, form):
    moment = naive.replace(tzinfo=timezone(timedelta(minutes=minutes)))
    assert parse_time(moment.strftime(form)) == parse_time(moment.isoformat()) == moment


@given(texts(["Europe/Berlin", "utc", "America/Argentina/Salta"], [*"/._", "__init__", "a/" * 400]))
@example("__init__/x")
@example("a/" * 400 + "a")
def test_any_zone_is_refused_or_exists(text):
    try:
        name = parse_zone(text)
    except ValueError as error:
        name = str(error)
        assert re.search("is not a time zone|several meanings", name)
    else:
        assert ZoneInfo(name).utcoffset(datetime.now(UTC)) is not None


@given(texts(["1h30m", "500ms", "1.5d", "64MB", "1 GiB", "1000"], [*".-,ehmsdkib"]))
def test_any_amount_is_refused_or_whole_and_has_no_sign(text):
    for parse in (parse_duration, parse_size):
        with suppress(ValueError):
            amount = parse(text)
            assert type(amount) is int
            assert amount >= 0
            assert not set("-,") & set(text)
