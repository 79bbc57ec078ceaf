"""The files that upkeep may change, and those that it has to leave as they are."""

from collections.abc import Iterable, Iterator

from ruleweir.action import Context, NeedsAttention, Unavailable
from ruleweir.language.wording import plural
from ruleweir_actions.parquet.stored_files import OwnFile, could_be_ours, open_parquet, ours
from ruleweir_actions.storage.action import DRAFT_PREFIX
from ruleweir_actions.storage.filesystem import Entry, FileSystem

_NOTICE = "files-left-alone"
_MOST_NAMED = 5


class UnreadableFile(Exception):
    """A file's rows cannot all be carried over, so nothing has changed."""

    def __init__(self, name: str, reason: str | Exception) -> None:
        super().__init__(name, reason)
        self.name = name
        self.reason = reason


class Inventory:
    """Finds our own files among a dataset's, and keeps a list of those that cannot be used."""

    def __init__(self, files: FileSystem, context: Context, dataset: str) -> None:
        self._files = files
        self._context = context
        self._dataset = dataset
        self.faults: dict[str, str] = {}
        """Why each file that had to be left alone was, by its name."""
        self.outage: Unavailable | None = None
        """Set if one of them may be readable later, as when its DataNodes are down."""

    def own(self, entries: Iterable[Entry]) -> Iterator[OwnFile]:
        """Those that we committed, which leaves out other writers' files and copies of ours."""
        candidates = [entry for entry in entries if could_be_ours(entry.name)]
        # Where a rename is a copy, a run that still has a draft will copy it again.
        drafts = [] if self._files.renames_atomically else self._files.entries(prefix=DRAFT_PREFIX)
        unsettled = tuple(
            f"_{one.name.removeprefix(DRAFT_PREFIX).partition('.')[0]}.parquet" for one in drafts
        )
        for entry in candidates:
            if not entry.name.endswith(unsettled) and (file := self.inspect(entry)):
                yield file

    def inspect(self, entry: Entry) -> OwnFile | None:
        self._context.raise_if_cancelled()
        try:
            if file := open_parquet(self._files, entry):
                return ours(entry, file)
            self.note(UnreadableFile(entry.name, "its footer is damaged"))
        except (NeedsAttention, Unavailable) as error:
            self.note(UnreadableFile(entry.name, error))
        return None

    def note(self, fault: UnreadableFile) -> None:
        """Raises if the whole file system is down, and so the fault is not this file's."""
        if self._files.size(fault.name) is not None:
            self.faults[fault.name] = " ".join(str(fault.reason).split())[:200]
            if isinstance(fault.reason, Unavailable):
                self.outage = fault.reason

    def report(self, *, complete: bool = False) -> str:
        """Raises the notice, and returns words to end a result with.

        Only a `complete` look, at every file of the dataset, can end the notice.
        """
        if not self.faults:
            if complete:
                self._context.notices.clear(_NOTICE, self._dataset)
            return ""
        named = [f"{name} ({why})" for name, why in sorted(self.faults.items())[:_MOST_NAMED]]
        more = f" and {rest:,} more" if (rest := len(self.faults) - len(named)) else ""
        text = f"{plural(len(self.faults), 'file')} had to be left alone: {', '.join(named)}{more}"
        self._context.notices.report(
            _NOTICE,
            f"{text}. A query that reads such a file may fail. Restore each or move it away, and "
            "then run `ruleweir repair` for this rule.",
            self._dataset,
        )
        return f"; {text}"
