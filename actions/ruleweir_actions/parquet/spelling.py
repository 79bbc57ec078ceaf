"""Which spelling a dataset's directories have, and the change from the earlier one to Hive's.

One dataset has one spelling, since readers refuse a mixture. The state holds a phase: `earlier`
until someone runs `repair`, `renaming` until no directory has that spelling, and then `hive`.
"""

import posixpath
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from itertools import count

from ruleweir.action import Context, NeedsAttention, SharedState, Unavailable
from ruleweir.records.partitioning.names import in_earlier_spelling, in_hive_spelling
from ruleweir_actions.parquet.settings import ParquetSettings
from ruleweir_actions.storage.action import FileWritingAction

_NOTICE = "partition-spelling"


class DirectorySpelling:
    """`locked` gives the lock that everything takes which moves or replaces a dataset's files."""

    def __init__(
        self,
        action: FileWritingAction[ParquetSettings],
        locked: Callable[[Context], AbstractContextManager[None]],
    ) -> None:
        parts = action.settings.partition_by
        self._action = action
        self._files = action.files
        self._locked = locked
        self._key = f"spelling:{action.location.identity}"
        self._names = [name for part in parts for name in part.names]
        self._can_differ = any(part.field or part.name != part.name.lower() for part in parts)
        self._seen: tuple[SharedState | None, str] = (None, "")

    def is_earlier(self, context: Context) -> bool:
        return self._phase(context) == "earlier"

    def current(self, context: Context) -> Callable[[str], str]:
        """A function that gives a directory, in either spelling, the one that the dataset has."""
        return self.earlier if self.is_earlier(context) else in_hive_spelling

    def earlier(self, directory: str) -> str:
        if not self._can_differ:
            return directory
        return in_earlier_spelling(in_hive_spelling(directory), self._names)

    def catch_up(self, context: Context, written: Iterable[str]) -> None:
        """Rename these directories too, if a repair has begun since their names were chosen."""
        if any(in_hive_spelling(one) != one for one in written) and not self.is_earlier(context):
            self.rename(context)

    def resume(self, context: Context) -> None:
        """Finish a renaming that a crash cut short."""
        if self._phase(context) == "renaming":
            self.rename(context)

    def rename(self, context: Context) -> int:
        """Give every directory Hive's spelling, and return how many had the other."""
        if not self._can_differ:
            return 0
        renamed = 0
        with self._locked(context):
            # Writers switch first. One that was too early to notice calls `catch_up`.
            self._set_phase(context, "renaming")
            while outdated := list(self._outdated("")):
                for directory in outdated:
                    context.raise_if_cancelled()
                    self._move(directory, in_hive_spelling(directory))
                renamed += len(outdated)
            self._set_phase(context, "hive")
        context.notices.clear(_NOTICE, self._dataset(context))
        return renamed

    def _phase(self, context: Context) -> str:
        state = context.state
        if not self._can_differ or (self._seen[0] is state and self._seen[1] == "hive"):
            return "hive"
        version, phase = state.load(self._key)
        # The directories decide, at first and whenever a stored `earlier` may be out of date.
        if phase is None or (phase == "earlier" and self._seen[0] is not state):
            example = next(self._outdated(""), None)
            found = "earlier" if example else "hive"
            if found != phase and not state.save(self._key, version, found):
                return self._phase(context)
            phase = found
            self._report(context, example)
        self._seen = (state, phase)
        return str(phase)

    def _set_phase(self, context: Context, phase: str) -> None:
        while not context.state.save(self._key, context.state.load(self._key)[0], phase):
            pass
        self._seen = (context.state, phase)

    def _report(self, context: Context, example: str | None) -> None:
        if example is None:
            return context.notices.clear(_NOTICE, self._dataset(context))
        return context.notices.report(
            _NOTICE,
            f'Hive and Trino miss the rows in directories such as "{example}", which they spell '
            f'"{in_hive_spelling(example)}". Run `ruleweir repair` for this rule to rename them, '
            "and then register the table's partitions again.",
            self._dataset(context),
        )

    def _outdated(self, directory: str) -> Iterator[str]:
        """The outermost directories that Hive would spell otherwise."""
        depth, names = directory.count("/") + bool(directory), set(map(str.lower, self._names))
        for entry in self._files.entries(directory) if depth < len(names) else ():
            name, sign, _ = posixpath.basename(entry.name).partition("=")
            if entry.is_directory and sign and name.lower() in names:
                if in_hive_spelling(entry.name) == entry.name:
                    yield from self._outdated(entry.name)
                else:
                    yield entry.name

    def _move(self, directory: str, target: str) -> None:
        """Each step leaves every row in one place, or on S3 in two until the step is repeated."""
        if self._files.renames_atomically:
            # This is refused if a writer has already put a file in the target.
            with suppress(NeedsAttention, Unavailable):
                return self._files.replace(directory, target)
        # `_SUCCESS` goes last, so that it never vouches for half of a partition.
        entries = sorted(self._files.entries(directory), key=lambda e: e.name.endswith("_SUCCESS"))
        for entry in entries:
            new_name = posixpath.join(target, posixpath.basename(entry.name))
            if entry.is_directory:
                self._move(entry.name, new_name)
            elif entry.size:
                self._move_file(entry.name, new_name)
            else:
                self._files.touch(new_name)
                self._files.delete(entry.name)
        if not self._files.remove_directory(directory) and not entries:
            self._check_gone(directory)
        return None

    def _move_file(self, name: str, new_name: str) -> None:
        stem, extension = posixpath.splitext(new_name)
        for attempt in count(1):
            if self._files.rename(name, new_name) or self._files.size(name) is None:
                return
            if self._files.size(new_name) is None:
                raise Unavailable(f"{self._action.location.url(name)} could not be renamed")
            new_name = f"{stem}-{attempt}{extension}"

    def _check_gone(self, directory: str) -> None:
        siblings = self._files.entries(posixpath.dirname(directory))
        if any(one.name == directory for one in siblings) and not self._files.entries(directory):
            url = self._action.location.url(directory)
            raise NeedsAttention(f"{url} is empty, and cannot be removed. Remove it yourself.")

    def _dataset(self, context: Context) -> str:
        return self._action.datasets(self._action.settings, context.rule)[0]
