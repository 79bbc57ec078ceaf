"""Our file systems as pyiceberg's `FileIO`, so that a table is written as the rule's user."""

import io
import posixpath
import re
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pyiceberg.io import FileIO, InputFile, OutputFile

from ruleweir.action import NeedsAttention, Unavailable
from ruleweir_actions.storage.checking import DRAFT_PREFIX
from ruleweir_actions.storage.filesystem import CreatesAtomically, FileSystem
from ruleweir_actions.storage.location import Location

STORAGE_PROPERTY = "ruleweir.storage"
_REMEMBERED_FILES, _REMEMBERED_BYTES = 32, 256 * 1024


class Storage(FileIO):
    """Files by their URLs, on whichever file systems a table's metadata names."""

    def __init__(self, open_files: Callable[[Location], FileSystem]) -> None:
        super().__init__()
        self._open_files = open_files
        self._opened: dict[Location, FileSystem] = {}
        self._recent: dict[str, bytes] = {}
        """The latest manifests. They never change, and the next commit reads them."""
        self._lock = threading.Lock()

    def new_input(self, location: str) -> InputFile:
        return _File(location, self)

    def new_output(self, location: str) -> OutputFile:
        return _File(location, self)

    def delete(self, location: str | InputFile | OutputFile) -> None:
        files, path = self.find(location if isinstance(location, str) else location.location)
        files.delete(path)

    def size(self, url: str) -> int | None:
        if (data := self._recent.get(url)) is not None:
            return len(data)
        files, path = self.find(url)
        return files.size(path)

    def exists(self, url: str) -> bool:
        return self.size(url) is not None

    def listed(self, directory: str) -> list[str]:
        files, path = self.find(directory)
        return [f"{directory}/{posixpath.basename(one.name)}" for one in files.entries(path)]

    def read(self, url: str) -> bytes:
        if (data := self._recent.get(url)) is not None:
            return data
        files, path = self.find(url)
        data = files.read(path, 0, _REMEMBERED_BYTES)
        if len(data) == _REMEMBERED_BYTES:
            data += files.read(path, len(data), (files.size(path) or len(data)) - len(data))
        return data

    def holds(self, url: str, data: bytes) -> bool:
        with suppress(FileNotFoundError):
            return self.read(url) == data
        return False

    def write(self, url: str, data: bytes) -> None:
        """Write a file whose name is new, and which nothing refers to yet."""
        files, path = self.find(url)
        if (stored := files.write(path, [data]) or files.size(path)) != len(data):
            raise Unavailable(f"{url} has {stored} of {len(data)} bytes")
        if url.endswith(".avro") and len(data) <= _REMEMBERED_BYTES:
            with self._lock:
                self._recent[url] = data
                if len(self._recent) > _REMEMBERED_FILES:
                    del self._recent[next(iter(self._recent))]

    def create(self, url: str, data: bytes) -> bool:
        """Make a whole file appear, unless another writer has taken its name."""
        files, path = self.find(url)
        if isinstance(files, CreatesAtomically):
            is_made = files.create(path, data)
        elif not (is_made := files.rename(draft := self._draft(url, data), path)):
            files.delete(draft)
        # A client that lost a reply and asked again finds its own file in the way.
        return is_made or self.holds(url, data)

    def overwrite(self, url: str, data: bytes) -> None:
        files, path = self.find(url)
        if isinstance(files, CreatesAtomically):
            files.write(path, [data])
        else:
            files.replace(self._draft(url, data), path)

    def close(self) -> None:
        for files in self._opened.values():
            files.close()

    def _draft(self, url: str, data: bytes) -> str:
        draft = f"{posixpath.dirname(url)}/{DRAFT_PREFIX}{secrets.token_hex(8)}.tmp"
        self.write(draft, data)
        return self.find(draft)[1]

    def files_below(self, location: Location) -> FileSystem:
        with self._lock:
            if location not in self._opened:
                self._opened[location] = self._open_files(location)
            return self._opened[location]

    def find(self, url: str) -> tuple[FileSystem, str]:
        """Return a file system that has the file, and the file's absolute path."""
        file = location_of(url)
        for known, files in list(self._opened.items()):
            if (known.scheme, known.authority) == (file.scheme, file.authority):
                return files, file.path
        table = re.sub("/metadata(/[^/]*)?$", "", file.path) or "/"
        return self.files_below(Location(file.scheme, file.authority, table)), file.path


def location_of(url: str) -> Location:
    """Iceberg's URLs are not percent-encoded, so their paths are taken as they stand."""
    found = re.fullmatch(r"(?:(\w+):(?://([^/]*))?)?(/.*)", url)
    try:
        if not found:
            return Location.parse(url)
        root = Location.parse(f"{found[1] or 'file'}://{found[2] or ''}/")
    except ValueError as error:
        raise NeedsAttention(f"the table has files at {url}: {error}") from None
    return Location(root.scheme, root.authority, found[3].rstrip("/") or "/")


def url_of(location: Location) -> str:
    return f"{location.scheme}://{location.authority}{location.path}".rstrip("/")


def storage_in(properties: dict[str, Any]) -> Storage:
    """What a catalog's `py-io-impl` names. pyiceberg calls it with the catalog's properties."""
    storage: Storage = properties[STORAGE_PROPERTY]
    return storage


class _File(InputFile, OutputFile):
    def __init__(self, url: str, storage: Storage) -> None:
        super().__init__(url)
        self._storage = storage

    def __len__(self) -> int:
        if (size := self._storage.size(self.location)) is None:
            raise FileNotFoundError(self.location)
        return size

    def exists(self) -> bool:
        return self._storage.exists(self.location)

    def open(self, seekable: bool = True) -> Any:
        return io.BytesIO(self._storage.read(self.location))

    def to_input_file(self) -> InputFile:
        return self

    def create(self, overwrite: bool = False) -> Any:
        return _Output(self.location, self._storage)


class _Output:
    """Gathers a file's bytes, and writes them when it is closed."""

    def __init__(self, url: str, storage: Storage) -> None:
        self._url = url
        self._storage = storage
        gathered = self._gathered = io.BytesIO()
        self.write, self.tell = gathered.write, gathered.tell

    def close(self) -> None:
        self._storage.write(self._url, self._gathered.getvalue())

    def __enter__(self) -> "_Output":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure is None:
            self.close()
