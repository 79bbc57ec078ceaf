"""Recognising a redelivery of a message that is already durable."""

import os
from collections.abc import Sequence
from pathlib import Path

from ruleweir.adapters import disk
from ruleweir.adapters.spool.records import unpack_identities
from ruleweir.model import REMEMBERED


class RecentEntries:
    """An entry for each of the newest messages. Those of sealed segments are in a file."""

    def __init__(self, path: Path, entry_size: int) -> None:
        self._path = path
        self._entry_size = entry_size
        self._most = entry_size * REMEMBERED
        self._unsealed = bytearray()

    def add(self, packed: bytes) -> None:
        self._unsealed += packed

    def newest(self) -> bytes:
        data = self._path.read_bytes() if self._path.exists() else b""
        return (data[: len(data) - len(data) % self._entry_size] + self._unsealed)[-self._most :]

    def seal(self) -> None:
        if self._unsealed.count(0) < len(self._unsealed):
            size = self._path.stat().st_size if self._path.exists() else 0
            if not size or size > 2 * self._most:
                disk.replace(self._path, self.newest())
            else:
                with disk.opened(self._path, os.O_WRONLY) as descriptor:
                    disk.write_at(descriptor, bytes(self._unsealed), size - size % self._entry_size)
        self._unsealed.clear()


class Identities:
    """The newest identities. They are put into a set only while redeliveries come."""

    def __init__(self, path: Path) -> None:
        self._entries = RecentEntries(path, 8)
        self._known: set[int] | None = None

    def repeats(self, identities: Sequence[int], redelivered: Sequence[int]) -> set[int]:
        """Which of the redelivered positions hold a message that came before."""
        if self._known is None:
            self._known = set(unpack_identities(self._entries.newest()))
        first_at = {identity: at for at, identity in reversed(list(enumerate(identities)))}
        return {
            at
            for at in redelivered
            if identities[at] and (identities[at] in self._known or first_at[identities[at]] < at)
        }

    def remember(self, packed: bytes) -> None:
        self._entries.add(packed)
        self._known = self._known if self._known and len(self._known) < 2 * REMEMBERED else None
        if self._known is not None:
            self._known.update(unpack_identities(packed))

    def seal(self) -> None:
        """Keep the identities of a segment that may now be deleted."""
        self._known = None
        self._entries.seal()
