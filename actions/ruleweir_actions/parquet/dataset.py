"""The stored schema of one directory, which every rule that writes there shares."""

import threading
import time
from contextlib import suppress

import msgspec

from ruleweir.action import NeedsAttention, SharedState, Unavailable
from ruleweir.records.json.layout import Layout
from ruleweir.records.schema.columns import Column, Schema
from ruleweir.records.schema.declared import TypeChange, declare
from ruleweir_actions.parquet.reconciling import ReconciledColumns, sample
from ruleweir_actions.parquet.stored_files import data_files
from ruleweir_actions.storage.filesystem import FileSystem
from ruleweir_actions.storage.location import Location

# Any batch can find its schema outdated, by the time it saves or commits. Starting from one that
# was read this recently spares a busy rule half of its reads from the store, and most of its looks
# at the directory.
_FRESH_SECONDS = 0.05


class StoredSchema:
    """A directory's schema in the shared state, with a cached copy for the next batch.

    It is checked against the files before the first batch, and ends with its directory.
    """

    def __init__(self, location: Location, files: FileSystem) -> None:
        self._key = f"schema:{location.identity}"
        self._outdated_key = f"stale:{location.identity}"
        self._unwritten_key = f"unwritten:{location.identity}"
        """True until a schema's first file is committed. Till then, no files means no deletion."""
        self._may_be_unwritten = True
        # On S3, a directory from which a reader has taken the files would pass for a deleted one.
        self._has_directories = location.scheme != "s3"
        self._looking = threading.Lock()
        self._looked: tuple[SharedState | None, float] = (None, 0)
        self._files = files
        self.waiting: list[TypeChange] = []
        """The declared types that, at the last batch, the dataset needed `repair` to take."""
        self._layout: Layout | None = None
        self._declared: tuple[Layout, list[Column]] | None = None
        self._loaded: tuple[SharedState | None, float] = (None, 0)

    @property
    def cached_root(self) -> Column:
        """The columns as they were last loaded or saved."""
        return self._layout.stored.root if self._layout else Column("struct")

    def load(self, state: SharedState) -> Layout:
        """The newest that is stored. Its version is 0 if none is."""
        asked = time.monotonic()
        version, stored = state.load(self._key)
        layout = self._layout
        if layout is None or layout.version != version:
            layout = self._layout = Layout(version, msgspec.convert(stored or {}, Schema))
        self._loaded = (state, asked)
        return layout

    def known(self, state: SharedState) -> Layout:
        """The newest, which is taken from the files if none is stored."""
        if not self.load(state).version:
            self.reconcile(state)
        return self.load(state)

    def holding(self, state: SharedState, declarations: list[Column]) -> Layout:
        """The newest, once it has the declared columns."""
        self._follow_directory(state)
        (source, asked), declared = self._loaded, self._declared
        fresh = source is state and time.monotonic() - asked < _FRESH_SECONDS
        if fresh and declared and declared == (self._layout, declarations):
            return declared[0]
        has_looked = bool(self.waiting)
        while True:
            layout = self.load(state)
            if self._declared == (layout, declarations):
                return layout
            schema = Schema(layout.stored.root.copy(), layout.stored.widenings)
            try:
                waiting = [one for columns in declarations for one in declare(schema, columns)]
            except NeedsAttention:
                self.reconcile(state, may_start_anew=True)
                if self.load(state).version == layout.version:
                    raise
                continue
            if waiting and not has_looked:
                # If the directory has been emptied, the schema starts anew with the declared types.
                self.reconcile(state, may_start_anew=True)
                has_looked = True
            elif schema == layout.stored and layout.version:
                self._declared, self.waiting = (layout, declarations), waiting
            else:
                self.save(state, Layout(layout.version, schema))

    def save(self, state: SharedState, grown: Layout) -> bool:
        """Store a schema before any file uses it. False if another batch has stored one first."""
        now = time.time_ns() // 1_000_000
        for _, column in grown.stored.root.walk():
            column.since = column.since or now
        if saved := state.save(self._key, grown.version, grown.stored):
            grown.version += 1
            self._layout = grown
        return saved

    def reconcile(self, state: SharedState, *, may_start_anew: bool = False) -> None:
        """Change what is stored so that it agrees with the files."""
        while True:
            # In this order, a first file that is committed meanwhile is never missed.
            layout, (flag_version, unwritten) = self.load(state), state.load(self._unwritten_key)
            # One old file that has lost its blocks must not stop a rule that knows its schema.
            passed_over = [NeedsAttention, Unavailable] if layout.version else [NeedsAttention]
            stored, found = layout.stored, sample(self._files, passed_over)
            self._may_be_unwritten |= bool(unwritten)
            if found:
                # Other writers' files only give a new schema its start.
                roots = [one.root for one in found if one.is_ours or not layout.version]
                agreed = ReconciledColumns(stored.root, roots)
                widened = agreed.retyped or (agreed.outdated and agreed.root != stored.root)
                schema = Schema(agreed.root, stored.widenings + widened)
                if agreed.outdated:
                    self.note_outdated_file(state)
            elif unwritten or not may_start_anew or (layout.version and self._has_files()):
                return
            elif state.save(self._unwritten_key, flag_version, True):
                self._may_be_unwritten = True
                # It counts as a widening, so that a batch under way notices when it commits.
                schema = Schema(widenings=stored.widenings + bool(layout.version))
            else:
                continue
            if schema == stored or self.save(state, Layout(layout.version, schema)):
                return

    def note_file(self, state: SharedState) -> None:
        """A file with the present types has been committed."""
        if self._may_be_unwritten:
            self._may_be_unwritten = False
            version, unwritten = state.load(self._unwritten_key)
            if unwritten:
                state.save(self._unwritten_key, version, False)

    def note_outdated_file(self, state: SharedState) -> None:
        """A file with earlier types has turned up, which a finished rewrite may have missed."""
        # If this loses a race, the winner has moved the version just as well.
        state.save(self._outdated_key, self.outdated_files_noted(state), None)

    def outdated_files_noted(self, state: SharedState) -> int:
        return state.load(self._outdated_key)[0]

    def _has_files(self) -> bool:
        with suppress(NeedsAttention):
            return next(data_files(self._files), None) is not None
        return True  # A directory that is closed to us may hold some.

    def _follow_directory(self, state: SharedState) -> None:
        with self._looking:
            source, when = self._looked
            if source is state and time.monotonic() - when < _FRESH_SECONDS:
                return
            if source is not state or (self._has_directories and self._files.size("") is None):
                self.reconcile(state, may_start_anew=True)
            self._looked = (state, time.monotonic())
