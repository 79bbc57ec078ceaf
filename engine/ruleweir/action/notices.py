"""How an action tells people of a lasting condition that does not stop its rule."""

import threading
from typing import Protocol

from ruleweir.language.secrets import mask


class Notices(Protocol):
    """One rule's notices, each known by its kind and subject. The calls never block or fail."""

    def report(self, kind: str, text: str, subject: str = "", count: int = 0) -> None:
        """Say what happened and what to do. The text replaces the last, and `count` adds up."""

    def clear(self, kind: str, subject: str = "") -> None:
        """Say that the cause has ended. This is cheap enough to call for each batch."""


class MemoryNotices:
    """`Context.notices` outside the engine. Its two dictionaries are by kind and subject."""

    def __init__(self) -> None:
        self.texts: dict[tuple[str, str], str] = {}
        self.counts: dict[tuple[str, str], int] = {}
        self._lock = threading.Lock()

    def report(self, kind: str, text: str, subject: str = "", count: int = 0) -> None:
        with self._lock:
            self.texts[kind, subject] = mask(text)
            self.counts[kind, subject] = self.counts.get((kind, subject), 0) + count

    def clear(self, kind: str, subject: str = "") -> None:
        with self._lock:
            self.texts.pop((kind, subject), None)
            self.counts.pop((kind, subject), None)
