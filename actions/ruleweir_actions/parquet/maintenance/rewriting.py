"""Giving the files that we committed earlier the types that their columns have today."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice

import msgspec

from ruleweir.action import Context, NeedsAttention
from ruleweir.language.wording import plural
from ruleweir.records.schema.columns import Schema
from ruleweir.records.schema.declared import declare
from ruleweir_actions.parquet import schema_notices
from ruleweir_actions.parquet.dataset import StoredSchema
from ruleweir_actions.parquet.encode.encoder import Encoder
from ruleweir_actions.parquet.maintenance import retyping
from ruleweir_actions.parquet.maintenance.inventory import Inventory, UnreadableFile
from ruleweir_actions.parquet.maintenance.mending import SchemaMender, rescued_cells
from ruleweir_actions.parquet.maintenance.swapping import Swapper
from ruleweir_actions.parquet.settings import ParquetSettings
from ruleweir_actions.parquet.stored_files import OwnFile, could_be_ours, data_files
from ruleweir_actions.storage.action import FileWritingAction
from ruleweir_actions.storage.filesystem import Entry

MOST_UNASKED = 10 * 2**30
"""A rewrite of more bytes than this waits for `ruleweir repair`."""
_FIRST_FILES_TRIED = 10
_PROGRESS, _WAITS = "rewriting", "rewrite-waits"


class _LargeRewrite(msgspec.Struct, frozen=True):
    """A rewrite that waits for `repair`, or that it began. It lapses when a column changes."""

    widenings: int
    files: int
    size: int
    started: bool


class Rewriter:
    """Rewrites a dataset's outdated files, unasked after a widening or fully for `repair`."""

    def __init__(
        self,
        action: FileWritingAction[ParquetSettings],
        schema: StoredSchema,
        encoder: Encoder,
        context: Context,
    ) -> None:
        self._files = action.files
        self._settings = action.settings
        self._schema = schema
        self._rewritten: set[str] = set()
        self._context = context
        self._state = context.state
        (self._dataset,) = action.datasets(action.settings, context.rule)
        self._inventory = Inventory(action.files, context, self._dataset)
        self._swapper = Swapper(action, encoder, context)
        self._done_key = f"rewritten:{action.location.identity}"
        self._large_key = f"large-rewrite:{action.location.identity}"

    @property
    def is_due(self) -> bool:
        return self._due() != (self._state.load(self._done_key)[1] or [0, 0])

    def maintain(self) -> None:
        """Do what is due, unless it is so much that someone has to start it."""
        self._swapper.recover()
        self._report_waiting_types()
        if not self.is_due:
            self._context.notices.clear(_PROGRESS, self._dataset)
            self._context.notices.clear(_WAITS, self._dataset)
        elif (large := self._large_rewrite()) and not large.started:
            self._say_it_waits(large)
        else:
            self._rewrite_all(lambda *_: None, asked=large is not None)

    def repair(self, on_progress: Callable[[int, int], None]) -> str:
        """Give every file the declared types, and move rescued values that fit to their columns."""
        self._schema.reconcile(self._state)
        before = self._schema.load(self._state).stored.root
        mender = SchemaMender(self._files, self._settings, self._schema, self._context)
        # Wider and narrower types need the files in opposite orders, so each has a pass.
        for only_wider in (True, False):
            if mender.retype(only_wider=only_wider):
                self._rewrite_all(on_progress, asked=True)
        mender.learn_from_rescued()
        # If this is cut short, it stays due, and the engine does the rest.
        self._schema.note_outdated_file(self._state)
        text = self._rewrite_all(on_progress, asked=True)
        self._report_waiting_types()
        schema_notices.clear_rescued(self._context, before)
        return text

    def rewrite_first(self, directories: Iterable[str]) -> None:
        """Rewrite the first file by name in each directory, with what is below it.

        A reader that does not merge schemas casts all files to the types of that one. So it must
        be wide before a wider value is committed, or the reader would round that value.
        """
        for directory in directories:
            entries = data_files(self._files, directory, ascending=True)
            first = islice((one for one in entries if could_be_ours(one.name)), _FIRST_FILES_TRIED)
            # A refusal must not hold up new rows. The full rewrite meets it too, and reports it.
            with suppress(NeedsAttention):
                if (file := next(self._inventory.own(first), None)) and not self._narrows(file):
                    self._rewrite(file)

    def _rewrite_all(self, on_progress: Callable[[int, int], None], *, asked: bool) -> str:
        notices, version, due = (
            self._context.notices,
            self._state.load(self._done_key)[0],
            self._due(),
        )
        # Under the lock, so that a merge that began with older types has ended and is listed.
        with self._swapper.locked():
            entries = list(data_files(self._files, ascending=True))
        wider: list[Entry] = []
        narrower: list[Entry] = []
        for one in self._inventory.own(entries):
            if self._is_outdated(one, asked=asked):
                (narrower if self._narrows(one) else wider).append(one.entry)
        # The first file must always have a type to which a reader can cast all the others.
        outdated = wider + narrower[::-1]
        large = _LargeRewrite(due[0], len(outdated), sum(one.size for one in outdated), asked)
        if asked or large.size > MOST_UNASKED:
            self._state.save(self._large_key, self._state.load(self._large_key)[0], large)
            if not asked:
                return self._say_it_waits(large)
        notices.clear(_WAITS, self._dataset)
        try:
            for done, entry in enumerate(outdated):
                notices.report(
                    _PROGRESS,
                    f"A column has a new type, and {done:,} of {plural(len(outdated), 'file')} "
                    "have been rewritten with it. Until all are, Spark cannot merge their schemas.",
                    self._dataset,
                )
                # It may have changed since it was listed.
                size = self._files.size(entry.name)
                if size and (file := self._inventory.inspect(Entry(entry.name, size, False))):
                    self._rewrite(file, asked=asked)
                on_progress(done + 1, len(outdated))
        finally:
            notices.clear(_PROGRESS, self._dataset)
        left_alone = self._inventory.report(complete=True)
        if self._inventory.outage:
            raise self._inventory.outage  # The rewrite stays due, and is tried again.
        self._state.save(self._done_key, version, due)
        count = len(self._rewritten)
        return (f"rewrote {plural(count, 'file')}" if count else "nothing to rewrite") + left_alone

    def _rewrite(self, file: OwnFile, *, asked: bool = False) -> None:
        if self._is_outdated(file, asked=asked):
            with self._swapper.locked():
                try:
                    if self._swapper.rewrite(file, self._target(file, asked=asked)):
                        self._rewritten.add(file.entry.name)
                except UnreadableFile as fault:
                    self._inventory.note(fault)

    def _is_outdated(self, file: OwnFile, *, asked: bool) -> bool:
        """False too for one that cannot be rewritten, which is noted."""
        target = self._target(file, asked=asked)
        is_due = retyping.is_outdated(file.schema, target)
        if not (is_due or (asked and self._needs_repair(file, target))):
            return False
        if reason := retyping.obstacle(file.schema, target):
            self._inventory.faults[file.entry.name] = reason
        return not reason

    def _needs_repair(self, file: OwnFile, target: retyping.Target) -> bool:
        """Whether a file with the right types still gains from a rewrite."""
        if file.int96 not in (None, self._settings.timestamps == "int96"):
            return True
        rescued = rescued_cells(self._files, file.entry) if file.may_have_rescued else ()
        return retyping.lacks_nested_member(file.schema, target) or any(
            retyping.fields_with_fitting_values(cells, target) for cells in rescued
        )

    def _narrows(self, file: OwnFile) -> bool:
        return retyping.narrows(file.schema, self._target(file, asked=False))

    def _target(self, file: OwnFile, *, asked: bool) -> retyping.Target:
        layout = self._schema.load(self._state)
        return retyping.target_for(layout, file.entry.name, takes_rescued=asked)

    def _report_waiting_types(self) -> None:
        waiting = []
        if declared := self._settings.declared:
            # The next batch reports any other contradiction.
            with suppress(NeedsAttention):
                waiting = declare(
                    Schema(self._schema.load(self._state).stored.root.copy()), declared
                )
        schema_notices.report_waiting(self._context, self._dataset, waiting)

    def _due(self) -> list[int]:
        """Changes whenever there may be more to rewrite."""
        state = self._state
        return [self._schema.load(state).stored.widenings, self._schema.outdated_files_noted(state)]

    def _large_rewrite(self) -> _LargeRewrite | None:
        large = msgspec.convert(self._state.load(self._large_key)[1], _LargeRewrite | None)
        return large if large and large.widenings == self._due()[0] else None

    def _say_it_waits(self, large: _LargeRewrite) -> str:
        text = (
            f"A column has a new type, so {plural(large.files, 'file')} of "
            f"{large.size / 2**30:,.1f} GiB need a rewrite, which takes as much space again. Until "
            "then, Spark cannot merge their schemas. Start it with `ruleweir repair` for this rule."
        )
        self._context.notices.report(_WAITS, text, self._dataset)
        return text
