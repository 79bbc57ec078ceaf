import errno
import os
import random
import struct
import zlib

import pytest

from ruleweir.adapters.spool import identities
from ruleweir.adapters.spool.spool import DiskSpool, read_totals
from ruleweir.errors import Refused, Unavailable
from ruleweir.model import Group, envelope


def group(numbers, *, redelivered=False, ids=True):
    def wrap(n):
        return envelope.pack(
            properties={"message_id": str(n)} if ids else {}, redelivered=redelivered
        )

    return Group([wrap(n) for n in numbers], [b"body %d" % n for n in numbers])


def contents(spool, first=0, end=None):
    chunks = spool.read(first, spool.totals.spooled if end is None else end)
    return {message.number: message.body for chunk in chunks for message in chunk}


def expected(numbers):
    return {n: b"body %d" % n for n in numbers}


@pytest.fixture
def reopen(tmp_path):
    opened = []

    def reopen(batched=0, segment_bytes=2**20):
        if opened:
            opened.pop().close()
        opened.append(DiskSpool(tmp_path, batched, segment_bytes))
        return opened[0]

    yield reopen
    opened.pop().close()


def test_any_range_reads_back_across_segments_and_restarts(reopen, tmp_path):
    draw, total, spool = random.Random(1), 0, reopen(segment_bytes=150_000)
    for _ in range(40):
        size = draw.choice([1, 2, 249, 250, 251, 700])
        spool.append(group(range(total, total + size)), total)
        total += size
        spool = reopen(segment_bytes=150_000) if draw.random() < 0.2 else spool
        first, end = sorted(draw.choices(range(total + 1), k=2))
        assert contents(spool, first, end) == expected(range(first, end))
        assert (
            sum(arrival.messages for arrival in spool.arrivals(first, sized=True)) == total - first
        )
    assert read_totals(tmp_path).spooled == total
    assert len(list(tmp_path.glob("*.spool"))) > 3


def test_a_tail_torn_at_any_byte_is_cut_and_the_rest_kept(reopen, tmp_path):
    spool = reopen()
    spool.append(group(range(3)), 1)
    whole = spool.size
    spool.append(group(range(3, 5)), 2)
    (path,) = tmp_path.glob("*.spool")
    data = path.read_bytes()
    for tail in [data[whole:end] for end in range(whole, len(data))] + [bytes(500)]:
        path.write_bytes(data[:whole] + tail)
        spool = reopen()
        spool.append(group([3]), 3)
        assert contents(spool) == expected(range(4))
    assert not (tmp_path / "damaged").exists()


def test_a_flipped_byte_anywhere_costs_one_record_and_is_kept(tmp_path):
    spool = DiskSpool(tmp_path, 0)
    start = spool.size
    for n in range(3):
        spool.append(group([n]), n)
    spool.close()
    (path,) = tmp_path.glob("*.spool")
    data = path.read_bytes()
    for at in range(len(data)):
        home = tmp_path / str(at)
        home.mkdir()
        damaged = data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :]
        (home / path.name).write_bytes(damaged)
        spool = DiskSpool(home, 0)
        found = contents(spool)
        spool.close()
        assert found.items() <= expected(range(3)).items()
        assert len(found) == (3 if at < start else 2)
        if at >= start:
            assert [kept.read_bytes() for kept in (home / "damaged").iterdir()] == [damaged]


def test_only_redeliveries_with_a_known_identity_are_dropped(reopen):
    spool = reopen()
    spool.append(group([0, 1]), 1)
    spool.append(group([1, 2, 2], redelivered=True), 2)
    assert spool.totals[:3] == (3, 2, 0)
    spool.append(group([0]), 3)
    spool.append(group([7, 7], redelivered=True, ids=False), 4)
    changed = group([1], redelivered=True)
    spool.append(Group(changed.envelopes, [b"another body"]), 5)
    assert reopen().totals[:3] == (7, 2, 0)


def test_identities_and_totals_outlive_their_segment_and_a_restart(reopen):
    spool = reopen()
    spool.append(group(range(100)), 1)
    spool.append(group([5], redelivered=True), 1)
    spool.release(100, [], idle=True)
    assert spool.size < 100
    spool = reopen(100)
    spool.append(group(range(90, 101), redelivered=True), 2)
    assert spool.totals[:3] == (101, 11, 0)


def test_the_identities_file_stops_growing(tmp_path):
    known = identities.Identities(tmp_path / "identities")
    for turn in range(1, 20):
        known.remember(struct.pack("<Q", turn) * 50_000)
        known.seal()
    assert (tmp_path / "identities").stat().st_size < 3 * 8 * identities.REMEMBERED
    assert known.repeats([1, 17, 19, 20], range(4)) == {1, 2}


def test_release_keeps_what_is_held_or_not_yet_batched(reopen):
    spool = reopen(segment_bytes=1000)
    for start in range(0, 500, 100):
        spool.append(group(range(start, start + 100)), 1)
    spool.release(350, [(120, 130)], idle=True)
    assert contents(spool) == expected([*range(100, 200), *range(300, 500)])


def test_a_full_disk_is_an_outage_that_leaves_nothing_behind(reopen, monkeypatch):
    spool = reopen()
    spool.append(group([0]), 1)

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fdatasync", full)
        with pytest.raises(Unavailable, match="No space"):
            spool.append(group([1, 2]), 2)
    spool.append(group([1], redelivered=True), 3)
    assert contents(reopen()) == expected([0, 1])


def test_numbers_are_not_reused_when_the_spool_was_lost(reopen):
    spool = reopen(batched=40)
    spool.append(group([40]), 1)
    assert contents(spool) == expected([40])


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    head = b"RWSPOOL\n" + struct.pack("<I", 2)
    path, data = tmp_path / f"{0:020}.spool", head + struct.pack("<I", zlib.crc32(head)) + b"new"
    path.write_bytes(data)
    with pytest.raises(Refused, match="format 2"):
        DiskSpool(tmp_path, 0)
    assert path.read_bytes() == data


def test_a_record_inside_a_body_is_never_taken_for_one(tmp_path):
    inner = DiskSpool(tmp_path / "inner", 0)
    inner.append(Group([envelope.pack()], [b"forged"]), 1)
    inner.close()
    (path,) = (tmp_path / "inner").glob("*.spool")
    outer = DiskSpool(tmp_path / "outer", 0)
    (own,) = (tmp_path / "outer").glob("*.spool")
    start = own.stat().st_size
    for body in (path.read_bytes()[start:], b"next"):
        outer.append(Group([envelope.pack()], [body]), 1)
    outer.close()
    data = bytearray(own.read_bytes())
    data[start] ^= 1
    own.write_bytes(data)
    reopened = DiskSpool(tmp_path / "outer", 0)
    assert [body for chunk in reopened.read(0, 2) for body in chunk.bodies] == [b"next"]
    reopened.close()
