"""What of a group of deliveries reaches the spool."""

from contextlib import suppress
from typing import NamedTuple

from ruleweir import log
from ruleweir.errors import BadMessage
from ruleweir.language.expressions import Expression
from ruleweir.model import Change, Counters, DeadLetter, Group
from ruleweir.records.json import documents
from ruleweir.records.messages import RecordReader


class Sorted(NamedTuple):
    passed: list[int]
    unreadable: dict[int, str]
    """A body that the condition needs and cannot read is a bad message, not an unwanted one."""


def sort_group(group: Group, when: Expression, reader: RecordReader) -> Sorted:
    """A message passes if any of its records does."""
    holds = when.holds
    if when.names == {"body"} and reader.is_plain_json(group.bodies, group.envelopes):
        with suppress(BadMessage, *documents.UNUSUAL):
            records = enumerate(documents.read_objects(group.bodies))
            return Sorted([at for at, record in records if holds({"body": record})], {})
    read, outcome = reader.scope_reader([when], group.envelopes), Sorted([], {})
    for at, (wrapping, body) in enumerate(zip(*group, strict=True)):
        try:
            # Each record is tried, so that one which cannot be compared is found here.
            if True in list(map(holds, read(body, wrapping))):
                outcome.passed.append(at)
        except BadMessage as error:
            outcome.unreadable[at] = f'"when" needs the body, and {error}'
    return outcome


def refusal(rule: str, group: Group, unreadable: dict[int, str], now: int) -> Change:
    """Dead letters that were never spooled."""
    if not unreadable:
        return Change()
    log.warning(
        "intake.dead_letters",
        rule=rule,
        count=len(unreadable),
        first=next(iter(unreadable.values())),
    )
    letters = [
        DeadLetter(rule, "", 0, why, group.bodies[at], group.envelopes[at], now)
        for at, why in unreadable.items()
    ]
    return Change(
        dead_letters=[letters],
        progress=[Counters(rule, dead_letters=len(letters), unspooled=len(letters))],
    )
