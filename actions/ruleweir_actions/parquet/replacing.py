"""`mode: replace`: the files that a rule made from some source partitions give way to newer ones.

A file's name holds a tag for its sources and the id of its run. The state says, for each tag, which
run is the latest and which directories have had its files. That is stored before any file is
revealed, so a commit that is repeated after a crash finds all that it has to remove.
"""

import hashlib
import posixpath
import re
from collections.abc import Iterable, Sequence

import msgspec

from ruleweir.action import Context, SharedState
from ruleweir_actions.parquet.settings import ParquetSettings
from ruleweir_actions.storage.action import FileWritingAction
from ruleweir_actions.storage.filesystem import Entry

_TAGGED = re.compile(r"(-r[0-9a-f]{20})_([^/]+)\.parquet$")
ANY_FILE = "*"
"""With a tag after it, this names a partition in a dataset that has no directories."""


class _Latest(msgspec.Struct, frozen=True):
    read_at: int = 0
    run: str = ""
    directories: list[str] = []


class Replacement(msgspec.Struct, frozen=True):
    """What a commit replaces. The new files have the first of the tags."""

    tags: list[str]
    read_at: int

    @classmethod
    def of(cls, context: Context) -> "Replacement":
        return cls(
            [tag_for(context, source) for source in context.sources], context.sources_read_at
        )


def tag_for(context: Context, source: str) -> str:
    return (
        "-r" + hashlib.blake2b(f"{context.rule_key}\0{source}".encode(), digest_size=10).hexdigest()
    )


def tag_in(name: str) -> str:
    """The tag in a file's name. It is empty unless a later run may replace the file."""
    return found[1] if (found := _TAGGED.search(name)) else ""


class Replacer:
    """Call `begin`, reveal the new files, and call `finish`, all under the dataset's lock."""

    def __init__(self, action: FileWritingAction[ParquetSettings], state: SharedState) -> None:
        self._files, self._state = action.files, state
        self._prefix = f"replaced:{action.location.identity}:"

    def begin(self, replacement: Replacement, run: str, directories: Iterable[str]) -> bool:
        """False if a run that read the sources later has come first. Nothing has changed then."""
        stored = [self._load(tag) for tag in replacement.tags]
        if any(latest.read_at > replacement.read_at for _, latest in stored):
            return False
        for tag, (version, latest) in zip(replacement.tags, stored, strict=True):
            added = directories if tag == replacement.tags[0] else ()
            new = _Latest(replacement.read_at, run, sorted({*latest.directories, *added}))
            if new != latest:
                self._state.save(self._prefix + tag, version, new)
        return True

    def directories(self, replacement: Replacement) -> dict[str, list[str]]:
        """For each tag that has had files, the directories that they were in."""
        found = {tag: self._load(tag)[1].directories for tag in replacement.tags}
        return {tag: directories for tag, directories in found.items() if directories}

    def finish(self, replacement: Replacement, run: str, directories: Iterable[str]) -> None:
        """Remove the files of earlier runs from these directories."""
        tags = set(replacement.tags)
        for directory in directories:
            for entry in self._files.entries(directory):
                if tag_in(entry.name) in tags and not _is_of(entry.name, run):
                    self._files.delete(entry.name)

    def without_replaced(self, entries: Sequence[Entry]) -> list[Entry]:
        """Leave out the files of one directory that a crash has left beside their successor."""
        runs = {tag: self._load(tag)[1].run for tag in {tag_in(one.name) for one in entries} if tag}
        tagged = [(one, runs[tag]) for one in entries if (tag := tag_in(one.name))]
        revealed = {run for one, run in tagged if _is_of(one.name, run)}
        replaced = {one for one, run in tagged if run in revealed and not _is_of(one.name, run)}
        return [one for one in entries if one not in replaced]

    def _load(self, tag: str) -> tuple[int, _Latest]:
        version, stored = self._state.load(self._prefix + tag)
        return version, msgspec.convert(stored or {}, _Latest)


def _is_of(name: str, run: str) -> bool:
    found = _TAGGED.search(posixpath.basename(name))
    return bool(found and found[2].startswith(f"{run}-"))
