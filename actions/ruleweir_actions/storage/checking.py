"""Writes that are checked: a file's stored size, and the trial write of `ruleweir doctor`."""

import posixpath
import secrets
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ruleweir.action import Context, NeedsAttention, Unavailable
from ruleweir_actions.storage.filesystem import FileSystem, ObjectStore
from ruleweir_actions.storage.location import Location

DRAFT_PREFIX = ".ruleweir-"


def write_checked(
    files: FileSystem, location: Location, context: Context, name: str, pieces: Iterable[bytes]
) -> int:
    """Write a file and return its size, or else leave none."""
    size = 0

    def counted() -> Iterator[bytes]:
        nonlocal size
        for piece in pieces:
            size += len(piece)
            yield piece

    try:
        stored = files.write(name, counted()) or files.size(name)
        check_size(location, name, stored, size)
        context.raise_if_cancelled()
    except Exception:
        with suppress(Unavailable, NeedsAttention):
            files.delete(name)
        raise
    return size


def check_size(location: Location, name: str, stored: int | None, sent: int) -> None:
    if stored != sent:
        raise Unavailable(f"{location.url(name)} has {stored} of {sent} bytes")


def try_writing(files: FileSystem, location: Location, context: Context) -> str:
    """Say that the directory can be written to, or raise. Nothing is left behind."""
    uploads = files.uploads if isinstance(files, ObjectStore) else None
    directory = location.path
    if uploads:
        name = f"{DRAFT_PREFIX}{context.idempotency_key}.{secrets.token_hex(6)}.tmp"
        uploads.abort(uploads.begin(name, [b"ruleweir doctor\n"], context.run_id))
        uploads.abort_all(name)
        files.entries(prefix=name)
        return f"{location.url()} can be written to"
    # A write would make a missing directory, so try the one that it would be made in.
    while directory != "/":
        if files.size(directory) is not None:
            break
        directory = posixpath.dirname(directory)
    stem = posixpath.join(
        directory, f"{DRAFT_PREFIX}{context.idempotency_key}.{secrets.token_hex(6)}"
    )
    name, renamed = f"{stem}.tmp", f"{stem}.renamed.tmp"
    write_checked(files, location, context, name, [b"ruleweir doctor\n"])
    try:
        if not files.rename(name, renamed):
            raise NeedsAttention(
                f"{location.url()}: a file cannot be renamed. Let this user rename there."
            )
        name = renamed
    finally:
        files.delete(name)
    able = "written to" if directory == location.path else "made"
    return f"{location.url()} can be {able}"
