"""Keeps the store's rules in step with a directory of files."""

import asyncio
import json
import os
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import watchfiles
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from ruleweir import log
from ruleweir.errors import Fault, InvalidRule, Unavailable
from ruleweir.model import Lifecycle, StoredRule
from ruleweir.rules.files import (
    Definition,
    load_file,
    lookup_files,
    name_clash,
    ring_fault,
    rule_files,
)
from ruleweir.rules.identities import keys_for, successions
from ruleweir.rules.loops import can_be_fed, loops_with_stored
from ruleweir.rules.stored import defined, has_same_text, ring_among
from ruleweir.runtime.services import Services, pause

# Some editors save by moving the old file away first. That must not look like a removal.
_GONE_AFTER = 0.5
_APPLIED = "the store, from `ruleweir apply`"
_SETTLE = 0.05
_Signature = tuple[int, ...]


class RulesDirectory:
    def __init__(self, services: Services, path: Path) -> None:
        self._services = services
        self._path = path.absolute()
        self._files: dict[str, tuple[_Signature, list[Definition] | InvalidRule]] = {}
        self._stored: dict[str, StoredRule] = {}
        self._revision = 0
        self._faults: dict[str, str] | None = None
        self._missing_since: dict[str, float] = {}
        self._dirty = True
        self._stopping = asyncio.Event()

    async def watch(self, on_change: Callable[[], None]) -> None:
        """Notifications make it quick. A slow scan covers network mounts and links out of it."""
        touched = asyncio.Event()
        self._services.spawn(self._listen(touched))
        cost = 0.0
        while True:
            await pause(touched, _GONE_AFTER if self._missing_since else max(1.0, 300 * cost))
            await asyncio.sleep(_SETTLE)
            if touched.is_set():
                # A refused file may only have been waiting for another, such as its .proto.
                self._files = {
                    name: ((), loaded) if isinstance(loaded, InvalidRule) else (seen, loaded)
                    for name, (seen, loaded) in self._files.items()
                }
            touched.clear()
            began = time.monotonic()
            try:
                if await self._services.in_worker(self.sync):
                    on_change()
                else:
                    cost = min(time.monotonic() - began, 0.2)
            except Unavailable as outage:
                log.warning("store.unavailable", reason=outage)

    def stop(self) -> None:
        self._stopping.set()

    def sync(self) -> bool:
        """Returns whether any rule changed."""
        try:
            self._scan()
        except OSError as error:
            text = f"{error.filename}: {error.strerror}. The rules run as they were."
            self._report({str(self._path): text})
            self._dirty = True
            return False
        store = self._services.store
        self._revision, changed = store.rules_since(self._revision)
        self._stored.update((stored.key, stored) for stored in changed)
        # A refusal may be due to an applied rule that has just changed.
        if not (self._dirty or self._missing_since or (changed and self._faults)):
            return False
        lookups = lookup_files(
            one for _, loaded in self._files.values() if isinstance(loaded, list) for one in loaded
        )
        faults = {
            path: str(loaded)
            for path, (_, loaded) in self._files.items()
            if isinstance(loaded, InvalidRule) and os.path.abspath(path) not in lookups
        }
        now = self._services.clock()
        wanted = self._wanted(faults)
        self._refuse_rings(wanted, faults, now)
        self._refuse_taken_names(wanted, faults)
        self._refuse_loops(wanted, faults)

        updates: dict[str, StoredRule] = {}
        renamed: dict[str, str] = {}

        def revise(key: str, old: StoredRule | None) -> StoredRule | None:
            new = _as_seen(key, old, wanted[key], store.node, now)
            if new and replace(new, files={}) != (old and replace(old, files={})):
                updates[key] = new
                if old and old.name_key != new.name_key:
                    renamed[new.name] = old.name
            return new

        if wanted:
            store.revise_rules(wanted, revise)
        for name, before in renamed.items():
            log.info("rule.renamed", rule=name, formerly=before)
        for stored in updates.values():
            event = "rule.removed" if stored.lifecycle is Lifecycle.REMOVED else "rule.loaded"
            log.info(event, rule=stored.name, version=stored.version, file=stored.source)
        self._report(faults)
        self._dirty = False
        return bool(updates)

    async def _listen(self, touched: asyncio.Event) -> None:
        with suppress(OSError, RuntimeError):  # No notifications to be had: the scan goes on.
            async for _ in watchfiles.awatch(
                self._path, watch_filter=None, debounce=300, step=100, stop_event=self._stopping
            ):
                touched.set()

    def _scan(self) -> None:
        files = {}
        for path in rule_files(self._path):
            name, signature = os.fsencode(path).decode(errors="replace"), _signature(path)
            if (known := self._files.get(name)) and known[0] == signature:
                files[name] = known
                continue
            self._dirty = True
            try:
                files[name] = (signature, load_file(path, name))
            except InvalidRule as invalid:
                files[name] = (signature, invalid)
        self._dirty = self._dirty or files.keys() != self._files.keys()
        self._files = files

    def _wanted(self, faults: dict[str, str]) -> dict[str, Definition | None]:
        """The rules to define anew, and with None those to remove.

        A node acts only on what has changed in its own directory, so that nodes whose files are
        updated one after another do not undo each other.
        """
        broken, node = set(faults), self._services.store.node
        claims: dict[str, dict[str, Definition]] = defaultdict(dict)
        definitions = [
            one for _, loaded in self._files.values() if isinstance(loaded, list) for one in loaded
        ]
        for key, definition in zip(self._keys(definitions, broken), definitions, strict=True):
            claims[key][definition.source] = definition
        wanted: dict[str, Definition | None] = {}
        for key, by_path in claims.items():
            stored = self._stored.get(key)
            seen = stored.files.get(node) if stored else None
            owner = stored.source if stored and stored.lifecycle is Lifecycle.ACTIVE else None
            owner = seen[0] if owner and seen else owner
            # An applied rule, or one whose file is broken for now, keeps its name.
            rivals = [*by_path, *([owner] if owner is not None and owner in {"", *broken} else [])]
            owner = rivals[0] if len(rivals) == 1 else owner
            for path in by_path.keys() - {owner}:
                other = owner if owner in rivals else next(one for one in rivals if one != path)
                _add(faults, name_clash(by_path[path].rule.name, path, other or _APPLIED))
            if owner in by_path and seen != _sighting(by_path[owner]):
                wanted[key] = by_path[owner]
        gone = [
            stored.key
            for stored in self._stored.values()
            if node in stored.files and stored.key not in claims
            if stored.files[node][0] not in broken
        ]
        # At the first scan no editor is to blame, and a removed rule must not consume.
        moment = time.monotonic()
        since = moment - _GONE_AFTER * (2 if self._faults is None else 0)
        self._missing_since = {key: self._missing_since.get(key, since) for key in gone}
        return wanted | {
            key: None for key in gone if moment - self._missing_since[key] >= _GONE_AFTER
        }

    def _keys(self, definitions: list[Definition], broken: set[str]) -> list[str]:
        """The key of the rule that each definition is, or becomes."""
        node, rules = self._services.store.node, self._stored.values()
        holders = {rule.name_key: rule for rule in rules}
        # An unchanged text stays its rule's, even if another node has renamed that rule since.
        seen = {rule.files[node]: rule.key for rule in rules if node in rule.files}
        known = [seen.get(_sighting(one)) for one in definitions]
        edited = [one for one, key in zip(definitions, known, strict=True) if key is None]
        paths, kept = {one.source for one in edited}, set(filter(None, known))
        candidates = [
            rule
            for rule in (rules if edited else ())
            if rule.source and rule.lifecycle is not Lifecycle.DELETED and rule.key not in kept
            if rule.files.get(node, (rule.source,))[0] not in broken
            if node in rule.files or rule.source in paths or rule.lifecycle is Lifecycle.REMOVED
        ]
        continued = successions(edited, candidates, holders, kept)
        rest = iter(keys_for(edited, continued, holders, self._stored.__contains__))
        return [next(rest) if key is None else key for key in known]

    def _refuse_taken_names(
        self, wanted: dict[str, Definition | None], faults: dict[str, str]
    ) -> None:
        """A rule that cannot have its new name runs on under the old, which may block another."""
        while wanted:
            owners = {
                rule.name_key: rule.source
                for key, rule in self._stored.items()
                if rule.is_defined and key not in wanted
            }
            new = {key: one for key, one in wanted.items() if one}
            asking = {
                key: one
                for key, one in new.items()
                if not ((old := self._stored.get(key)) and old.name_key == one.rule.name_key)
            }
            owners |= {one.rule.name_key: one.source for k, one in new.items() if k not in asking}
            refused = []
            for key, one in asking.items():
                if (owner := owners.get(one.rule.name_key)) is None:
                    owners[one.rule.name_key] = one.source
                else:
                    _add(faults, name_clash(one.rule.name, one.source, owner or _APPLIED))
                    refused.append(wanted.pop(key))
            if not refused:
                return

    def _refuse_rings(
        self, wanted: dict[str, Definition | None], faults: dict[str, str], now: int
    ) -> None:
        new = {
            key: defined(self._stored.get(key), one, one.source, now, key)
            for key, one in wanted.items()
            if one
        }
        kept = {
            key: stored for key, stored in self._stored.items() if key not in self._missing_since
        }
        while ring := ring_among((kept | new).values()):
            if not (culprits := [key for key, rule in new.items() if rule.name in ring]):
                return
            for key in culprits:
                _add(faults, ring_fault(ring, new.pop(key).source))
                del wanted[key]

    def _refuse_loops(self, wanted: dict[str, Definition | None], faults: dict[str, str]) -> None:
        """A refused rule's stored version keeps running, and so keeps its backlog."""
        leaving = self._missing_since.keys() - {key for key, one in wanted.items() if one}
        kept = {key: stored for key, stored in self._stored.items() if key not in leaving}
        while True:
            new = {key: one for key, one in wanted.items() if one}
            if not any(map(can_be_fed, new.values())):
                return
            if not (found := loops_with_stored(new, kept, self._services.store)):
                return
            for key, fault in found.items():
                _add(faults, fault)
                del wanted[key]

    def _report(self, faults: dict[str, str]) -> None:
        if faults == self._faults:
            return
        self._services.store.save_file_faults(faults)
        for path, text in faults.items():
            if (self._faults or {}).get(path) != text:
                for line in text.splitlines():
                    log.error("rule.refused", reason=line)
        self._faults = faults


def _sighting(definition: Definition) -> tuple[str, str]:
    text = json.dumps(definition.document, sort_keys=True)
    return definition.source, xxh3_64_hexdigest(text.encode())


def _as_seen(
    key: str, stored: StoredRule | None, definition: Definition | None, node: str, now: int
) -> StoredRule | None:
    files = dict(stored.files) if stored else {}
    before = files.pop(node, None)
    filed = stored is not None and stored.belongs_to_a_file
    if definition is None:
        if stored and filed:
            stored = stored.revised(now, lifecycle=Lifecycle.REMOVED, changed_at=now)
        return stored and replace(stored, files=files)
    moved = before is not None and before[0] != definition.source
    if not (stored and filed and has_same_text(stored, definition)) or moved:
        stored = defined(stored, definition, definition.source, now, key)
    return replace(stored, files=files | {node: _sighting(definition)})


def _add(faults: dict[str, str], fault: Fault) -> None:
    faults[fault.source] = "\n".join(filter(None, (faults.get(fault.source), str(fault))))


def _signature(path: Path) -> _Signature:
    try:
        found = os.stat(path)
    except OSError:
        return ()
    return (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
