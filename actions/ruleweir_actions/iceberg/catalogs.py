"""What keeps track of a table's current metadata: here, one of pyiceberg's catalogs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple, Protocol, cast

import requests
from pyiceberg import exceptions
from pyiceberg.catalog import Catalog as Client
from pyiceberg.catalog import load_catalog
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.update import AddSnapshotUpdate, TableRequirement, TableUpdate

from ruleweir.action import NeedsAttention, Unavailable
from ruleweir_actions.iceberg.file_io import STORAGE_PROPERTY, Storage, storage_in
from ruleweir_actions.iceberg.settings import IcebergSettings
from ruleweir_actions.tables.format import Conflict

_REFUSALS = (
    exceptions.BadRequestError,
    exceptions.ForbiddenError,
    exceptions.NoSuchIcebergTableError,
    exceptions.NoSuchPropertyException,
    exceptions.NotInstalledError,
    exceptions.OAuthError,
    exceptions.UnauthorizedError,
    requests.exceptions.SSLError,
    ImportError,
    ValueError,
)


class Blueprint(NamedTuple):
    """What a new table is made with."""

    schema: Schema
    spec: PartitionSpec
    properties: dict[str, str]


class Catalog(Protocol):
    """The catalog of one table. Several threads may call it at once."""

    def load(self) -> TableMetadata | None:
        """None if there is no such table."""

    def create(self, blueprint: Blueprint) -> None:
        """It is no error if another writer was first."""

    def commit(
        self,
        base: TableMetadata,
        requirements: tuple[TableRequirement, ...],
        updates: tuple[TableUpdate, ...],
    ) -> None:
        """After `Conflict` nothing has changed. After `Unavailable`, it may have."""

    def close(self) -> None: ...


class ServedCatalog:
    """A REST, Hive, Glue or SQL catalog. It connects on first use, and again after a failure."""

    def __init__(self, settings: IcebergSettings, url: str | None, storage: Storage) -> None:
        self._settings, self._name = settings, settings.table
        self._url, self._storage = url, storage
        self._client: Client | None = None
        self._table: Table | None = None
        self._lock = threading.Lock()

    def load(self) -> TableMetadata | None:
        with self._connected() as client:
            try:
                self._table = client.load_table(self._name)
            except exceptions.NoSuchIcebergTableError:
                raise
            except (exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError):
                return None
            return self._table.metadata

    def create(self, blueprint: Blueprint) -> None:
        with self._connected() as client:
            if not client.namespace_exists(namespace := Client.namespace_from(self._name)):
                client.create_namespace_if_not_exists(namespace)
            with suppress(exceptions.TableAlreadyExistsError):
                schema, spec, properties = blueprint
                client.create_table(self._name, schema, self._url, spec, properties=properties)

    def commit(
        self,
        base: TableMetadata,
        requirements: tuple[TableRequirement, ...],
        updates: tuple[TableUpdate, ...],
    ) -> None:
        with self._connected() as client:
            assert self._table
            try:
                after = client.commit_table(self._table, requirements, updates).metadata
            except exceptions.CommitFailedException as error:
                # A client or a proxy that repeats a request is refused because of its first one.
                after = client.load_table(self._name).metadata
                made = (one.snapshot for one in updates if isinstance(one, AddSnapshotUpdate))
                if not any(after.snapshot_by_id(one.snapshot_id) for one in made):
                    raise Conflict(f"{self._name}: {error}") from error
            except (ValueError, exceptions.NoSuchTableError) as error:
                # Another writer has expired the same snapshot, say, or taken the sequence number.
                raise Unavailable(f"{self._name}: {_first_line(error)}") from error
            Client._delete_old_metadata(self._storage, base, after)

    def close(self) -> None:
        if client := self._client:
            self._client = None
            client.close()

    @contextmanager
    def _connected(self) -> Iterator[Client]:
        if not self._lock.acquire(timeout=self._settings.io_timeout / 1000):
            raise Unavailable(f"the catalog of {self._name} has not answered an earlier call")
        try:
            self._client = self._client or self._connect()
            yield self._client
        except (Unavailable, NeedsAttention):
            raise
        except Exception as error:
            self.close()
            text = f"the catalog of {self._name}: {_first_line(error)}"
            if isinstance(error, _REFUSALS) or _is_denied_by_aws(error):
                raise NeedsAttention(f'{text}. Check "catalog" and "url".') from error
            raise Unavailable(text) from error
        finally:
            self._lock.release()

    def _connect(self) -> Client:
        properties: dict[str, Any] = {
            **self._settings.catalog,
            "py-io-impl": f"{storage_in.__module__}.{storage_in.__name__}",
            STORAGE_PROPERTY: self._storage,
            "snapshot-loading-mode": "all",  # A snapshot that we did not see would lose its files.
        }
        name = properties.pop("name", "default")
        if properties["type"].lower() == "rest":
            return _Rest(name, self._settings.io_timeout / 1000, properties)
        return load_catalog(name, **properties)


class _Rest(RestCatalog):
    """pyiceberg's client, with a time limit, and with our files whatever the server suggests."""

    def __init__(self, name: str, seconds: float, properties: dict[str, Any]) -> None:
        self._seconds, self._storage = seconds, storage_in(properties)
        super().__init__(name, **properties)

    def _create_session(self) -> requests.Session:
        session: Any = super()._create_session()
        session.request = partial(session.request, timeout=self._seconds)
        return cast(requests.Session, session)

    def _load_file_io(self, properties: Any = None, location: str | None = None) -> Storage:
        return self._storage


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:300].rstrip(".") or type(error).__name__


def _is_denied_by_aws(error: Exception) -> bool:
    answer = getattr(error, "response", None)
    code = answer.get("Error", {}).get("Code", "") if isinstance(answer, dict) else ""
    return code.startswith(("AccessDenied", "InvalidInput", "UnrecognizedClient"))
