"""Reaching a table's log, and what deltalake's errors mean."""

from typing import Any

from ruleweir.action import NeedsAttention
from ruleweir_actions.delta.log import DeltaLog
from ruleweir_actions.storage.location import Location
from ruleweir_actions.storage.settings import FileSettings
from ruleweir_actions.tables.format import Conflict


class Connection:
    def __init__(self, location: Location, settings: FileSettings) -> None:
        self.location = location
        self._log = DeltaLog(location.url(), {})

    def call(self, name: str, *arguments: Any) -> Any:
        if self.location.scheme != "file":
            raise NeedsAttention("Delta tables are written only to the local disk.")
        try:
            return getattr(self._log, name)(*arguments)
        except Exception as error:
            kind = Conflict if type(error).__name__ == "CommitFailedError" else NeedsAttention
            raise kind(f"{self.location.url()}: {error}") from None

    def change(self, name: str, *arguments: Any) -> Any:
        return self.call(name, *arguments)

    def close(self) -> None:
        pass
