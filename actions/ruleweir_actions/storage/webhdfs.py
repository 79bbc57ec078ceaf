"""`webhdfs://` and `swebhdfs://`."""

import os
import posixpath
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from urllib.parse import parse_qsl, urlencode, urlsplit
from xml.etree import ElementTree

import requests
from hdfs import HdfsError, InsecureClient
from requests.adapters import HTTPAdapter

from ruleweir.action import NeedsAttention, Unavailable
from ruleweir_actions.storage.filesystem import Attributes, Entry
from ruleweir_actions.storage.hadoop import classify_error
from ruleweir_actions.storage.hadoop_config import UMASK, HadoopSetupError, read_config, umask_of
from ruleweir_actions.storage.location import Location
from ruleweir_actions.storage.settings import FileSettings


class _Client(InsecureClient):  # type: ignore[misc]
    def resolve(self, hdfs_path: str) -> str:
        return hdfs_path  # The library would expand `#LATEST`. Here a path is only a path.


class WebHdfsFiles:
    ahead = 15
    renames_atomically = True

    def __init__(self, location: Location, settings: FileSettings) -> None:
        self._location = location
        self._seconds = settings.io_timeout / 1000
        self._config_dir = settings.hadoop_conf_dir
        self._session = requests.Session()
        for protocol in ("http://", "https://"):
            self._session.mount(protocol, HTTPAdapter(pool_maxsize=32))
        self._session.hooks["response"].append(self._keep_percent_signs)
        self._decodes_twice: bool | None = None
        if settings.ca_file:
            # Without this, a bundle named in the environment would take the file's place.
            self._session.verify, self._session.trust_env = str(settings.ca_file), False
        protocol = "https" if location.scheme == "swebhdfs" else "http"
        self._client = _Client(
            ";".join(f"{protocol}://{node}" for node in location.authority.split(",")),
            user=settings.user or os.environ.get("HADOOP_USER_NAME"),
            timeout=self._seconds,
            session=self._session,
        )

    def write(self, name: str, pieces: Iterable[bytes]) -> None:
        rest, failures = iter(pieces), list[Exception]()
        head = next(rest)  # Before the request, so that no connection idles while it is made.

        def body() -> Iterator[bytes]:
            """It always ends well. Cut off, a DataNode may make the file after it was deleted."""
            yield head
            try:
                yield from rest
            except Exception as error:
                failures.append(error)

        with self._translated():
            self._make_parents(name)
            self._client.write(self._location.of(name), body(), permission=self._mode(0o666))
        if failures:
            raise failures.pop()

    def size(self, name: str) -> int | None:
        # With `strict=False` the library would also answer None to a refusal.
        with self._translated(missing_ok=True):
            return int(self._client.status(self._location.of(name))["length"])
        return None

    def rename(self, name: str, new_name: str) -> bool:
        # Onto a directory, WebHDFS would move the file inside it.
        if self.size(new_name) is not None:
            return False
        if posixpath.dirname(new_name):
            if self.size(name) is None:
                return False
            with self._translated():
                self._make_parents(new_name)
        with self._translated():
            try:
                self._client.rename(self._location.of(name), self._location.of(new_name))
            except HdfsError as error:
                if not str(error.message).startswith("Unable to rename"):
                    raise
                return False
        return True

    def replace(self, name: str, new_name: str) -> None:
        with self._translated():
            # The library's own rename takes no options.
            self._client._rename(
                self._location.of(name),
                destination=self._location.of(new_name),
                renameoptions="OVERWRITE",
            )

    def attributes(self, name: str) -> Attributes | None:
        with self._translated(missing_ok=True):
            found = self._client.status(self._location.of(name))
            mode, modified = int(found["permission"], 8), found["modificationTime"] * 10**6
            return Attributes(mode, found["owner"], found["group"], modified)
        return None

    def set_attributes(self, name: str, attributes: Attributes) -> None:
        path = self._location.of(name)
        with self._translated():
            self._client.set_permission(path, f"{attributes.mode:o}")
            self._client.set_times(path, modification_time=attributes.modified_ns // 10**6)
            try:
                self._client.set_owner(path, group=attributes.group)
                self._client.set_owner(path, owner=attributes.owner)
            except HdfsError as error:
                if error.exception != "AccessControlException":
                    raise

    def touch(self, name: str) -> None:
        if self.size(name) is None:
            with self._translated():
                self._make_parents(name)
                path, mode = self._location.of(name), self._mode(0o666)
                self._client.write(path, b"", overwrite=True, permission=mode)

    def read(self, name: str, offset: int, length: int) -> bytes:
        with self._translated(missing_ok=True):
            return bytes(
                self._client._open(self._location.of(name), offset=offset, length=length).content
            )
        raise FileNotFoundError(name)

    def entries(self, directory: str = "", prefix: str = "") -> list[Entry]:
        with self._translated(missing_ok=True):
            found = self._client._list_status(self._location.of(directory)).json()
            return [
                Entry.within(
                    directory, one["pathSuffix"], one["length"], one["type"] == "DIRECTORY"
                )
                for one in found["FileStatuses"]["FileStatus"]
                if one["pathSuffix"] and one["pathSuffix"].startswith(prefix)
            ]
        return []

    def remove_directory(self, name: str) -> bool:
        with self._translated():
            return not self.entries(name) and bool(self._client.delete(self._location.of(name)))

    def delete(self, name: str) -> None:
        with self._translated():
            self._client.delete(self._location.of(name))

    def close(self) -> None:
        self._session.close()

    def _make_parents(self, name: str) -> None:
        """Parents that the NameNode makes by itself copy the mode of the one above."""
        self._client.makedirs(posixpath.dirname(self._location.of(name)), self._mode(0o777))

    def _mode(self, widest: int) -> str:
        return f"{widest & ~self._umask:o}"

    @cached_property
    def _umask(self) -> int:
        """WebHDFS leaves the umask to its client. Hadoop's files give it, or else the NameNode."""
        config = read_config(self._config_dir)
        return umask_of(config if UMASK in config else self._published_config())

    def _published_config(self) -> dict[str, str]:
        """The settings on the NameNode's `/conf` page. A gateway in front of it may have none."""
        self._client.status("/", strict=False)  # This puts a NameNode that answers first.
        page = self._session.get(
            f"{self._client._urls[0]}/conf",
            headers={"Accept": "application/xml"},
            timeout=self._seconds,
        )
        if page.status_code >= 500:
            page.raise_for_status()
        with suppress(ElementTree.ParseError):
            found = ElementTree.fromstring(page.content).iter("property")
            return {one.findtext("name", ""): one.findtext("value", "").strip() for one in found}
        return {}

    def _keep_percent_signs(self, response: requests.Response, **_: object) -> None:
        """Some DataNodes decode a path twice, so that `%2F` in a partition's name becomes `/`."""
        target = urlsplit(response.headers.get("location", ""))
        if not response.is_redirect or "%25" not in target.path:
            return
        if self._decodes_twice is None:
            query = urlencode(dict(parse_qsl(target.query)) | {"op": "OPEN"})
            probe = target._replace(path="/webhdfs/v1/ruleweir-absent-%2541", query=query)
            answer = self._session.get(probe.geturl(), timeout=self._seconds).text
            if "ruleweir-absent-" not in answer:
                raise Unavailable(f"{self._location.url()}: a DataNode answered {answer[:200]}")
            self._decodes_twice = "ruleweir-absent-A" in answer
        if self._decodes_twice:
            path = target.path.replace("%", "%25")
            response.headers["location"] = target._replace(path=path).geturl()

    @contextmanager
    def _translated(self, *, missing_ok: bool = False) -> Iterator[None]:
        where = self._location.url()
        try:
            yield
        except HadoopSetupError as error:
            raise NeedsAttention(f"{where}: {error}") from None
        except HdfsError as error:
            if missing_ok and error.exception == "FileNotFoundException":
                return
            if str(error.message).startswith("Authentication failure"):
                raise NeedsAttention(f"{where}: {error.message}") from error
            if "Hadoop IPC port" in str(error.message):
                raise NeedsAttention(f"{where}: that is the RPC port. Use hdfs://.") from error
            kind = f"{error.exception}: " if error.exception else ""
            raise classify_error(where, f"{kind}{error.message}") from error
        except requests.Timeout:
            raise Unavailable(f"{where}: no answer in {self._seconds:g} s") from None
        except requests.exceptions.SSLError as error:
            raise Unavailable(f"{where}: TLS failed: {error}") from error
        except requests.RequestException as error:
            raise Unavailable(f"{where}: cannot be reached ({type(error).__name__})") from error
