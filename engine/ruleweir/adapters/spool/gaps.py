"""Taking up a spool that holds less than the store knows of, as after its removal."""

from pathlib import Path

from ruleweir.adapters import disk
from ruleweir.adapters.spool.segment import Segment
from ruleweir.language.wording import plural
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


def describe_missing(directory: Path, waiting: int) -> str:
    """The text of the notice. `waiting` is how many of the missing were in no run yet."""
    return (
        f"the spool {directory} was removed, cut short or replaced by an older copy. "
        + f"It lacks {plural(waiting, 'message')} that waited for a run. " * (waiting > 0)
        + "Each missing message that was not done becomes a dead letter with an empty body: "
        "publish it again from its source. A stream input also loses its latest position."
    )
