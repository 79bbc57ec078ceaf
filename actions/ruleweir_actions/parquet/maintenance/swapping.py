"""Replacing our own files by one that holds all their rows, safely across a crash.

A query may read a file's footer at one moment and its pages at another. So whatever bytes a name
has had stay in their place for as long as the name exists. A rewritten file is the old one with the
new one after it, and a merged file gets a name of its own before the others are deleted.
"""

import re
import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain

import msgspec
import pyarrow as pa

from ruleweir.action import Cancelled, Context, NeedsAttention, Unavailable
from ruleweir_actions.parquet.encode.encoder import Encoder
from ruleweir_actions.parquet.maintenance import retyping
from ruleweir_actions.parquet.maintenance.inventory import UnreadableFile
from ruleweir_actions.parquet.settings import ParquetSettings
from ruleweir_actions.parquet.stored_files import OwnFile, batches, mark_of, open_parquet
from ruleweir_actions.storage.action import DRAFT_PREFIX, FileWritingAction
from ruleweir_actions.storage.filesystem import Attributes, Entry

_COPIED_AT_ONCE = 4 * 2**20
# Those who wait for the lock try it every 10 ms, so a long job leaves it free for longer than that.
_TURN_SECONDS, _PAUSE_SECONDS = 1, 0.025


class _Swap(msgspec.Struct, frozen=True):
    """A replacement that is under way, stored so that it can be finished after a crash."""

    hidden: str
    sources: list[tuple[str, str]] = []
    """Each one's name and the id in its mark. Empty until the new file is whole."""
    name: str = ""
    """The new file's, unless it takes the first source's."""


class Swapper:
    """Rewrites and merges files, under the dataset's lock."""

    def __init__(
        self, action: FileWritingAction[ParquetSettings], encoder: Encoder, context: Context
    ) -> None:
        self._action = action
        self._files = action.files
        self._encoder = encoder
        self._context = context
        self._key = f"swap:{action.location.identity}"
        self._turn_began = time.monotonic()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One at a time changes a dataset's files, and first finishes what another began."""
        if time.monotonic() - self._turn_began > _TURN_SECONDS:
            self._context.cancelled.wait(_PAUSE_SECONDS)
            self._turn_began = time.monotonic()
        with self._context.state.lock(self._key, self._context.cancelled):
            self._finish()
            yield

    def recover(self) -> None:
        """Finish a swap that a crash cut short."""
        if self._context.state.load(self._key)[1] is not None:
            with self.locked():
                pass

    def rewrite(self, source: OwnFile, target: retyping.Target) -> bool:
        """False if it was moved or changed meanwhile, in which case nothing has changed."""
        if self._files.size(source.entry.name) != source.entry.size:
            return False
        attributes = self._files.attributes(source.entry.name)
        pieces = chain(
            self._bytes(source.entry), self._encoded([source], target, source.entry.size)
        )
        return self._swap([source], "", pieces, attributes)

    def merge(
        self, sources: Sequence[OwnFile], target: retyping.Target, attributes: Attributes | None
    ) -> bool:
        """False if one was moved or changed meanwhile, in which case nothing has changed."""
        # It sorts where the first source did, so that rows keep their order.
        stem = re.sub(r"(-m[0-9a-f]{12})?\.parquet$", "", sources[0].entry.name)
        name = f"{stem}-m{secrets.token_hex(6)}.parquet"
        return self._swap(sources, name, self._encoded(sources, target, 0), attributes)

    def _swap(
        self,
        sources: Sequence[OwnFile],
        name: str,
        pieces: Iterable[bytes],
        attributes: Attributes | None,
    ) -> bool:
        hidden = f"{DRAFT_PREFIX}swap.{secrets.token_hex(8)}.tmp"
        self._record(_Swap(hidden))
        try:
            with suppress(FileNotFoundError):
                self._action.write_checked(self._context, hidden, pieces)
                if attributes:
                    self._files.set_attributes(hidden, attributes)
                ids = [(source.entry.name, source.mark.id) for source in sources]
                self._record(_Swap(hidden, ids, name))
            return self._finish()
        except (UnreadableFile, Cancelled, KeyboardInterrupt):
            self._finish()  # Stopping halfway would leave rows doubled.
            raise

    def _bytes(self, entry: Entry) -> Iterator[bytes]:
        for start in range(0, entry.size, _COPIED_AT_ONCE):
            length = min(_COPIED_AT_ONCE, entry.size - start)
            with _reading(entry.name):
                piece = self._files.read(entry.name, start, length)
            if len(piece) != length:
                raise UnreadableFile(entry.name, "it is shorter than its size says")
            yield piece

    def _encoded(
        self, sources: Sequence[OwnFile], target: retyping.Target, after: int
    ) -> Iterator[bytes]:
        tables = (table for source in sources for table in self._tables(source, target))
        first = sources[0]
        return self._encoder.encode(
            tables, first.mark.rule, first.directory, after=after, slow_source=True
        )

    def _tables(self, source: OwnFile, target: retyping.Target) -> Iterator[pa.Table]:
        name, rows = source.entry.name, 0
        with _reading(name):
            if not (file := open_parquet(self._files, source.entry)):
                raise FileNotFoundError(name)
            for batch in (one for n in range(file.num_row_groups) for one in batches(file, n)):
                self._context.raise_if_cancelled()
                rows += len(batch)
                yield retyping.converted(pa.Table.from_batches([batch]), target)
        if rows != source.mark.rows:
            raise UnreadableFile(name, f"it gave {rows} of its {source.mark.rows} rows")

    def _finish(self) -> bool:
        if (stored := self._context.state.load(self._key)[1]) is None:
            return False
        swap = msgspec.convert(stored, _Swap)
        placed = bool(swap.sources) and self._place(swap)
        for name, mark in swap.sources if placed else ():
            if self._id_of(name) == mark:
                self._files.delete(name)
        self._files.delete(swap.hidden)
        self._record(None)
        return placed

    def _place(self, swap: _Swap) -> bool:
        """Whether the new file is in its place. Only the files tell, since a state may be old."""
        first_name, first_id = swap.sources[0]
        name = swap.name or first_name
        if self._id_of(name) not in (None, first_id):
            return True
        if self._files.size(swap.hidden) is None:
            return False
        if any(self._id_of(source) != mark for source, mark in swap.sources):
            return False
        self._files.replace(swap.hidden, name)
        return True

    def _id_of(self, name: str) -> str | None:
        size = self._files.size(name)
        file = open_parquet(self._files, Entry(name, size, False)) if size else None
        mark = mark_of(file) if file else None
        return mark.id if mark else None

    def _record(self, swap: _Swap | None) -> None:
        state = self._context.state
        if not state.save(self._key, state.load(self._key)[0], swap):
            raise NeedsAttention("another process is changing this dataset without its lock")


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise
    except (pa.ArrowException, OSError, NeedsAttention, Unavailable) as error:
        raise UnreadableFile(name, error) from error
