"""What an attempt's commands and functions print, on its way to the store."""

import asyncio
import codecs
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ruleweir.language.secrets import mask, unfinished_secret
from ruleweir.model import Attempt, Change, LogChunk, Run
from ruleweir.runtime.services import Services

LONGEST_LOG = 8 * 2**20
"""How many characters are kept from the start of an attempt's output."""
_KEPT_END = 16 * 1024
_LONGEST_LINE = 2**20
_CHUNK = 32 * 1024
_SAVE_AFTER_SECONDS = 0.5


class MaskedLines:
    """Turns one program's bytes into masked text. It never parts with half of a secret."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    def feed(self, data: bytes) -> str:
        text = self._held + self._decoder.decode(data)
        end = max(text.rfind("\n"), text.rfind("\r")) + 1
        end = unfinished_secret(text if len(text) - end > _LONGEST_LINE else text[:end])
        self._held = text[end:]
        return mask(text[:end])

    def finish(self) -> str:
        text, self._held = self._held + self._decoder.decode(b"", final=True), ""
        return mask(text)


class AttemptLog:
    """The log of one attempt. Threads write to it through `open`, and the loop calls `close`.

    It is stored as it grows. Past `room` characters, only its end is kept.
    """

    def __init__(
        self, services: Services, run: Run, attempt: Attempt, room: int = LONGEST_LOG
    ) -> None:
        self.kept = 0
        """How many characters of its room it has used."""
        self._services, self._run, self._attempt, self._room = services, run, attempt, room
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._streams: list[MaskedLines] = []
        self._unsaved: list[str] = []
        self._end, self._past_room, self._closed = "", 0, False

    @contextmanager
    def open(self) -> Iterator[Callable[[bytes], None]]:
        """Each program has a stream of its own, since several may print at once."""
        lines = MaskedLines()

        def write(data: bytes) -> None:
            with self._lock:
                self._add(lines.feed(data))

        with self._lock:
            self._streams.append(lines)
        try:
            yield write
        finally:
            with self._lock:
                self._streams.remove(lines)
                self._add(lines.finish())

    def close(self) -> None:
        """Store the rest, ahead of any change that is committed after this call."""
        with self._lock:
            for lines in self._streams:
                self._add(lines.finish())
            if left_out := self._past_room - len(self._end):
                self._unsaved.append(f"\n[The log is too long: {left_out:,} characters left out]\n")
            if self._end:
                self._unsaved.append(self._end)
            self._closed = True
        if self._unsaved:
            self._save()

    def _add(self, text: str) -> None:
        if self._closed or not text:
            return
        fits = text[: max(self._room - self.kept, 0)]
        if rest := text[len(fits) :]:
            self._end, self._past_room = (
                (self._end + rest)[-_KEPT_END:],
                self._past_room + len(rest),
            )
        if fits:
            if not self._unsaved:
                self._loop.call_soon_threadsafe(self._save_soon)
            self._unsaved.append(fits)
            self.kept += len(fits)

    def _save_soon(self) -> None:
        if not self._closed:
            self._loop.call_later(_SAVE_AFTER_SECONDS, self._save)

    def _save(self) -> None:
        with self._lock:
            text, self._unsaved = "".join(self._unsaved), []
        if text:
            run, pieces = self._run, (text[at : at + _CHUNK] for at in range(0, len(text), _CHUNK))
            chunks = [LogChunk(run.id, run.rule, self._attempt, piece) for piece in pieces]
            self._services.commit(Change(logs=chunks))
