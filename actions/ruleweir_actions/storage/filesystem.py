"""The few calls that a commit needs of a file system."""

import posixpath
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import msgspec


class Entry(NamedTuple):
    name: str
    size: int
    is_directory: bool

    @classmethod
    def within(cls, directory: str, name: str, size: int, is_directory: bool) -> "Entry":
        return cls(posixpath.join(directory, name), size, is_directory)


class Attributes(NamedTuple):
    """Who may read a file, and when it was last changed."""

    mode: int
    owner: str
    group: str
    modified_ns: int


class FileSystem(Protocol):
    """The files below one directory, to which all names are relative.

    Every call has a time limit. An outage raises `Unavailable`, and a refusal `NeedsAttention`.
    """

    ahead: int
    """How many files are worth writing at once."""

    renames_atomically: bool

    def write(self, name: str, pieces: Iterable[bytes]) -> int | None:
        """Create a new file and any missing parents, and close it durably.

        Returns its size as stored, if that can be had without another request.
        """

    def size(self, name: str) -> int | None:
        """None if nothing has that name."""

    def rename(self, name: str, new_name: str) -> bool:
        """It makes missing parents. False if the name is missing or the new one is taken."""

    def replace(self, name: str, new_name: str) -> None:
        """Rename over a file, in one step."""

    def attributes(self, name: str) -> Attributes | None:
        """None if the file is gone, or if files here have none that can be set."""

    def set_attributes(self, name: str, attributes: Attributes) -> None:
        """The owner and the group are set as far as this user is allowed to."""

    def touch(self, name: str) -> None:
        """Make an empty file, unless there is one."""

    def read(self, name: str, offset: int, length: int) -> bytes:
        """Raises FileNotFoundError if it is gone."""

    def entries(self, directory: str = "", prefix: str = "") -> list[Entry]:
        """What a directory holds whose name begins so. Nothing, if it does not exist."""

    def remove_directory(self, name: str) -> bool:
        """False unless it was empty."""

    def delete(self, name: str) -> None:
        """A file that is already gone is no error."""

    def close(self) -> None: ...


@runtime_checkable
class CreatesAtomically(Protocol):
    """A store in which a small file appears whole, so that it needs no rename."""

    def create(self, name: str, data: bytes) -> bool:
        """False if the name is taken. Of several writers, only one succeeds."""


@runtime_checkable
class SharesSyncs(Protocol):
    """A file system on which many files cost less together than one by one."""

    def write_all(self, files: Sequence[tuple[str, bytes]]) -> list[int]:
        """Do what `write` does for each name and its content."""

    def rename_all(self, names: Sequence[tuple[str, str]]) -> int:
        """Rename in order until one is refused, as `rename` may be. Returns how many were not."""


class Upload(msgspec.Struct, frozen=True, omit_defaults=True):
    """A whole file that an object store holds out of sight, under its final name."""

    name: str
    id: str
    parts: list[str]
    began: int
    """In seconds since 1970."""
    has_twin: bool = False
    """The request that began it was repeated, so the store may hold a second, empty upload."""


class Uploads(Protocol):
    """What an object store offers in place of a rename."""

    def begin(self, name: str, pieces: Iterable[bytes], owner: str) -> Upload:
        """Send all of a file. Two uploads with one name and one owner hold the same rows."""

    def complete(self, uploads: list[Upload], owner: str, *, sweep: bool) -> None:
        """Show each file, never in place of another. A repeat does no harm.

        With `sweep`, other uploads to those names are dropped. Raises `Expired` if the store has
        dropped one of these.
        """

    def abort(self, upload: Upload) -> None: ...

    def abort_all(self, name: str) -> None:
        """Drop every upload to that name."""


@runtime_checkable
class ObjectStore(Protocol):
    @property
    def uploads(self) -> Uploads: ...
