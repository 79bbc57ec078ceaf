"""Telling which of a directory's files are the newest, and describing them."""

import re
from collections.abc import Iterable

from ruleweir.action import StoredFile
from ruleweir_actions.storage.filesystem import Entry, FileSystem
from ruleweir_actions.storage.naming import in_name

_EPOC = re.compile(r"(?<!\d)\d{13}(?!\d)")


def newest_first(entries: Iterable[Entry], rule: str) -> list[Entry]:
    """Sort files by the time in their names. Those that are named after the rule come first."""
    word = in_name(rule).casefold()

    def recency(entry: Entry) -> tuple[bool, int, str, str]:
        base = entry.name.rpartition("/")[2]
        return word in base.casefold(), _time_in(entry) or 0, base, entry.name

    return sorted(entries, key=recency, reverse=True)


def listed(entry: Entry) -> StoredFile:
    return StoredFile(entry.name, entry.size, entry.name.rpartition("/")[0])


def detailed(files: FileSystem, entry: Entry, rows: int | None = None) -> StoredFile:
    """Describe a file with its modification time or, where there is none, the time in its name."""
    attributes = files.attributes(entry.name)
    written_at = attributes.modified_ns // 10**6 if attributes else _time_in(entry)
    return listed(entry)._replace(rows=rows, written_at=written_at)


def _time_in(entry: Entry) -> int | None:
    found = _EPOC.search(entry.name.rpartition("/")[2])
    return int(found[0]) if found else None
