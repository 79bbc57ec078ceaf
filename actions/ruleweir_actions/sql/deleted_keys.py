"""The keys that `deleteWhen` has lately deleted, so that an older row does not bring one back.

The user's table has no place for them, so they are in the engine's store: a ring of pages, and a
head that says which pages are in use.
"""

import hashlib
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from ruleweir.action import Context

MOST_DELETES = 1_000_000
_PAGE = 1000
_PAGES = MOST_DELETES // _PAGE


def digest(value: object) -> str:
    return hashlib.blake2b(repr(value).encode(), digest_size=12).hexdigest()


class DeletedKeys:
    """Use `get` and `add` inside `held`. Every rule that writes to one table shares them."""

    def __init__(self, target: Hashable, keep_ms: int) -> None:
        self._name = f"sql-deletes/{digest(target)}"
        self._keep = keep_ms / 1000
        self._pages: dict[int, list[Any]] = {}
        """By number. Each entry is a key's digest, its `newerBy` value, and when it expires."""
        self._latest: dict[str, list[Any]] = {}
        self._version = self._first = self._last = 0

    @contextmanager
    def held(self, context: Context) -> Iterator[None]:
        """Keep other writers out until the table has committed what was decided here."""
        with context.state.lock(self._name, context.cancelled):
            version, head = context.state.load(self._name)
            if version != self._version:
                first, last = head or (0, 0)
                for number in range(max(first, self._last), last + 1):
                    self._take(number, context.state.load(self._key(number))[1] or [])
                self._version, self._last = version, last
                self._drop_before(first)
            yield

    def get(self, key: str) -> Any:
        """The `newerBy` value that the key was deleted with, as JSON. None if there is none."""
        entry = self._latest.get(key)
        return entry[1] if entry and entry[2] > time.time() else None

    def add(self, context: Context, deletes: dict[str, Any]) -> None:
        if not deletes:
            return
        now, first, last = time.time(), self._first, self._last
        fresh = [[key, msgspec.to_builtins(at), now + self._keep] for key, at in deletes.items()]
        entries = self._pages.get(last, []) + fresh
        pages = dict(
            enumerate((entries[n : n + _PAGE] for n in range(0, len(entries), _PAGE)), last)
        )
        while first < last and self._pages.get(first, [[0]])[-1][-1] <= now:
            _save(context, self._key(first), [])
            first += 1
        for last, page in pages.items():
            _save(context, self._key(last), page)
        _save(context, self._name, [max(first, last + 1 - _PAGES), last])

    def _key(self, number: int) -> str:
        return f"{self._name}/{number % _PAGES}"

    def _take(self, number: int, page: list[Any]) -> None:
        if page:
            self._pages[number] = page
            self._latest.update((entry[0], entry) for entry in page)

    def _drop_before(self, first: int) -> None:
        self._first = first
        for number in [number for number in self._pages if number < first]:
            for entry in self._pages.pop(number):
                if self._latest.get(key := entry[0]) is entry:
                    del self._latest[key]


def _save(context: Context, key: str, value: Any) -> None:
    context.state.save(key, context.state.load(key)[0], value)
