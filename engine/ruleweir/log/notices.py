"""The notice board: it gathers reports in memory, and stores them from a thread of its own."""

import hashlib
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from ruleweir import log
from ruleweir.errors import RuleweirError
from ruleweir.language.secrets import mask
from ruleweir.model import ENGINE, OTHERS, Notice, NoticeKey
from ruleweir.model.ports import Clock, Store

_GATHER_SECONDS = 0.5
_MOST_WAITING = 10_000
_LONGEST_TEXT = 2000
_LONGEST_NAME = 200


class NoticeBoard:
    """Every notice of one process. `report` and `clear` are safe from any thread, and never block.

    What they say reaches the store within a second, or as soon as the store can be written.
    """

    def __init__(self, store: Store, clock: Clock) -> None:
        self._store = store
        self._clock = clock
        self._cleared: set[NoticeKey] = set()
        self._reported: dict[NoticeKey, Notice] = {}
        """A key that is also in `_cleared` was reported after it was cleared."""
        self._logged_unstored: set[NoticeKey] = set()
        self._timer: threading.Timer | None = None
        self._is_closed = False
        self._lock = threading.Lock()
        self._flushing = threading.Lock()

    def report(self, rule: str, kind: str, text: str, subject: str = "", count: int = 0) -> None:
        """Say what happened and what to do. `rule` is a rule's key, or `ENGINE`."""
        key, now = _key(rule, kind, subject), self._clock()
        notice = Notice(mask(text)[:_LONGEST_TEXT], count, now, now)
        with self._lock:
            if len(self._reported) >= _MOST_WAITING and key not in self._reported:
                key = key._replace(subject=OTHERS)
            self._add(key, notice)
            self._flush_soon()

    def clear(self, rule: str, kind: str, subject: str = "") -> None:
        """Say that the cause has ended. If there is no such notice, nothing is written."""
        key = _key(rule, kind, subject)
        with self._lock:
            self._reported.pop(key, None)
            self._cleared.add(key)
            self._flush_soon()

    def of(self, rule: str) -> "RuleNotices":
        return RuleNotices(self, rule)

    def flush(self) -> None:
        """Store what waits now. This blocks."""
        with self._flushing:
            with self._lock:
                cleared, reported = self._cleared, self._reported
                self._cleared, self._reported, self._timer = set(), {}, None
            if not cleared and not reported:
                return
            try:
                new = self._store.save_notices(cleared, reported)
            except RuleweirError:
                # The notice may be about this very failure, so the log cannot wait for the store.
                self._log(reported)
                self._logged_unstored |= reported.keys()
                self._put_back(cleared, reported)
            else:
                self._log(new)
                self._logged_unstored.clear()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._timer:
                self._timer.cancel()
        self.flush()

    def _add(self, key: NoticeKey, notice: Notice) -> None:
        earlier = self._reported.get(key)
        self._reported[key] = earlier.followed_by(notice) if earlier else notice

    def _flush_soon(self) -> None:
        if self._timer is None and not self._is_closed:
            self._timer = threading.Timer(_GATHER_SECONDS, self.flush)
            self._timer.daemon = True
            self._timer.start()

    def _put_back(self, cleared: set[NoticeKey], reported: dict[NoticeKey, Notice]) -> None:
        with self._lock:
            later = self._reported
            self._reported = {key: one for key, one in reported.items() if key not in self._cleared}
            self._cleared |= cleared
            for key, notice in later.items():
                self._add(key, notice)
            self._flush_soon()

    def _log(self, notices: Mapping[NoticeKey, Notice]) -> None:
        for key, notice in notices.items():
            if key not in self._logged_unstored:
                rule = None if key.rule == ENGINE else self._name_of(key.rule)
                log.warning("notice.raised", rule=rule, kind=key.kind, text=notice.text)

    def _name_of(self, rule: str) -> str:
        with suppress(RuleweirError):
            if stored := self._store.rule(rule):
                return stored.name
        return rule


class RuleNotices(NamedTuple):
    """The board as the actions of one rule see it."""

    board: NoticeBoard
    rule: str

    def report(self, kind: str, text: str, subject: str = "", count: int = 0) -> None:
        self.board.report(self.rule, kind, text, subject, count)

    def clear(self, kind: str, subject: str = "") -> None:
        self.board.clear(self.rule, kind, subject)


def _key(rule: str, kind: str, subject: str) -> NoticeKey:
    return NoticeKey(rule, _name(kind), _name(subject))


def _name(text: str) -> str:
    """A kind or subject as it may be shown and indexed. Long ones stay distinct."""
    text = mask(text)
    if len(text) <= _LONGEST_NAME:
        return text
    return f"{text[:_LONGEST_NAME]}… {hashlib.sha256(text.encode()).hexdigest()[:12]}"
