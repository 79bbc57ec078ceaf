"""Hashed keys and the times that they were seen, searched and added to in bulk.

A key is 86 bits of a hash, and with its time it takes 16 bytes. They lie in three sorted levels,
so that adding a few keys copies only the smallest.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

MOST_KEYS = 25_000_000
"""Beyond this many, an index forgets its oldest keys early."""
_TIME_BITS = 42
_TIME = np.uint64(2**_TIME_BITS - 1)
_LEVEL_SIZES = (2**15, 2**20)

Flags = NDArray[np.bool_]
Numbers = NDArray[np.int64]


class Keys(NamedTuple):
    """Keys in parallel arrays. `low` holds the last 22 bits of a hash, and then its time."""

    high: NDArray[np.uint64]
    low: NDArray[np.uint64]

    @classmethod
    def hashed(cls, texts: Iterable[bytes], times: int | Numbers) -> "Keys":
        words = np.frombuffer(b"".join(map(xxh3_128_digest, texts)), "<u8")
        return cls(words[::2].copy(), words[1::2]).at(times)

    @classmethod
    def joined(cls, parts: Sequence["Keys"]) -> "Keys":
        return cls(*map(np.concatenate, zip(*parts, strict=True))) if parts else NO_KEYS

    @classmethod
    def decoded(cls, data: bytes) -> "Keys":
        words = np.frombuffer(data, "<u8")
        return cls(words[::2], words[1::2])

    def encoded(self) -> bytes:
        return np.stack(self, axis=1).astype("<u8", copy=False).tobytes()

    @property
    def size(self) -> int:
        return len(self.high)

    @property
    def times(self) -> Numbers:
        return (self.low & _TIME).view(np.int64)

    def at(self, times: int | Numbers) -> "Keys":
        """The same keys, seen at other times."""
        return Keys(self.high, self.low & ~_TIME | np.asarray(times, np.uint64))

    def only(self, which: Flags | Numbers | slice) -> "Keys":
        return Keys(self.high[which], self.low[which])

    def identities(self) -> list[tuple[int, int]]:
        """A value for each key that is equal for equal keys, whatever their times."""
        return list(zip(self.high.tolist(), (self.low >> _TIME_BITS).tolist(), strict=True))


NO_KEYS = Keys(np.empty(0, np.uint64), np.empty(0, np.uint64))


class KeyIndex:
    """One thread at a time may add to it, while any others search it."""

    def __init__(self, most: int = MOST_KEYS) -> None:
        self.horizon = 0
        """Keys from before this time are no longer needed, and go when their level is rewritten."""
        self.forgotten_early = 0
        self._most = most
        self._levels = (NO_KEYS,) * (len(_LEVEL_SIZES) + 1)

    def __len__(self) -> int:
        return sum(level.size for level in self._levels)

    def add(self, keys: Keys) -> None:
        levels = list(self._levels)
        levels[0] = _merged(levels[0], keys.only(np.argsort(keys.high)))
        for at, most in enumerate(_LEVEL_SIZES):
            if levels[at].size > min(most, self._most):
                into = self._unexpired(levels[at + 1])
                levels[at : at + 2] = NO_KEYS, _merged(into, self._unexpired(levels[at]))
        if (excess := levels[-1].size - self._most) > 0:
            times = levels[-1].times
            self.forgotten_early += levels[-1].size
            levels[-1] = levels[-1].only(times >= np.partition(times, excess)[excess])
            self.forgotten_early -= levels[-1].size
        self._levels = tuple(levels)

    def count(self, keys: Keys, span: int) -> Numbers:
        """For each key, how often it was seen less than `span` before or after its own time."""
        order = np.argsort(keys.high)  # A search in order touches far less memory.
        wanted, counts = keys.only(order), np.zeros(keys.size, np.int64)
        for level in self._levels:
            if not level.size:
                continue
            starts = level.high.searchsorted(wanted.high)
            (hits,) = (level.high.take(starts, mode="clip") == wanted.high).nonzero()
            if len(hits):
                sizes = level.high.searchsorted(wanted.high[hits], "right") - starts[hits]
                offsets = np.repeat(starts[hits] - sizes.cumsum() + sizes, sizes)
                found, asked = level.only(offsets + np.arange(len(offsets))), np.repeat(hits, sizes)
                own = wanted.only(asked)
                same = ((found.low ^ own.low) <= _TIME) & (abs(found.times - own.times) < span)
                counts += np.bincount(order[asked[same]], minlength=keys.size)
        return counts

    def _unexpired(self, level: Keys) -> Keys:
        alive = level.times >= self.horizon
        return level if alive.all() else level.only(alive)


def repeated(keys: Keys, span: int, indexes: Iterable[KeyIndex]) -> Flags:
    """Which keys an index has within `span`, or repeat an earlier one here that was no repeat."""
    flags = np.zeros(keys.size, np.bool_)
    for index in indexes:
        flags |= index.count(keys, span) > 0
    ordered = np.sort(keys.high)
    if len(twice := ordered[1:][ordered[1:] == ordered[:-1]]):
        (suspects,) = (np.isin(keys.high, twice) & ~flags).nonzero()
        some, last = keys.only(suspects), dict[tuple[int, int], int]()
        for at, key, time in zip(suspects, some.identities(), some.times.tolist(), strict=True):
            if key in last and abs(time - last[key]) < span:
                flags[at] = True
            else:
                last[key] = time
    return flags


def _merged(level: Keys, more: Keys) -> Keys:
    """Both are sorted."""
    if not level.size:
        return more
    places = level.high.searchsorted(more.high) + np.arange(more.size)
    others = np.ones(level.size + more.size, np.bool_)
    others[places] = False
    merged = Keys(np.empty(len(others), np.uint64), np.empty(len(others), np.uint64))
    for column, old, new in zip(merged, level, more, strict=True):
        column[others], column[places] = old, new
    return merged
