"""`hdfs://`, through a worker process that actions with the same cluster and user share."""

from collections.abc import Iterable
from itertools import chain, pairwise
from typing import Any

import orjson

from ruleweir_actions.storage.filesystem import Attributes, Entry
from ruleweir_actions.storage.hadoop import classify_error, is_expired_ticket
from ruleweir_actions.storage.location import Location
from ruleweir_actions.storage.settings import FileSettings
from ruleweir_actions.storage.worker import SharedWorker


def hdfs_worker(
    module: str, location: Location, settings: FileSettings, **variables: str
) -> SharedWorker:
    """Return the process in which this module works on that cluster, as the rule's user."""
    given = {
        "config_dir": settings.hadoop_conf_dir,
        "principal": settings.kerberos_principal,
        "keytab": settings.kerberos_keytab,
        "user": settings.user,
    }
    options = orjson.dumps({name: str(value) for name, value in given.items() if value})
    variables |= {"HADOOP_USER_NAME": settings.user} if settings.user else {}
    return SharedWorker([module, location.authority, options.decode()], variables)


class HdfsFiles:
    # Closing a file often sleeps half a second for the DataNode's report. Overlap those sleeps.
    ahead = 15

    renames_atomically = True

    def __init__(self, location: Location, settings: FileSettings) -> None:
        self._location = location
        self._seconds = settings.io_timeout / 1000
        self._has_keytab = bool(settings.kerberos_keytab)
        self._worker = hdfs_worker("ruleweir_actions.storage.hdfs_worker", location, settings)

    def write(self, name: str, pieces: Iterable[bytes]) -> None:
        for at, (piece, following) in enumerate(pairwise(chain(pieces, [None]))):
            self._call("write", self._location.of(name), piece, at == 0, following is None)

    def size(self, name: str) -> int | None:
        size: int | None = self._call("size", self._location.of(name))
        return size

    def rename(self, name: str, new_name: str) -> bool:
        return bool(self._call("rename", self._location.of(name), self._location.of(new_name)))

    def replace(self, name: str, new_name: str) -> None:
        self._call("replace", self._location.of(name), self._location.of(new_name))

    def attributes(self, name: str) -> Attributes | None:
        found = self._call("attributes", self._location.of(name))
        return Attributes(*found) if found else None

    def set_attributes(self, name: str, attributes: Attributes) -> None:
        self._call("set_attributes", self._location.of(name), *attributes)

    def touch(self, name: str) -> None:
        self._call("touch", self._location.of(name))

    def read(self, name: str, offset: int, length: int) -> bytes:
        if (data := self._call("read", self._location.of(name), offset, length)) is None:
            raise FileNotFoundError(name)
        return bytes(data)

    def entries(self, directory: str = "", prefix: str = "") -> list[Entry]:
        found = self._call("entries", self._location.of(directory), prefix)
        return [Entry.within(directory, *one) for one in found]

    def remove_directory(self, name: str) -> bool:
        return bool(self._call("remove_directory", self._location.of(name)))

    def delete(self, name: str) -> None:
        self._call("delete", self._location.of(name))

    def close(self) -> None:
        self._worker.close()

    def _call(self, name: str, *arguments: Any) -> Any:
        error, value = self._worker.call(self._location.url(), name, arguments, self._seconds)
        if error:
            if self._has_keytab and is_expired_ticket(error):
                # While Kerberos holds the old ticket, it hides why renewing failed.
                self._worker.restart()
            raise classify_error(self._location.url(), error, has_keytab=self._has_keytab)
        return value
