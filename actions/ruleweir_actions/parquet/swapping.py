"""Replacing our own files by one that holds all their rows, safely across a crash.

The new file takes the first one's place in one step, and the others are then deleted. So a reader
never misses a row, and for a moment may see some twice.
"""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec
import pyarrow as pa

from ruleweir.action import Cancelled, Context, NeedsAttention
from ruleweir.records.schema import arrays
from ruleweir_actions.files.action import DRAFT_PREFIX, FileWritingAction
from ruleweir_actions.files.filesystem import Entry
from ruleweir_actions.parquet.encoder import Encoder
from ruleweir_actions.parquet.settings import ParquetSettings
from ruleweir_actions.parquet.stored_files import OwnFile, batches, open_parquet, own_file


class _Swap(msgspec.Struct, frozen=True):
    hidden: str
    sources: list[tuple[str, str]] = []
    """Each one's name and the id in its mark. Empty until the new file is whole."""


class Swapper:
    def __init__(
        self, action: FileWritingAction[ParquetSettings], encoder: Encoder, context: Context
    ) -> None:
        self._action = action
        self._files = action.files
        self._encoder = encoder
        self._context = context
        self._key = f"swap:{action.location.identity}"

    @property
    def is_unfinished(self) -> bool:
        return self._context.state.load(self._key)[1] is not None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One at a time changes a dataset's files, and first finishes what another began."""
        with self._context.state.lock(self._key, self._context.cancelled):
            self._finish()
            yield

    def merge(self, sources: Sequence[OwnFile], schema: pa.Schema) -> bool:
        """False if a reader moved one of them meanwhile, in which case nothing has changed."""
        hidden = f"{DRAFT_PREFIX}swap.{secrets.token_hex(8)}.tmp"
        self._record(_Swap(hidden))
        try:
            pieces = self._encoder.encode(
                self._tables(sources, schema), sources[0].mark.rule, slow_source=True
            )
            self._action.write_checked(self._context, hidden, pieces)
        except FileNotFoundError:
            return self._finish()
        self._record(_Swap(hidden, [(source.entry.name, source.mark.id) for source in sources]))
        return self._finish()

    def _tables(self, sources: Sequence[OwnFile], schema: pa.Schema) -> Iterator[pa.Table]:
        for source in sources:
            if not (file := open_parquet(self._files, source.entry)):
                raise FileNotFoundError(source.entry.name)
            rows = 0
            for batch in (one for n in range(file.num_row_groups) for one in batches(file, n)):
                if self._context.cancelled.is_set():
                    raise Cancelled("it was cancelled")
                rows += len(batch)
                yield arrays.conform(pa.Table.from_batches([batch]), schema)
            if rows != source.mark.rows:
                raise NeedsAttention(
                    f"{source.entry.name} gave {rows} of its {source.mark.rows} rows"
                )

    def _finish(self) -> bool:
        if (stored := self._context.state.load(self._key)[1]) is None:
            return False
        swap = msgspec.convert(stored, _Swap)
        swapped = bool(swap.sources)
        if swapped and self._files.size(swap.hidden) is not None:
            # On a store with no rename, the copy may be in place while the draft is still there.
            if all(self._id_of(name) == mark for name, mark in swap.sources):
                self._files.replace(swap.hidden, swap.sources[0][0])
            else:
                swapped = self._id_of(swap.sources[0][0]) == self._id_of(swap.hidden)
        if not swapped:
            self._record(
                _Swap(swap.hidden)
            )  # First, or a missing draft would pass for a swapped one.
        for name, mark in swap.sources[1:] if swapped else ():
            if self._id_of(name) == mark:
                self._files.delete(name)
        self._files.delete(swap.hidden)
        self._record(None)
        return swapped

    def _id_of(self, name: str) -> str | None:
        size = self._files.size(name)
        found = own_file(self._files, Entry(name, size, False)) if size else None
        return found.mark.id if found else None

    def _record(self, swap: _Swap | None) -> None:
        state = self._context.state
        if not state.save(self._key, state.load(self._key)[0], swap):
            raise NeedsAttention("another process is changing this dataset without its lock")
