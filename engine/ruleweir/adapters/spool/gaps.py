"""Taking up a spool that holds less than the store knows of, as after its removal."""

from pathlib import Path

from ruleweir.adapters import disk
from ruleweir.adapters.spool.segment import Segment
from ruleweir.model import Gauge, SpoolTotals


def skip_missing(directory: Path, known: Gauge) -> int:
    """Make a closed spool count on from the known totals. Returns how many messages it knew of.

    The numbers in between then stand for missing messages, which become dead letters.
    """
    segments = Segment.all_in(directory)
    found = segments[-1].totals() if segments else SpoolTotals()
    if (totals := found.at_least(known)) != found:
        disk.make_directory(directory)
        if segments:
            segments[-1].cut_tail()
        Segment.create(directory, totals)
    return found.spooled
