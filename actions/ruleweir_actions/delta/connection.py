"""Reaching a table's log on each file system, and what deltalake's errors mean."""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import orjson

from ruleweir.action import NeedsAttention, Unavailable
from ruleweir_actions.delta.log import DeltaLog
from ruleweir_actions.storage.hadoop import classify_error
from ruleweir_actions.storage.hdfs_rpc import hdfs_worker
from ruleweir_actions.storage.location import Location
from ruleweir_actions.storage.settings import FileSettings
from ruleweir_actions.storage.worker import SharedWorker
from ruleweir_actions.tables.format import Conflict

_WORKER = "ruleweir_actions.delta.worker"
_LONG_CALLS = {"merge": 60, "clean": 60, "files": 10, "commit": 4, "describe": 4}
"""How many times `ioTimeout` a call may take that can make many requests."""
_CONFLICT = re.compile(
    "concurrent|Metadata changed|Protocol changed|already exists|transaction: \\d+$", re.I
)
_STORAGE_FAULT = re.compile(
    "^(the client's process|OSError|\\w*(Timeout|Connection|gai)\\w*Error|HadoopSetupError)"
    "|object.?store|hdfs|Generic S3|IO error|os error|RPCError|GSSAPI",
    re.I,
)
_REFUSAL = re.compile("Permission denied|Read-only file system|403 Forbidden|AccessDenied")


class Connection:
    """Calls the methods of a `DeltaLog`: here for the local disk, and else in a worker."""

    def __init__(self, location: Location, settings: FileSettings) -> None:
        self.location, self._settings = location, settings
        self._local = DeltaLog(location.path, {})
        self._worker: SharedWorker | None = None
        self._aws: Any = None
        if location.scheme == "hdfs":
            # deltalake takes no keytab, but Kerberos itself can be told of one.
            keytab = settings.kerberos_keytab
            login = {"KRB5_CLIENT_KTNAME": str(keytab), "KRB5CCNAME": "MEMORY:"} if keytab else {}
            self._worker = hdfs_worker(_WORKER, location, settings, **login)
        elif location.scheme == "s3":
            import botocore.session

            # Credentials come from the same place as those for the data files.
            self._aws, variables = botocore.session.Session(), {"AWS_EC2_METADATA_DISABLED": "true"}
            variables |= {"SSL_CERT_FILE": str(settings.ca_file)} if settings.ca_file else {}
            self._worker = SharedWorker([_WORKER, location.authority, "null"], variables)

    def call(self, name: str, *arguments: Any) -> Any:
        if not self._worker:
            return self._call_here(name, arguments)
        seconds = self._settings.io_timeout / 1000 * _LONG_CALLS.get(name, 1)
        request = (self.location.path, self._s3_options() if self._aws else {}, name, *arguments)
        error, value = self._worker.call(self.location.url(), "call", request, seconds)
        if error:
            raise self._classified(error)
        return value

    def close(self) -> None:
        if self._worker:
            self._worker.close()

    def _call_here(self, name: str, arguments: tuple[Any, ...]) -> Any:
        try:
            value = getattr(self._local, name)(*arguments)
            if name in ("create", "add_columns", "commit", "merge"):
                first = 0 if name == "create" else arguments[0] + 1
                _sync(Path(self.location.path), first, with_data=name == "merge")
        except Exception as error:
            raise self._classified(f"{type(error).__name__}: {error}") from None
        return value

    def _classified(self, error: str) -> Exception:
        where, line = self.location.url(), " ".join(re.sub(r"\x1b\[\d+m|↳", "", error).split())
        line = line.partition(" at org.apache.")[0]  # The rest is a Java stack trace.
        summary = f"{where}: {line[:600]}"
        if error.startswith("CommitFailedError") and _CONFLICT.search(line):
            return Conflict(summary)
        if not _STORAGE_FAULT.search(line):
            return NeedsAttention(summary)
        if _REFUSAL.search(line):
            return NeedsAttention(f"{summary}. Let that user write to the table.")
        if self.location.scheme == "hdfs":
            return classify_error(where, line, has_keytab=bool(self._settings.kerberos_keytab))
        return Unavailable(summary)

    def _s3_options(self) -> dict[str, str]:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            found = self._aws.get_credentials()
            keys = found and found.get_frozen_credentials()
        except (BotoCoreError, ClientError) as error:
            raise Unavailable(f"{self.location.url()}: {error}") from None
        if not keys:
            raise Unavailable(f"{self.location.url()}: no AWS credentials were found")
        settings, variable = self._settings, os.environ.get
        url = (
            settings.s3_endpoint or variable("AWS_ENDPOINT_URL_S3") or variable("AWS_ENDPOINT_URL")
        )
        region = settings.s3_region or variable("AWS_REGION")
        options = {
            "AWS_ACCESS_KEY_ID": keys.access_key,
            "AWS_SECRET_ACCESS_KEY": keys.secret_key,
            "AWS_SESSION_TOKEN": keys.token,
            "AWS_REGION": region or self._aws.get_config_variable("region") or "us-east-1",
            "AWS_ENDPOINT_URL": url and (url if "://" in url else f"https://{url}"),
            "AWS_ALLOW_HTTP": url and url.startswith("http://") and "true",
        }
        return {name: value for name, value in options.items() if value}


def _sync(table: Path, version: int, *, with_data: bool) -> None:
    """Make the commits from this version on outlast a power cut, which deltalake does not."""
    log, paths = table / "_delta_log", set[Path]()
    while (entry := log / f"{version:020}.json").exists():
        for action in map(orjson.loads, entry.read_bytes().splitlines() if with_data else ()):
            if added := action.get("add") or action.get("cdc"):
                name = Path(unquote(added["path"]))
                paths |= {table / step for step in (name, *name.parents)}
        paths |= {entry, log} if version else {entry, log, table, table.parent}
        version += 1
    for path in sorted(paths, reverse=True):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
