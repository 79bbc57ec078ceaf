"""What an action says about the files that its dataset or table holds now."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from ruleweir.action.context import Context


class StoredFile(NamedTuple):
    name: str
    """Its path below the dataset's location."""
    size: int
    partition: str = ""
    rows: int | None = None
    written_at: int | None = None


class Contents(NamedTuple):
    location: str
    files: Sequence[StoredFile]
    """All that a reader would read, whoever wrote them. They need no `rows` or `written_at`."""
    latest: Sequence[StoredFile]
    """The rule's newest files, newest first."""
    rescued: Mapping[str, int] = {}
    """How many values the `latest` files hold in `_rescued`, by JSON Pointer."""


@runtime_checkable
class ListsContents(Protocol):
    def contents(self, context: Context, count: int) -> Contents:
        """List what is stored now, with up to `count` of the newest files in detail."""
