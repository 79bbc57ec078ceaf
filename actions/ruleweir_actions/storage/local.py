"""A local directory, which may be a network mount that hangs."""

import ctypes
import errno
import os
import stat
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, pairwise
from typing import Any, TypeVar

from ruleweir.action import NeedsAttention, Unavailable
from ruleweir_actions.storage.filesystem import Attributes, Entry
from ruleweir_actions.storage.location import Location
from ruleweir_actions.storage.settings import FileSettings

T = TypeVar("T")

_TRANSIENT = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EMFILE)
_AT_FDCWD, _RENAME_NOREPLACE = -100, 1
_renameat2 = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
# Threads start only when all are busy, and each directory may hang only so many.
_calls = ThreadPoolExecutor(8192, "local-files")
_MOST_HUNG = 16


class LocalFiles:
    ahead = 7
    renames_atomically = True

    def __init__(self, location: Location, settings: FileSettings) -> None:
        self._location = location
        self._seconds = settings.io_timeout / 1000
        self._free_slots = threading.Semaphore(_MOST_HUNG)

    def write(self, name: str, pieces: Iterable[bytes]) -> int | None:
        mode, size = "xb", None
        for piece, following in pairwise(chain(pieces, [None])):
            size = self._call(_append, self._location.of(name), mode, piece, following is None)
            mode = "ab"
        return size

    def size(self, name: str) -> int | None:
        return self._call(_size, self._location.of(name))

    def rename(self, name: str, new_name: str) -> bool:
        return self._call(_rename, self._location.of(name), self._location.of(new_name))

    def replace(self, name: str, new_name: str) -> None:
        self._call(_replace, self._location.of(name), self._location.of(new_name))

    def attributes(self, name: str) -> Attributes | None:
        return self._call(_attributes, self._location.of(name))

    def set_attributes(self, name: str, attributes: Attributes) -> None:
        self._call(_set_attributes, self._location.of(name), attributes)

    def touch(self, name: str) -> None:
        self._call(_append, self._location.of(name), "ab", b"", True)

    def read(self, name: str, offset: int, length: int) -> bytes:
        if (data := self._call(_read, self._location.of(name), offset, length)) is None:
            raise FileNotFoundError(name)
        return data

    def entries(self, directory: str = "", prefix: str = "") -> list[Entry]:
        found = self._call(_entries, self._location.of(directory), prefix)
        return [Entry.within(directory, *one) for one in found]

    def remove_directory(self, name: str) -> bool:
        return self._call(_remove_directory, self._location.of(name))

    def delete(self, name: str) -> None:
        self._call(_delete, self._location.of(name))

    def close(self) -> None:
        pass

    def _call(self, function: Callable[..., T], *arguments: Any) -> T:
        where = self._location.path
        try:
            if not self._free_slots.acquire(timeout=self._seconds):
                raise TimeoutError
            call = _calls.submit(function, *arguments)
            call.add_done_callback(lambda _: self._free_slots.release())
            return call.result(self._seconds)
        except TimeoutError:
            raise Unavailable(f"{where}: no answer in {self._seconds:g} s") from None
        except OSError as error:
            if error.errno in _TRANSIENT:
                raise Unavailable(f"{where}: {error.strerror}") from error
            raise NeedsAttention(
                f"{where}: {error.strerror}. Give a directory that this user may write to."
            ) from error


def _append(path: str, mode: str, piece: bytes, last: bool) -> int | None:
    directory = os.path.dirname(path)
    _make_directory(directory)
    with open(path, mode, buffering=0) as file:
        rest = memoryview(piece)
        while rest:
            rest = rest[file.write(rest) :]
        if last:
            os.fsync(file.fileno())
    if last:
        # A prepared file that a power cut took away would be mistaken for a committed one.
        _sync(directory)
    return _size(path)


def _make_directory(path: str) -> None:
    if not os.path.lexists(path):
        _make_directory(os.path.dirname(path))
        with suppress(FileExistsError):
            os.mkdir(path)
        _sync(os.path.dirname(path))


def _sync(directory: str) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _size(path: str) -> int | None:
    with suppress(FileNotFoundError):
        return os.lstat(path).st_size
    return None


def _rename(path: str, new_path: str) -> bool:
    if not os.path.lexists(path):
        return False
    _make_directory(os.path.dirname(new_path))
    try:
        _rename_without_replacing(os.fsencode(path), os.fsencode(new_path))
    except (FileExistsError, FileNotFoundError):
        return False
    _sync(os.path.dirname(new_path))
    return True


def _rename_without_replacing(path: bytes, new_path: bytes) -> None:
    if _renameat2:
        if _renameat2(_AT_FDCWD, path, _AT_FDCWD, new_path, _RENAME_NOREPLACE) == 0:
            return
        if (code := ctypes.get_errno()) not in (errno.EINVAL, errno.ENOSYS):
            raise OSError(code, os.strerror(code))
    # NFS has no such rename. A second link means that an earlier attempt got halfway.
    if os.stat(path).st_nlink == 1:
        os.link(path, new_path)
    os.unlink(path)


def _replace(path: str, new_path: str) -> None:
    os.replace(path, new_path)
    _sync(os.path.dirname(new_path))


def _attributes(path: str) -> Attributes | None:
    with suppress(FileNotFoundError):
        found = os.lstat(path)
        mode = stat.S_IMODE(found.st_mode)
        return Attributes(mode, str(found.st_uid), str(found.st_gid), found.st_mtime_ns)
    return None


def _set_attributes(path: str, attributes: Attributes) -> None:
    # Some mounts, such as a Windows share, refuse all of these.
    with suppress(PermissionError):
        os.chmod(path, attributes.mode)
        os.utime(path, ns=(attributes.modified_ns, attributes.modified_ns))
        os.chown(path, -1, int(attributes.group))
        os.chown(path, int(attributes.owner), -1)


def _read(path: str, offset: int, length: int) -> bytes | None:
    with suppress(FileNotFoundError), open(path, "rb") as file:
        file.seek(offset)
        return file.read(length)
    return None


def _entries(directory: str, prefix: str) -> list[tuple[str, int, bool]]:
    """A link is listed as an empty file, so it is never followed or taken for one of ours."""
    found = []
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(directory) as listing:
        for entry in listing:
            with suppress(FileNotFoundError):
                if entry.name.startswith(prefix):
                    size = 0 if entry.is_symlink() else entry.stat().st_size
                    found.append((entry.name, size, entry.is_dir(follow_symlinks=False)))
    return found


def _remove_directory(path: str) -> bool:
    with suppress(OSError):
        os.rmdir(path)
        return True
    return False


def _delete(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)
        _sync(os.path.dirname(path))
