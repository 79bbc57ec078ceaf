"""Giving the files that we committed earlier the types that their columns have today."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice

import msgspec

from ruleweir.action import Context, NeedsAttention
from ruleweir_actions.parquet.dataset import StoredSchema
from ruleweir_actions.parquet.encode.encoder import Encoder
from ruleweir_actions.parquet.maintenance import retyping
from ruleweir_actions.parquet.maintenance.inventory import Inventory, UnreadableFile, counted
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
    """It stands for the types of one moment, and lapses when a column changes again."""

    widenings: int
    files: int
    size: int
    started: bool


class Rewriter:
    def __init__(
        self,
        action: FileWritingAction[ParquetSettings],
        schema: StoredSchema,
        encoder: Encoder,
        context: Context,
    ) -> None:
        self._files = action.files
        self._schema = schema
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
        if not self.is_due:
            self._context.notices.clear(_PROGRESS, self._dataset)
            self._context.notices.clear(_WAITS, self._dataset)
        elif (large := self._large_rewrite()) and not large.started:
            self._say_it_waits(large)
        else:
            self._rewrite_all(lambda *_: None, asked=large is not None)

    def repair(self, on_progress: Callable[[int, int], None]) -> str:
        """Look at every file, whatever the state says of them, and rewrite any amount."""
        self._schema.reconcile(self._state)
        return self._rewrite_all(on_progress, asked=True)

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
                if file := next(self._inventory.own(first), None):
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
        outdated = [file.entry for file in self._inventory.own(entries) if self._is_outdated(file)]
        large = _LargeRewrite(due[0], len(outdated), sum(one.size for one in outdated), asked)
        if asked or large.size > MOST_UNASKED:
            self._state.save(self._large_key, self._state.load(self._large_key)[0], large)
            if not asked:
                return self._say_it_waits(large)
        notices.clear(_WAITS, self._dataset)
        rewritten = 0
        try:
            for done, entry in enumerate(outdated):
                notices.report(
                    _PROGRESS,
                    f"A column has a new type, and {done:,} of {counted(len(outdated))} have been "
                    "rewritten with it. Until all are, Spark cannot merge their schemas.",
                    self._dataset,
                )
                # It may have changed since it was listed.
                size = self._files.size(entry.name)
                if size and (file := self._inventory.inspect(Entry(entry.name, size, False))):
                    rewritten += self._rewrite(file)
                on_progress(done + 1, len(outdated))
        finally:
            notices.clear(_PROGRESS, self._dataset)
        left_alone = self._inventory.report(complete=True)
        if self._inventory.outage:
            raise self._inventory.outage  # The rewrite stays due, and is tried again.
        self._state.save(self._done_key, version, due)
        return (f"rewrote {counted(rewritten)}" if rewritten else "nothing to rewrite") + left_alone

    def _rewrite(self, file: OwnFile) -> bool:
        if not self._is_outdated(file):
            return False
        with self._swapper.locked():
            target = retyping.target_for(self._schema.load(self._state), file.entry.name)
            try:
                return self._swapper.rewrite(file, target)
            except UnreadableFile as fault:
                self._inventory.note(fault)
                return False

    def _is_outdated(self, file: OwnFile) -> bool:
        """False too for one that cannot be rewritten, which is noted."""
        target = retyping.target_for(self._schema.load(self._state), file.entry.name)
        if not retyping.is_outdated(file.schema, target):
            return False
        if reason := retyping.obstacle(file.schema, target):
            self._inventory.faults[file.entry.name] = reason
        return not reason

    def _due(self) -> list[int]:
        """Changes whenever there may be more to rewrite."""
        state = self._state
        return [self._schema.load(state).stored.widenings, self._schema.outdated_files_noted(state)]

    def _large_rewrite(self) -> _LargeRewrite | None:
        large = msgspec.convert(self._state.load(self._large_key)[1], _LargeRewrite | None)
        return large if large and large.widenings == self._due()[0] else None

    def _say_it_waits(self, large: _LargeRewrite) -> str:
        text = (
            f"A column has a new type, so {counted(large.files)} of {large.size / 2**30:,.1f} GiB "
            "need a rewrite, which takes as much space again. Until then, Spark cannot merge their "
            "schemas. Start it with `ruleweir repair` for this rule."
        )
        self._context.notices.report(_WAITS, text, self._dataset)
        return text
