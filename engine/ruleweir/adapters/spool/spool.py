"""One rule's spool: a directory of segments, appended to in groups and freed whole."""

import os
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

from xxhash import xxh3_64_intdigest

from ruleweir.adapters import disk
from ruleweir.adapters.spool import records
from ruleweir.adapters.spool.fingerprints import Fingerprints
from ruleweir.adapters.spool.identities import Identities
from ruleweir.adapters.spool.records import Head, Payload
from ruleweir.adapters.spool.segment import Segment
from ruleweir.errors import Unavailable
from ruleweir.model import Arrival, Chunk, Group, Identified, Position, SpoolTotals, envelope

T = TypeVar("T")
SEGMENT_BYTES = 16 * 2**20
# A record is read and checked whole, so it is also what one flipped bit takes with it.
_RECORD_MESSAGES = 250
_RECORD_BYTES = 2**20
_CHUNK_BYTES = 4 * 2**20
_MOST_ARRIVALS, _RECENT = 2000, 16
_IDENTIFIED_AT_ONCE = 20_000
# Left for the store, which must still record the runs that free the spool.
_DISK_RESERVE = 32 * 2**20


def read_totals(directory: Path) -> SpoolTotals:
    """A spool's totals, without changing it. An engine may be writing to it."""
    while True:
        try:
            segments = Segment.all_in(directory)
            return segments[-1].totals() if segments else SpoolTotals()
        except FileNotFoundError:
            continue  # A segment was freed between the listing and the read.


class DiskSpool:
    def __init__(
        self,
        directory: Path,
        batched: int,
        segment_bytes: int = SEGMENT_BYTES,
        on_removed: Callable[[], None] | None = None,
    ) -> None:
        """`batched` is how many messages the store knows of: their numbers are never reused.

        `on_removed` is called when the open segment is found to be gone. The spool then goes on
        in a new one.
        """
        self._on_removed = on_removed
        self._directory = directory
        self._segment_bytes = segment_bytes
        self._lock = threading.Lock()
        self._identities = Identities(directory / "identities")
        self._fingerprints = Fingerprints(directory)
        self._unwritten = 0
        """The size of the last write, if it failed."""
        self._recent: tuple[tuple[int, int, int], ...] = ()
        """For each of the latest writes, its range of numbers and its time."""
        self._half_read: tuple[Head, Payload] | None = None
        disk.make_directory(directory)
        self._segments = Segment.all_in(directory) or [Segment.create(directory, SpoolTotals())]
        self.totals = self._segments[-1].totals()
        self._segments[-1].cut_tail()
        for segment in self._segments:
            segment.build_index()
        self._remember_active()
        self._descriptor = os.open(self._segments[-1].path, os.O_WRONLY)
        if self.totals.spooled < batched or self._segments[-1].size <= records.FIRST_RECORD:
            self.totals = self.totals._replace(spooled=max(batched, self.totals.spooled))
            self._roll()
        self._full = self._measure_disk()
        self.begin_subscription()

    @property
    def size(self) -> int:
        return sum(segment.size for segment in self._segments)

    def size_from(self, number: int) -> int:
        segments = self._segments
        return sum(segment.size for segment in segments[self._position(segments, number) :])

    def disk_is_full(self) -> bool:
        return self._full

    def check_writable(self) -> None:
        with self._lock, self._writing():
            if self._unwritten:
                size = self._segment_with_room().size
                disk.write_at(self._descriptor, bytes(self._unwritten), size)
                os.ftruncate(self._descriptor, size)
                self._unwritten = 0

    def begin_subscription(self) -> None:
        with self._lock:
            self._fingerprints.begin_subscription(self.totals.spooled)

    @property
    def awaits_confirmation(self) -> bool:
        return self._fingerprints.awaits_confirmation

    def confirm(self, end: int) -> None:
        with self._lock:
            self._fingerprints.confirm(end)

    def append(
        self,
        group: Group,
        now: int,
        filtered: int = 0,
        position: Position | None = None,
        duplicates: int = 0,
    ) -> int:
        identities = (envelope.stream_identities if position else envelope.identities)(*group)
        prints, again = _fingerprints(group, identities), envelope.redelivered(group.envelopes)
        with self._lock, self._writing():
            copies, unsure = self._fingerprints.judge(prints, again) if prints else (set(), 0)
            if any(map(identities.__getitem__, again)):
                copies |= self._identities.repeats(identities, again)
            first = self.totals.spooled
            totals = self.totals._replace(
                duplicates=self.totals.duplicates + duplicates + len(copies),
                filtered=self.totals.filtered + filtered,
            )
            fresh = Group(_without(group.envelopes, copies), _without(group.bodies, copies))
            self._write(fresh, _without(identities, copies), now, totals, position)
            if prints:
                self._fingerprints.note_redeliveries(prints, again)
                kept_again = again and envelope.redelivered(fresh.envelopes)
                self._fingerprints.remember(first, _without(prints, copies), kept_again)
        return unsure

    def append_again(
        self, group: Group, letter_ids: Sequence[int], now: int, filtered: int = 0
    ) -> None:
        identities = [xxh3_64_intdigest(b"dead letter %d" % id_) for id_ in letter_ids]
        # After a crash, another node may take them as well.
        group = Group(list(map(envelope.as_redelivered, group.envelopes)), group.bodies)
        with self._lock, self._writing():
            taken = self._identities.repeats(identities, range(len(identities)))
            totals = self.totals._replace(filtered=self.totals.filtered + filtered)
            fresh = Group(_without(group.envelopes, taken), _without(group.bodies, taken))
            self._write(fresh, _without(identities, taken), now, totals, None)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unavailable(f"the spool cannot be written: {error}") from error
        finally:
            self._full = self._measure_disk()

    def recent_arrivals(self, first: int) -> list[Arrival]:
        recent = self._recent
        if not recent or first < recent[0][0]:
            return []
        return [Arrival(end - max(start, first), at) for start, end, at in recent if end > first]

    def arrivals(self, first: int, *, sized: bool) -> list[Arrival]:
        found: list[Arrival] = []
        end, at = self.totals.spooled, 0
        for descriptor, head in self._heads(first, end):
            at = head.arrived_at
            if head.first > first:
                found.append(Arrival(head.first - first, at))  # Damaged, but they still count.
                first = head.first
            payload = records.payload(descriptor, head) if sized else None
            sizes = list(map(len, payload.bodies[first - head.first :])) if payload else ()
            found.append(Arrival(head.first + head.messages - first, at, sizes))
            first = head.first + head.messages
            if len(found) >= (_MOST_ARRIVALS // 10 if sized else _MOST_ARRIVALS):
                return found
        return [*found, Arrival(end - first, at)] if first < end else found

    def read(self, first: int, end: int) -> Iterator[Chunk]:
        chunk, weight, expected = Chunk(), 0, first
        for head, payload in self._records(first, end):
            start, stop = max(expected, head.first), min(end, head.first + head.messages)
            if start >= stop:
                continue
            self._keep_damaged(expected, start)
            chunk.numbers += range(start, stop)
            chunk.bodies += payload.bodies[start - head.first : stop - head.first]
            chunk.envelopes += payload.envelopes[start - head.first : stop - head.first]
            chunk.arrived_ms += [head.arrived_at] * (stop - start)
            expected, weight = stop, weight + head.length
            if weight >= _CHUNK_BYTES:
                yield chunk
                chunk, weight = Chunk(), 0
        self._keep_damaged(expected, end)
        if chunk:
            yield chunk

    def _records(self, first: int, end: int) -> Iterator[tuple[Head, Payload]]:
        """The whole records that hold these messages. Small batches read a shared one only once."""
        if (kept := self._half_read) and 0 <= first - kept[0].first < kept[0].messages:
            first, self._half_read = kept[0].first + kept[0].messages, None
            self._keep_unless_finished(kept, end)
            yield kept
        for descriptor, head in self._heads(first, end):
            if payload := records.payload(descriptor, head):
                self._keep_unless_finished((head, payload), end)
                yield head, payload

    def _keep_unless_finished(self, record: tuple[Head, Payload], end: int) -> None:
        if end < record[0].first + record[0].messages:
            self._half_read = record

    def identified(self, first: int, end: int) -> Iterator[Identified]:
        found = Identified([], [], [])
        for descriptor, head in self._heads(first, end):
            if payload := records.payload(descriptor, head):
                part = slice(max(first - head.first, 0), end - head.first)
                again = envelope.redelivered(payload.envelopes[part])
                found.redelivered.extend(len(found.numbers) + at for at in again)
                found.numbers.extend(range(head.first, head.first + head.messages)[part])
                found.identities.extend(records.unpack_identities(payload.identities)[part])
            if len(found.numbers) >= _IDENTIFIED_AT_ONCE:
                yield found
                found = Identified([], [], [])
        if found.numbers:
            yield found

    def arrived_at(self, number: int) -> int | None:
        return next((head.arrived_at for _, head in self._heads(number, number + 1)), None)

    def damage_note(self) -> str:
        kept = self._directory / "damaged"
        return f"its spool record is damaged or missing. What is left of it is kept in {kept}."

    def release(self, below: int, held: Sequence[tuple[int, int]], *, idle: bool) -> None:
        def is_free(first: int, end: int) -> bool:
            return end <= below and not any(start < end and first < stop for start, stop in held)

        with self._lock:
            first, end = self._segments[-1].first, self.totals.spooled
            if idle and first < end and is_free(first, end):
                self._roll()
            freed = [old for old, new in pairwise(self._segments) if is_free(old.first, new.first)]
            self._segments = [segment for segment in self._segments if segment not in freed]
        self._half_read = None if idle else self._half_read
        for segment in freed:
            segment.path.unlink(missing_ok=True)
        self._full = self._measure_disk()

    def close(self) -> None:
        with self._lock:
            os.close(self._descriptor)
            self._descriptor = -1

    def _write(
        self, fresh: Group, ids: list[int], now: int, totals: SpoolTotals, position: Position | None
    ) -> None:
        group = Payload(records.pack_identities(ids), *fresh)
        self._unwritten = self._unwritten or 1
        if self._is_removed():
            self._roll()
        segment = self._segment_with_room()
        packed, placed, offset = [], [], segment.size
        for start, stop in _record_bounds(group.bodies):
            if position:
                # Each record says how far it reaches, since a crash may keep only the first few.
                reach = position
                if stop < len(group.bodies):
                    last = group.envelopes[stop - 1], group.bodies[stop - 1]
                    reach = Position.after(position.stream, *last)
                totals = totals._replace(position=reach)
            identities = group.identities[8 * start : 8 * stop]
            payload = Payload(identities, group.envelopes[start:stop], group.bodies[start:stop])
            packed.append(records.pack(totals, now, payload, offset))
            placed.append((totals.spooled, offset))
            offset += len(packed[-1])
            totals = totals._replace(spooled=totals.spooled + stop - start)
        self._unwritten = offset - segment.size
        disk.write_at(self._descriptor, b"".join(packed), segment.size)
        if self._is_removed():  # A write to a removed file succeeds, and nobody can read it.
            raise FileNotFoundError(f"{segment.path} was removed")
        self._unwritten = 0
        for first, at in placed:
            segment.note(first, at)
        self._identities.remember(group.identities)
        segment.size = offset
        before, self.totals = self.totals, totals  # Readers in other threads trust all below it.
        if group.bodies:
            self._recent = (*self._recent[1 - _RECENT :], (before.spooled, totals.spooled, now))

    def _segment_with_room(self) -> Segment:
        if self._segments[-1].size >= self._segment_bytes:
            self._roll()
        return self._segments[-1]

    def _is_removed(self) -> bool:
        """Whether the open segment has been deleted, moved away or replaced."""
        try:
            return not os.path.samestat(os.fstat(self._descriptor), self._segments[-1].path.stat())
        except FileNotFoundError:
            return True

    def _roll(self) -> None:
        if self._is_removed():
            disk.make_directory(self._directory)
            if self._on_removed:
                self._on_removed()
        self._identities.seal()
        self._fingerprints.seal()
        segment = Segment.create(self._directory, self.totals)
        descriptor = os.open(segment.path, os.O_WRONLY)
        os.close(self._descriptor)
        self._descriptor = descriptor
        self._segments = [old for old in self._segments if old.first != segment.first] + [segment]

    def _remember_active(self) -> None:
        segment = self._segments[-1]
        for descriptor, head in self._heads(segment.first, self.totals.spooled):
            if payload := records.payload(descriptor, head):
                self._identities.remember(payload.identities)
                group = Group(payload.envelopes, payload.bodies)
                if prints := _fingerprints(group, records.unpack_identities(payload.identities)):
                    again = envelope.redelivered(group.envelopes)
                    self._fingerprints.remember(head.first, prints, again)
            else:
                segment.keep_damaged()

    def _heads(self, first: int, end: int) -> Iterator[tuple[int, Head]]:
        for segment in self._covering(first, end):
            try:
                with disk.opened(segment.path) as descriptor:
                    for head in segment.heads_from(descriptor, first):
                        if head.first >= end:
                            return
                        yield descriptor, head
            except FileNotFoundError:
                continue  # Someone removed it. Its messages are reported as missing.

    def _keep_damaged(self, first: int, end: int) -> None:
        for segment in self._covering(first, end):
            if segment.path.exists():
                segment.keep_damaged()

    def _covering(self, first: int, end: int) -> list[Segment]:
        if first >= end:
            return []
        segments = self._segments
        return segments[self._position(segments, first) : self._position(segments, end - 1) + 1]

    @staticmethod
    def _position(segments: list[Segment], number: int) -> int:
        return max(bisect_right(segments, number, key=lambda segment: segment.first) - 1, 0)

    def _measure_disk(self) -> bool:
        try:
            usage = os.statvfs(self._directory)
        except FileNotFoundError:
            return False  # The next write makes the directory again.
        reserve = min(_DISK_RESERVE, usage.f_blocks * usage.f_frsize // 4)
        return usage.f_bavail * usage.f_frsize < reserve


def _fingerprints(group: Group, identities: Sequence[int]) -> list[int]:
    """0 for each message that has an identity, and nothing if all have one."""
    if all(identities):
        return []
    prints = envelope.fingerprints(*group)
    if any(identities):
        return [0 if known else one for known, one in zip(identities, prints, strict=True)]
    return prints


def _without(items: list[T], positions: set[int]) -> list[T]:
    return [one for at, one in enumerate(items) if at not in positions] if positions else items


def _record_bounds(bodies: list[bytes]) -> Iterator[tuple[int, int]]:
    """At least one range, since a group of nothing but duplicates still moves the totals."""
    step = min(_RECORD_MESSAGES, _RECORD_BYTES * len(bodies) // max(sum(map(len, bodies)), 1))
    for start in range(0, max(len(bodies), 1), max(step, 1)):
        yield start, min(start + max(step, 1), len(bodies))
