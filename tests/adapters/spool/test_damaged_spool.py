"""A damaged spool may lose messages, but never gives a wrong one."""

import tempfile
from contextlib import closing
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from ruleweir.adapters.spool.spool import DiskSpool, read_totals
from ruleweir.model import Group, envelope
from tests.support.fuzzing import byte_edits, edited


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
