"""A local directory, which may be a network mount that hangs."""

import ctypes
import errno
import os
import stat
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import chain, pairwise, takewhile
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
_SLOW_SYNC_SECONDS, _SLOW_IN_A_ROW, _SYNCS_AT_ONCE = 0.002, 2, 16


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

    def write_all(self, files: Sequence[tuple[str, bytes]]) -> list[int]:
        paths = [(self._location.of(name), data) for name, data in files]
        return list(filter(None, self._call_in_steps(_write_all(paths))))

    def rename_all(self, names: Sequence[tuple[str, str]]) -> int:
        paths = [(self._location.of(name), self._location.of(new)) for name, new in names]
        return sum(filter(None, self._call_in_steps(_rename_all(paths))))

    def size(self, name: str) -> int | None:
        return self._call(_size, self._location.of(name))

    def rename(self, name: str, new_name: str) -> bool:
        return self.rename_all([(name, new_name)]) == 1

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

    def _call_in_steps(self, steps: Iterator[T]) -> list[T]:
        """Each step has the time limit to itself, and none is begun once one has outrun it."""
        done: list[T] = []
        given_up = threading.Event()
        try:
            wanted = takewhile(lambda _: not given_up.is_set(), steps)
            self._call(done.extend, wanted, progress=done)
        finally:
            given_up.set()
        return done

    def _call(self, function: Callable[..., T], *arguments: Any, progress: Sized = ()) -> T:
        where = self._location.path
        try:
            if not self._free_slots.acquire(timeout=self._seconds):
                raise TimeoutError
            call = _calls.submit(function, *arguments)
            call.add_done_callback(lambda _: self._free_slots.release())
            while True:
                before = len(progress)
                try:
                    return call.result(self._seconds)
                except TimeoutError:
                    if call.done() or len(progress) == before:
                        raise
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
        _write(file.fileno(), piece)
        if last:
            os.fsync(file.fileno())
    if last:
        # A prepared file that a power cut took away would be mistaken for a committed one.
        _sync(directory)
    return _size(path)


def _write(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def _write_all(files: list[tuple[str, bytes]]) -> Iterator[int | None]:
    """Yield after each step, and at last each file's size."""
    directories = {os.path.dirname(path) for path, _ in files}
    for directory in directories:
        _make_directory(directory)
    with ExitStack() as opened:
        descriptors = []
        for path, data in files:
            descriptors.append(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))
            opened.callback(os.close, descriptors[-1])
            _write(descriptors[-1], data)
            yield None
        yield from _each_synced(os.fsync, descriptors)
        sizes = [os.fstat(descriptor).st_size for descriptor in descriptors]
    yield from _each_synced(_sync, directories)
    yield from sizes


def _rename_all(paths: list[tuple[str, str]]) -> Iterator[int | None]:
    """Yield 1 for each file that is renamed, and None for any other step."""
    directories: set[str] = set()
    for path, new_path in paths:
        if (directory := os.path.dirname(new_path)) not in directories:
            if os.path.lexists(path):
                _make_directory(directory)
            # It is synced even if the file has gone, since a crash may have followed its rename.
            if os.path.isdir(directory):
                directories.add(directory)
        try:
            _rename_without_replacing(os.fsencode(path), os.fsencode(new_path))
        except (FileExistsError, FileNotFoundError):
            break
        yield 1
    yield from _each_synced(_sync, directories)


def _each_synced(sync: Callable[[T], None], items: Iterable[T]) -> Iterator[None]:
    """Once the disk has shown itself slow, the remaining syncs wait for it side by side."""
    left, slow = deque(items), 0
    while left and slow < _SLOW_IN_A_ROW:
        began = time.perf_counter()
        sync(left.popleft())
        slow = slow + 1 if time.perf_counter() - began > _SLOW_SYNC_SECONDS else 0
        yield None
    if left:
        with ThreadPoolExecutor(_SYNCS_AT_ONCE, "syncs") as threads:
            yield from threads.map(sync, left)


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
