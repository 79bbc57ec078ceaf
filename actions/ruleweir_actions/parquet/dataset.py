"""The stored schema of one directory, which every rule that writes there shares."""

import time
from itertools import islice

import msgspec

from ruleweir.action import SharedState
from ruleweir.records.json.layout import Layout
from ruleweir.records.schema import arrays
from ruleweir.records.schema.columns import RESCUED, Column, Schema
from ruleweir.records.schema.declared import declare
from ruleweir_actions.files.filesystem import FileSystem
from ruleweir_actions.parquet.stored_files import data_files, open_parquet

_FILES_SAMPLED = 100
# Any batch can find its schema outdated, by the time it saves or commits. Starting from one that
# was read this recently spares a busy rule half of its reads from the store.
_FRESH_SECONDS = 0.05


class StoredSchema:
    def __init__(self, directory: str, files: FileSystem) -> None:
        self._key = f"schema:{directory}"
        self._files = files
        self._layout: Layout | None = None
        self._declared: tuple[Layout, list[Column]] | None = None
        self._loaded: tuple[SharedState | None, float] = (None, 0)

    def load(self, state: SharedState) -> Layout:
        """The newest that is stored. Its version is 0 if none is."""
        asked = time.monotonic()
        version, stored = state.load(self._key)
        layout = self._layout
        if layout is None or layout.version != version:
            layout = self._layout = Layout(version, msgspec.convert(stored or {}, Schema))
        self._loaded = (state, asked)
        return layout

    def holding(self, state: SharedState, declarations: list[Column]) -> Layout:
        """The newest, once it has the declared columns."""
        (source, asked), declared = self._loaded, self._declared
        fresh = source is state and time.monotonic() - asked < _FRESH_SECONDS
        if fresh and declared and declared == (self._layout, declarations):
            return declared[0]
        while True:
            layout = self.load(state)
            if self._declared == (layout, declarations):
                return layout
            schema = Schema(layout.stored.root.copy(), layout.stored.widenings)
            if not layout.version:
                self._take_existing_types(schema.root)
            for columns in declarations:
                declare(schema, columns)
            if schema == layout.stored and layout.version:
                self._declared = (layout, declarations)
            else:
                self.save(state, Layout(layout.version, schema))

    def save(self, state: SharedState, grown: Layout) -> bool:
        """Before any file uses it. False if another batch has taught the schema something first."""
        now = time.time_ns() // 1_000_000
        for _, column in grown.stored.root.walk():
            column.since = column.since or now
        if saved := state.save(self._key, grown.version, grown.stored):
            grown.version += 1
            self._layout = grown
        return saved

    def _take_existing_types(self, root: Column) -> None:
        for entry in islice(data_files(self._files), _FILES_SAMPLED):
            if file := open_parquet(self._files, entry):
                fields = (field for field in file.schema_arrow if field.name != RESCUED)
                _merge(
                    root,
                    Column(
                        "struct", {field.name: arrays.column_of(field.type) for field in fields}
                    ),
                )


def _merge(into: Column, other: Column) -> None:
    """The newer file, which came first, decides where two differ."""
    if into.element and other.element:
        _merge(into.element, other.element)
    spellings = into.spellings()
    for name, column in other.fields.items() if into.kind == "struct" else ():
        if taken := spellings.get(name.lower()):
            _merge(into.fields[taken], column)
        else:
            into.fields[name] = column
            if column.kind != "null":
                spellings[name.lower()] = name
