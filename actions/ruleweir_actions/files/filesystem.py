"""The few calls that a commit needs of a file system."""

import posixpath
from collections.abc import Iterable
from typing import NamedTuple, Protocol

from ruleweir_actions.files.location import Location
from ruleweir_actions.files.settings import FileSettings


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
    """Names are relative to one directory.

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


def open_filesystem(location: Location, settings: FileSettings) -> FileSystem:
    if location.scheme == "file":
        from ruleweir_actions.files.local import LocalFiles

        return LocalFiles(location, settings)
    if location.scheme == "hdfs":
        from ruleweir_actions.files.hdfs_rpc import HdfsFiles

        return HdfsFiles(location, settings)
    if location.scheme == "s3":
        from ruleweir_actions.files.s3 import S3Files

        return S3Files(location, settings)
    from ruleweir_actions.files.webhdfs import WebHdfsFiles

    return WebHdfsFiles(location, settings)
