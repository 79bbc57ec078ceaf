"""Writing files where no reader looks, so that a commit has only to give them their names."""

import secrets
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain, islice

import msgspec

from ruleweir.action import Cancelled, Context, NeedsAttention, Unavailable
from ruleweir_actions.storage.checking import DRAFT_PREFIX, check_size, write_checked
from ruleweir_actions.storage.filesystem import FileSystem, SharesSyncs, Upload, Uploads
from ruleweir_actions.storage.location import Location

_MOST_HELD_BYTES, _MOST_HELD_FILES = 4 * 2**20, 64


class Draft(msgspec.Struct, omit_defaults=True):
    """A complete file that no reader sees yet: it has a hidden name, or is an upload."""

    hidden: str = ""
    rows: int = 0
    directory: str = ""
    """Where it belongs, below the action's own."""
    moved: int = 0
    """How many milliseconds its `{epoc}` has moved on, because the name was taken."""
    upload: Upload | None = None
    tag: str = ""
    """Goes in its name, with its run's key, so that a later run can find and replace it."""


def draft_prefix(context: Context) -> str:
    return f"{DRAFT_PREFIX}{context.idempotency_key}."


class DraftWriter:
    """Writes the drafts of some batches, from any thread. They are durable once `with` has ended.

    Where the file system gains by it, small files are held back and written together.
    """

    def __init__(
        self,
        files: FileSystem,
        location: Location,
        uploads: Uploads | None,
        name_of: Callable[[Context, Draft], str],
        sharing: SharesSyncs | None,
    ) -> None:
        self._files, self._location, self._sharing = files, location, sharing
        self._uploads, self._name_of = uploads, name_of
        self._lock = threading.Lock()
        self._held: list[tuple[Context, str, bytes]] = []
        self._held_bytes = 0
        self._written: list[str] = []

    @property
    def holds_back(self) -> bool:
        """Whether `write` returns at once for a small file, so that more threads gain nothing."""
        return self._sharing is not None

    def __enter__(self) -> "DraftWriter":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if not failure:
                self._flush()
                self._written = []
        finally:
            with suppress(Unavailable, NeedsAttention):  # A later attempt sweeps up what is left.
                for name in self._written:
                    self._files.delete(name)

    def write(
        self, context: Context, pieces: Iterable[bytes], directory: str = "", tag: str = ""
    ) -> Draft:
        """Write a file for that directory. The caller sets its `rows`."""
        if self._uploads:
            name = self._name_of(context, Draft(directory=directory, tag=tag))
            upload = self._uploads.begin(name, pieces, context.idempotency_key)
            if context.cancelled.is_set():
                self._uploads.abort(upload)
                raise Cancelled("the attempt was cancelled")
            return Draft(directory=directory, upload=upload)
        hidden, rest = f"{draft_prefix(context)}{secrets.token_hex(6)}.tmp", iter(pieces)
        if len(first := list(islice(rest, 2 * self.holds_back))) == 1:
            self._hold(context, hidden, first[0])
        else:
            write_checked(self._files, self._location, context, hidden, chain(first, rest))
        return Draft(hidden, directory=directory, tag=tag)

    def _hold(self, context: Context, name: str, data: bytes) -> None:
        with self._lock:
            self._held.append((context, name, data))
            self._held_bytes += len(data)
            if self._held_bytes >= _MOST_HELD_BYTES or len(self._held) >= _MOST_HELD_FILES:
                self._flush()

    def _flush(self) -> None:
        held, self._held, self._held_bytes = self._held, [], 0
        if held and self._sharing:
            self._written += [name for _, name, _ in held]
            sizes = self._sharing.write_all([(name, data) for _, name, data in held])
            for (context, name, data), stored in zip(held, sizes, strict=True):
                check_size(self._location, name, stored, len(data))
                context.raise_if_cancelled()
