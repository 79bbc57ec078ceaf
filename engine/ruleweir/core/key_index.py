"""Hashed keys and the times that they were seen, searched and added to in bulk.

A key is 86 bits of a hash, and with its time it takes 16 bytes. They lie in three sorted levels,
so that adding a few keys copies only the smallest. The largest is cut into ranges of hashes, so
that rewriting it takes little more memory.
"""

import mmap
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

MOST_KEYS = 25_000_000
"""Beyond this many, an index forgets its oldest keys early."""
_TIME_BITS = 42
_TIME = np.uint64(2**_TIME_BITS - 1)
_LEVEL_SIZES = (2**15, 2**20)
_RANGES = 16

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
        self._levels = ([NO_KEYS], [NO_KEYS], [NO_KEYS] * _RANGES)
        """Each is a list of pieces. A key enters the next level before it leaves its own."""

    def __len__(self) -> int:
        return sum(piece.size for level in self._levels for piece in level)

    def add(self, keys: Keys) -> None:
        small, medium, large = self._levels
        small[0] = _merged(small[0], keys.only(np.argsort(keys.high)))
        if small[0].size > _LEVEL_SIZES[0]:
            medium[0] = _merged(self._unexpired(medium[0]), self._unexpired(small[0]))
            small[0] = NO_KEYS
        if medium[0].size > _LEVEL_SIZES[1]:
            for at, span in enumerate(_ranges_of(medium[0], _RANGES)):
                merged = _merged(self._unexpired(large[at]), medium[0].only(span), _mapped)
                large[at] = self._newest(merged, self._most // _RANGES)
            medium[0] = NO_KEYS

    def count(self, keys: Keys, span: int) -> Numbers:
        """For each key, how often it was seen less than `span` before or after its own time.

        While another thread adds keys, a count may be too high, but never wrongly zero or not zero.
        """
        order = np.argsort(keys.high)  # A search in order touches far less memory.
        wanted, counts = keys.only(order), np.zeros(keys.size, np.int64)
        for level in self._levels:
            for piece, part in zip(level, _ranges_of(wanted, len(level)), strict=True):
                if piece.size and len(found := _matches(piece, wanted.only(part), span)):
                    np.add.at(counts, order[part][found], 1)
        return counts

    def _newest(self, piece: Keys, most: int) -> Keys:
        if (excess := piece.size - most) <= 0:
            return piece
        times = piece.times
        kept = piece.only(times >= np.partition(times, excess)[excess])
        self.forgotten_early += piece.size - kept.size
        return kept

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


def _ranges_of(ordered: Keys, count: int) -> list[slice]:
    """Where each of `count` equal ranges of hashes lies in some sorted keys."""
    edges = np.array([(n << 64) // count for n in range(1, count)], np.uint64)
    return list(starmap(slice, pairwise([0, *ordered.high.searchsorted(edges), ordered.size])))


def _matches(piece: Keys, wanted: Keys, span: int) -> Numbers:
    """The position of each wanted key, once for each time that the piece has it within `span`."""
    starts = piece.high.searchsorted(wanted.high)
    hits: Numbers = np.flatnonzero(piece.high.take(starts, mode="clip") == wanted.high)
    if not len(hits):
        return hits
    sizes = piece.high.searchsorted(wanted.high[hits], "right") - starts[hits]
    offsets = np.repeat(starts[hits] - sizes.cumsum() + sizes, sizes)
    asked: Numbers = np.repeat(hits, sizes)
    found = piece.only(offsets + np.arange(len(offsets)))
    own = wanted.only(asked)
    same: Flags = ((found.low ^ own.low) <= _TIME) & (abs(found.times - own.times) < span)
    return asked[same]


def _empty(size: int) -> NDArray[np.uint64]:
    return np.empty(size, np.uint64)


def _mapped(size: int) -> NDArray[np.uint64]:
    """An array whose memory goes back to the system as soon as it is freed.

    malloc would keep it for the thread that made it, while another thread rewrites the level.
    """
    return np.frombuffer(mmap.mmap(-1, 8 * size + 1, mmap.MAP_PRIVATE), np.uint64, size)


def _merged(
    level: Keys, more: Keys, new_array: Callable[[int], NDArray[np.uint64]] = _empty
) -> Keys:
    """Both are sorted."""
    places = level.high.searchsorted(more.high) + np.arange(more.size)
    others = np.ones(level.size + more.size, np.bool_)
    others[places] = False
    merged = Keys(new_array(len(others)), new_array(len(others)))
    for column, old, new in zip(merged, level, more, strict=True):
        column[others], column[places] = old, new
    return merged
