"""What of a group of deliveries reaches the spool."""

from typing import NamedTuple

from ruleweir import log
from ruleweir.errors import BadMessage
from ruleweir.language.expressions import Expression
from ruleweir.model import Change, Counters, DeadLetter, Group
from ruleweir.records.messages import scope_reader


class Sorted(NamedTuple):
    passed: list[int]
    unreadable: dict[int, str]
    """A body that the condition needs and cannot read is a bad message, not an unwanted one."""


def sort_group(group: Group, when: Expression) -> Sorted:
    read, holds, outcome = scope_reader(when.names), when.holds, Sorted([], {})
    for at, (wrapping, body) in enumerate(zip(*group, strict=True)):
        try:
            if holds(read(body, wrapping)):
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
