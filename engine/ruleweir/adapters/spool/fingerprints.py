"""Recognising a redelivery of a message that has no `message_id`.

Equal messages may be different events. So a redelivery counts as a copy only if it matches exactly
one message whose acknowledgement is in doubt, and the feed is not known to repeat itself.
"""

import os
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import NamedTuple

from ruleweir.adapters import disk
from ruleweir.adapters.spool.identities import RecentEntries
from ruleweir.adapters.spool.records import pack_identities, unpack_identities

_REDELIVERED = 1 << 63
"""Added to the number of a message that came as a redelivery."""
_MOST_CONFIRMED_RANGES = 200


class Verdict(NamedTuple):
    """What the redeliveries in a group are."""

    copies: set[int]
    """The positions of those to drop."""
    unsure: int
    """How many may be copies and are kept."""


class _Index:
    """The recent messages, arranged for judging redeliveries."""

    def __init__(self) -> None:
        self.in_doubt = Counter[int]()
        self.first_deliveries: set[int] = set()
        self.has_two_alike = False

    def add_first_deliveries(self, fingerprints: Sequence[int]) -> None:
        expected = len(self.first_deliveries) + len(fingerprints)
        self.first_deliveries.update(fingerprints)
        self.has_two_alike |= len(self.first_deliveries) < expected


class Fingerprints:
    """The newest messages without an id, and which of their acknowledgements are in doubt.

    For each group, call `judge`, then `remember` and `note_redeliveries` once it is durable.
    """

    def __init__(self, directory: Path) -> None:
        self._entries = RecentEntries(directory / "fingerprints", 16)
        self._confirmed_file = directory / "confirmed"
        self._confirmed: list[int] = []
        """The edges of the ranges of numbers whose acknowledgements have reached the broker."""
        with suppress(FileNotFoundError):
            data = self._confirmed_file.read_bytes()
            self._confirmed = sorted(unpack_identities(data[: len(data) - len(data) % 16]))
        self._newest = -1
        self.begin_subscription(0)

    def begin_subscription(self, first: int) -> None:
        """`first` is the number that its first message will get."""
        self._first = self._confirmed_until = first
        self._index: _Index | None = None
        self._redeliveries: set[int] = set()
        self._has_twins = False

    @property
    def awaits_confirmation(self) -> bool:
        return self._newest >= self._confirmed_until

    def confirm(self, end: int) -> None:
        """The broker has this subscription's acknowledgements, up to that number."""
        edges, self._confirmed_until = self._confirmed, end
        if edges and edges[-1] >= self._first:
            edges[-1] = max(end, edges[-1])
        else:
            edges += (self._first, end)
        if len(edges) > 2 * _MOST_CONFIRMED_RANGES:
            del edges[1:3]
        # It is not synced: if it is lost, a few more messages are in doubt.
        with suppress(OSError), disk.opened(self._confirmed_file, os.O_WRONLY | os.O_CREAT) as file:
            os.write(file, pack_identities(edges))

    def judge(self, fingerprints: Sequence[int], redelivered: Sequence[int]) -> Verdict:
        """A message with an id has the fingerprint 0."""
        again = {at: fingerprints[at] for at in redelivered if fingerprints[at]}
        if not again:
            return Verdict(set(), 0)
        index = self._index = self._index or self._build_index()
        firsts = [one for at, one in enumerate(fingerprints) if one and at not in again]
        matches = [at for at, one in again.items() if one in index.in_doubt]
        if (
            index.has_two_alike
            or self._has_twins
            or _repeats(firsts, index.first_deliveries)
            or _repeats(list(again.values()), self._redeliveries)
        ):
            return Verdict(set(), len(matches))
        copies = {at for at in matches if index.in_doubt[again[at]] == 1}
        return Verdict(copies, len(matches) - len(copies))

    def note_redeliveries(self, fingerprints: Sequence[int], redelivered: Sequence[int]) -> None:
        """One subscription never gets a message twice, so two alike are two events."""
        again = [fingerprints[at] for at in redelivered if fingerprints[at]]
        self._has_twins |= _repeats(again, self._redeliveries)
        self._redeliveries.update(again)

    def remember(self, first: int, fingerprints: Sequence[int], redelivered: Sequence[int]) -> None:
        """Take note of the messages that were spooled from the number `first`."""
        if not any(fingerprints):
            return
        numbers = list(range(first, first + len(fingerprints)))
        self._newest = numbers[-1]
        for at in redelivered:
            numbers[at] += _REDELIVERED
        if not all(fingerprints):
            numbers = list(compress(numbers, fingerprints))
            fingerprints = list(filter(None, fingerprints))
        entries = [0] * (2 * len(numbers))
        entries[::2], entries[1::2] = numbers, fingerprints
        self._entries.add(pack_identities(entries))
        if self._index:
            pairs = zip(numbers, fingerprints, strict=True)
            self._index.add_first_deliveries([one for n, one in pairs if n < _REDELIVERED])

    def seal(self) -> None:
        """Keep the fingerprints of a segment that may now be deleted."""
        self._index = None
        self._entries.seal()

    def _build_index(self) -> _Index:
        entries, index = unpack_identities(self._entries.newest()), _Index()
        # By number, since a crash may come between sealing a segment and starting the next.
        recent = dict(zip(entries[::2], entries[1::2], strict=True))
        index.add_first_deliveries([one for n, one in recent.items() if n < _REDELIVERED])
        index.in_doubt.update(
            one for n, one in recent.items() if self._is_in_doubt(n % _REDELIVERED)
        )
        return index

    def _is_in_doubt(self, number: int) -> bool:
        return number < self._first and bisect_right(self._confirmed, number) % 2 == 0


def _repeats(fingerprints: list[int], earlier: set[int]) -> bool:
    return len(set(fingerprints)) < len(fingerprints) or not earlier.isdisjoint(fingerprints)
