"""Log lines that can be searched: `run.completed rule=orders messages=1000`.

They go to the logger `ruleweir` until `configure` takes over standard error. From then on they
are written directly, since a log record costs as much as the rest of a scheduled run.
"""

import asyncio
import logging
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from traceback import format_exception

import msgspec

from ruleweir.language.secrets import mask
from ruleweir.log.writer import LogWriter

Fields = dict[str, object]
_logger = logging.getLogger("ruleweir")
_LEVELS = {logging.INFO: "info", logging.WARNING: "warning", logging.ERROR: "error"}
_COLOURS = {"warning": "33", "error": "31"}
# JSON allows these in a string, but some readers of a log end a line at them.
_LINE_ENDS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def info(event: str, **fields: object) -> None:
    _write(logging.INFO, event, fields)


def warning(event: str, **fields: object) -> None:
    _write(logging.WARNING, event, fields)


def error(event: str, *, cause: BaseException | None = None, **fields: object) -> None:
    """Log an error. Pass `cause` only for what looks like a bug, since it adds a traceback."""
    _write(logging.ERROR, event, fields | {"traceback": _traceback(cause)})


def configure(level: str, *, as_json: bool) -> None:
    global _write
    console = _Console(logging.getLevelNamesMapping()[level.upper()], as_json=as_json)
    logging.basicConfig(handlers=[console], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    sys.unraisablehook = lambda lost: error("error.ignored", cause=lost.exc_value)
    threading.excepthook = lambda ended: error("thread.crashed", cause=ended.exc_value)
    _write = console.write
    # These report, with tracebacks, the same failures that they raise and that we explain.
    for library in ("aiormq", "hdfs", "psycopg", "urllib3"):
        logging.getLogger(library).setLevel(logging.CRITICAL)


def flush() -> None:
    """Write out the waiting lines. Call this before an exit that skips Python's own clean-up."""
    for handler in logging.getLogger().handlers:
        handler.flush()


class _Console(logging.Handler):
    """The log's handler. It also masks and formats the records of other libraries."""

    def __init__(self, level: int, *, as_json: bool) -> None:
        super().__init__(level)
        self._shape = _as_json if as_json else _as_text
        self._lines: deque[str] = deque()
        self._hand_over_is_due = False
        self._writer = LogWriter(lambda n: self._shape("warning", "log.dropped", {"lines": n}))

    def emit(self, record: logging.LogRecord) -> None:
        cause = record.exc_info[1] if record.exc_info else None
        self.write(record.levelno, mask(record.getMessage()), {"traceback": _traceback(cause)})

    def write(self, level: int, event: str, fields: Fields) -> None:
        """What the event loop logs in one turn is written together, at the start of the next."""
        if level < self.level:
            return None
        self._lines.append(self._shape(_LEVELS.get(level, "error"), event, _masked(fields)))
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            return self._hand_over()
        if not self._hand_over_is_due:
            self._hand_over_is_due = True
            loop.call_soon(self._hand_over)
        return None

    def flush(self) -> None:
        self._hand_over()
        self._writer.drain()

    def _hand_over(self) -> None:
        self._hand_over_is_due = False
        assert self.lock
        with self.lock:
            while lines := [self._lines.popleft() for _ in range(len(self._lines))]:
                self._writer.write(lines)


def _to_logger(level: int, event: str, fields: Fields) -> None:
    if _logger.isEnabledFor(level):
        _logger.log(level, _words(event, _masked(fields)))


_write: Callable[[int, str, Fields], None] = _to_logger


def _masked(fields: Fields) -> Fields:
    return {
        name: value if type(value) in (int, float) else mask(str(value))
        for name, value in fields.items()
        if value is not None
    }


def _as_json(level: str, event: str, fields: Fields) -> str:
    second, millis = divmod(time.time_ns() // 1_000_000, 1000)
    head: Fields = {"time": f"{_utc(second)}.{millis:03}Z", "level": level, "event": event}
    return _json_line(head | fields)


def _as_text(level: str, event: str, fields: Fields) -> str:
    label = f"{level.upper():<7}"
    if level in _COLOURS and sys.stderr.isatty():
        label = f"\x1b[{_COLOURS[level]}m{label}\x1b[0m"
    return f"{_local(int(time.time()))} {label} {_words(event, fields)}"


def _words(event: str, fields: Fields) -> str:
    traceback = fields.pop("traceback", None)
    words = " ".join([event, *[f"{name}={_quoted(str(value))}" for name, value in fields.items()]])
    return f"{words}\n{traceback}" if traceback else words


def _quoted(text: str) -> str:
    plain = text and text.isprintable() and " " not in text and '"' not in text
    return text if plain else _json_line(text)


def _json_line(value: object) -> str:
    text = msgspec.json.encode(value).decode()
    return text if text.isascii() else text.translate(_LINE_ENDS)


def _traceback(cause: BaseException | None) -> str | None:
    return "".join(format_exception(cause)).rstrip() if cause else None


@lru_cache(maxsize=1)
def _utc(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))


@lru_cache(maxsize=1)
def _local(second: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(second))
