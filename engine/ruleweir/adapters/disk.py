"""Durable writes to local files."""

import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PRIVATE = 0o700


@contextmanager
def opened(path: Path, flags: int = os.O_RDONLY) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def try_lock(descriptor: int, kind: int = fcntl.LOCK_EX) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        return True
    return False


def sync_data(descriptor: int) -> None:
    if sys.platform == "darwin":
        # It has no fdatasync, and its fsync leaves the data in the drive's cache.
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    else:
        os.fdatasync(descriptor)


def sync_directory(path: Path) -> None:
    with opened(path) as descriptor:
        os.fsync(descriptor)


def make_directory(path: Path) -> None:
    if not path.is_dir():
        make_directory(path.parent)
        path.mkdir(PRIVATE, exist_ok=True)
        sync_directory(path.parent)


def write_at(descriptor: int, data: bytes, offset: int) -> None:
    """Write and sync. After a failure, such as a full disk, nothing is left past `offset`."""
    try:
        rest = memoryview(data)
        while rest:
            rest = rest[os.pwrite(descriptor, rest, offset + len(data) - len(rest)) :]
        sync_data(descriptor)
    except OSError:
        os.ftruncate(descriptor, offset)
        raise


def replace(path: Path, data: bytes) -> None:
    """Give a file its whole content at once."""
    draft = path.with_name("draft")
    with opened(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as descriptor:
        write_at(descriptor, data, 0)
    draft.replace(path)
    sync_directory(path.parent)
