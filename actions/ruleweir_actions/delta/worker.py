"""The process in which deltalake works on HDFS or S3, with the cluster's settings as arguments."""

import sys
import threading
from typing import Any
from urllib.parse import quote

import orjson

from ruleweir_actions.delta.log import DeltaLog
from ruleweir_actions.storage.serving import serve


class Operations:
    def __init__(self, authority: str, hadoop: dict[str, str] | None) -> None:
        self._authority, self._hadoop = authority, hadoop
        self._lock = threading.Lock()
        self._logs: dict[str, tuple[dict[str, str], DeltaLog]] = {}

    def call(self, path: str, options: dict[str, str], name: str, *arguments: Any) -> Any:
        """A table is opened again if its options, such as its credentials, have changed."""
        with self._lock:
            if path not in self._logs or self._logs[path][0] != options:
                self._logs[path] = options, self._open(quote(path), options)
            log = self._logs[path][1]
        return getattr(log, name)(*arguments)

    def _open(self, path: str, options: dict[str, str]) -> DeltaLog:
        if self._hadoop is None:
            return DeltaLog(f"s3://{self._authority}{path}", options)
        from ruleweir_actions.storage.namenodes import connect

        given = {name: value for name, value in self._hadoop.items() if name != "user"}
        found = connect(self._authority, **given)
        return DeltaLog(found.url.rstrip("/") + path, found.settings)


if __name__ == "__main__":
    serve(Operations(sys.argv[1], orjson.loads(sys.argv[2])))
