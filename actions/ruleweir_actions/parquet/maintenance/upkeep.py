"""Compacting and expiring the files that one rule has written."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ruleweir.action import Context, NeedsAttention
from ruleweir.language.wording import plural
from ruleweir.records.partitioning.spec import Part
from ruleweir_actions.parquet.dataset import StoredSchema
from ruleweir_actions.parquet.encode.encoder import Encoder
from ruleweir_actions.parquet.maintenance import retyping
from ruleweir_actions.parquet.maintenance.inventory import Inventory, UnreadableFile
from ruleweir_actions.parquet.maintenance.swapping import Swapper
from ruleweir_actions.parquet.replacing import tag_in
from ruleweir_actions.parquet.settings import ParquetSettings
from ruleweir_actions.parquet.stored_files import OwnFile, data_files
from ruleweir_actions.storage.action import FileWritingAction
from ruleweir_actions.storage.filesystem import Attributes, Entry

_MOST_MERGED = 2000
_UNITS_FINEST_FIRST = ("minute", "hour", "day", "month", "year")


class _Source(NamedTuple):
    """A file that may be merged, with its mode, owner and time."""

    file: OwnFile
    attributes: Attributes | None

    @property
    def access(self) -> tuple[int, str] | None:
        return (self.attributes.mode, self.attributes.group) if self.attributes else None


class Upkeep:
    """One call of `compact` or `expire` on a dataset."""

    def __init__(
        self,
        action: FileWritingAction[ParquetSettings],
        schema: StoredSchema,
        encoder: Encoder,
        context: Context,
    ) -> None:
        self._action = action
        self._files = action.files
        self._schema = schema
        self._context = context
        self._state = context.state
        (dataset,) = action.datasets(action.settings, context.rule)
        self._inventory = Inventory(action.files, context, dataset)
        self._swapper = Swapper(action, encoder, context)

    def compact(
        self, partitions: Sequence[str], size: int, on_progress: Callable[[int, int], None]
    ) -> str:
        self._schema.known(self._state)
        with self._swapper.locked():
            entries = {
                entry for root in partitions or [""] for entry in data_files(self._files, root)
            }
        by_directory = defaultdict(list)
        for entry in sorted(entries):
            by_directory[entry.name.rpartition("/")[0]].append(entry)
        before = after = done = 0
        for some in by_directory.values():
            for group in _groups(self._sources(some), size):
                if merged := self._merge(group):
                    before, after = before + merged, after + 1
                on_progress(done + some.index(group[-1].file.entry) + 1, len(entries))
            on_progress(done := done + len(some), len(entries))
        text = f"rewrote {plural(before, 'file')} as {after}" if before else "nothing to compact"
        return text + self._inventory.report()

    def expire(self, before: int, *, dry_run: bool) -> str:
        if not (times := _times(self._action.settings.partition_by)):
            raise NeedsAttention(f'"{self._context.rule}" has no time in its partitionBy.')

        def is_old(entry: Entry) -> bool:
            ends = (time.end_of(entry.name) for time in times)
            return next((end <= before for end in ends if end is not None), False)

        directories, count = set(), 0
        with self._swapper.locked():
            for file in self._mine(filter(is_old, data_files(self._files))):
                directories.add(file.directory)
                count += 1
                if not dry_run:
                    self._files.delete(file.entry.name)
            # Inner ones first: after a change of the unit, a day holds both files and hours.
            for directory in () if dry_run else sorted(directories, reverse=True):
                self._remove_if_empty(directory)
        verb = "would remove" if dry_run else "removed"
        text = f"{verb} {plural(count, 'file')} from {', '.join(sorted(directories))}"
        return (text if count else "nothing is old enough") + self._inventory.report()

    def _mine(self, entries: Iterable[Entry]) -> Iterator[OwnFile]:
        rule = self._context.rule_key
        return (file for file in self._inventory.own(entries) if file.mark.rule == rule)

    def _sources(self, neighbours: Sequence[Entry]) -> Iterator[_Source]:
        target = retyping.target_for(self._schema.load(self._state), neighbours[0].name)
        # A file that a later run may replace has to stay apart from all others.
        for file in self._mine(entry for entry in neighbours if not tag_in(entry.name)):
            if reason := retyping.obstacle(file.schema, target):
                self._inventory.faults[file.entry.name] = reason
            else:
                yield _Source(file, self._files.attributes(file.entry.name))

    def _merge(self, group: list[_Source]) -> int:
        """Returns how many files became one. The lock is held for no more than this."""
        with self._swapper.locked():
            target = retyping.target_for(self._schema.load(self._state), group[0].file.entry.name)
            while files := [source.file for source in group]:
                # A lone file gets the present columns too, since some readers look at only one.
                is_current = files[0].schema.equals(target.schema) and not files[0].mark.after
                if len(files) == 1 and is_current:
                    break
                known = (source.attributes for source in group if source.attributes)
                newest = max(known, key=lambda one: one.modified_ns, default=None)
                try:
                    return len(files) * self._swapper.merge(files, target, newest)
                except UnreadableFile as fault:
                    self._inventory.note(fault)
                    group = [source for source in group if source.file.entry.name != fault.name]
        return 0

    def _remove_if_empty(self, directory: str) -> None:
        marker = f"{directory}/_SUCCESS"
        if all(entry.name == marker for entry in self._files.entries(directory)):
            self._files.delete(marker)
            while directory and self._files.remove_directory(directory):
                directory = directory.rpartition("/")[0]


def _groups(sources: Iterable[_Source], size: int) -> Iterator[list[_Source]]:
    """Neighbours, so that rows stay in the order that they came, which the same users may read."""
    group: list[_Source] = []
    total = 0
    for source in sources:
        live = source.file.entry.size - source.file.mark.after
        if group and (
            total + live > size or len(group) >= _MOST_MERGED or source.access != group[0].access
        ):
            yield group
            group, total = [], 0
        group.append(source)
        total += live
    if group:
        yield group


def _times(parts: Sequence[Part]) -> list[Part]:
    """The time partition under each unit that it may have had, the finest first."""
    fields = {name for part in parts if not part.unit for name in part.names}
    times = [
        part.model_copy(update={"unit": unit})
        for part in parts
        if part.unit
        for unit in _UNITS_FINEST_FIRST
    ]
    # A directory such as `hr=` may stand for a field, and then says nothing of the time.
    return [time for time in times if fields.isdisjoint(time.names)]
