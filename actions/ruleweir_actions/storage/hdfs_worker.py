"""A process that talks to one HDFS cluster as one user.

hdfs-native reads the user from the environment at every connect, and its calls cannot be
interrupted. A process fixes the first and can be ended for the second.
"""

import os
import sys
import threading
from contextlib import suppress

import orjson
from hdfs_native import Client, FileWriter, WriteOptions

from ruleweir_actions.storage.hadoop_config import HadoopSetupError
from ruleweir_actions.storage.namenodes import Connection, connect
from ruleweir_actions.storage.serving import serve

_UNCHANGED = 2**64 - 1
"""The time -1, which the NameNode leaves alone, in the client's unsigned form."""


class Operations:
    def __init__(self, authority: str, options: dict[str, str]) -> None:
        self._authority = authority
        self._unconfirmed_user = options.pop("user", "")
        self._options = options
        self._connected: Connection | None = None
        self._connecting = threading.Lock()
        self._open: dict[str, FileWriter] = {}

    @property
    def _connection(self) -> Connection:
        with self._connecting:
            self._connected = self._connected or connect(self._authority, **self._options)
            return self._connected

    @property
    def _client(self) -> Client:
        return self._connection.client

    def write(self, path: str, piece: bytes, first: bool, last: bool) -> None:
        file = self._create(path) if first else self._open.pop(path)
        file.write(piece)
        if last:
            file.close()
        else:
            self._open[path] = file

    def size(self, path: str) -> int | None:
        with suppress(FileNotFoundError):
            return int(self._client.get_file_info(path).length)
        return None

    def rename(self, path: str, new_path: str) -> bool:
        try:
            self._client.rename(path, new_path, overwrite=False)
        except FileExistsError:
            return False
        except FileNotFoundError:
            if self.size(path) is None:
                return False
            self._make_parents(new_path)
            return self.rename(path, new_path)
        except RuntimeError:
            if self.size(new_path) is None:
                raise
            return False  # A directory has that name.
        return True

    def replace(self, path: str, new_path: str) -> None:
        self._client.rename(path, new_path, overwrite=True)

    def attributes(self, path: str) -> tuple[int, str, str, int] | None:
        with suppress(FileNotFoundError):
            found = self._client.get_file_info(path)
            modified_ns = found.modification_time * 10**6
            return found.permission & 0o777, found.owner, found.group, modified_ns
        return None

    def set_attributes(self, path: str, mode: int, owner: str, group: str, time_ns: int) -> None:
        self._client.set_permission(path, mode)
        self._client.set_times(path, time_ns // 10**6, _UNCHANGED)
        try:
            self._client.set_owner(path, group=group)
            self._client.set_owner(path, owner=owner)
        except Exception as error:
            if "AccessControlException" not in str(error) and type(error) is not PermissionError:
                raise

    def touch(self, path: str) -> None:
        with suppress(FileExistsError):
            self._create(path).close()

    def read(self, path: str, offset: int, length: int) -> bytes | None:
        with suppress(FileNotFoundError):
            file = self._client.read(path)
            length = min(length, len(file) - offset)
            return file.read_range(offset, length) if length > 0 else b""
        return None

    def entries(self, directory: str, prefix: str) -> list[tuple[str, int, bool]]:
        with suppress(FileNotFoundError):
            found = (one for one in self._client.list_status(directory) if one.path != directory)
            named = ((os.path.basename(one.path), one.length, one.isdir) for one in found)
            return [entry for entry in named if entry[0].startswith(prefix)]
        return []

    def remove_directory(self, path: str) -> bool:
        return not self.entries(path, "") and self._client.delete(path, recursive=False)

    def delete(self, path: str) -> None:
        if file := self._open.pop(path, None):
            with suppress(Exception):
                file.close()
        self._client.delete(path)

    def _create(self, path: str) -> FileWriter:
        # Parents that the NameNode makes by itself copy the mode of the one above, with no umask.
        options = WriteOptions(permission=0o666 & ~self._connection.umask, create_parent=False)
        try:
            file = self._client.create(path, options)
        except FileNotFoundError:
            self._make_parents(path)
            file = self._client.create(path, options)
        if (user := self._unconfirmed_user) and self._connection.uses_kerberos:
            # Only the cluster knows which user it takes a principal for.
            if (owner := self._client.get_file_info(path).owner) != user:
                file.close()
                self._client.delete(path)
                raise HadoopSetupError(
                    f'under Kerberos the files belong to the principal\'s user, "{owner}", and not '
                    f'to "{user}". Remove "hadoop_user_name", or use that user\'s principal.'
                )
            self._unconfirmed_user = ""
        return file

    def _make_parents(self, path: str) -> None:
        mode = 0o777 & ~self._connection.umask
        self._client.mkdirs(os.path.dirname(path), mode, create_parent=True)


if __name__ == "__main__":
    serve(Operations(sys.argv[1], orjson.loads(sys.argv[2])))
