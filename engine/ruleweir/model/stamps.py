"""Times, run ids and rule keys."""

import secrets
import unicodedata
from datetime import UTC, datetime, timedelta
from functools import lru_cache

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def to_millis(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


@lru_cache(maxsize=4096)
def to_datetime(millis: int) -> datetime:
    return _EPOCH + millis * _MILLISECOND


@lru_cache(maxsize=4096)
def to_iso(millis: int) -> str:
    return to_datetime(millis).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def first_id_at(millis: int) -> str:
    """Return a lower bound for the ids of runs made from that moment on. Ids sort by time."""
    return f"{max(millis, 0) << 8:013x}"


class RunIds:
    def __init__(self, newest: str) -> None:
        """Continue after the newest id in the store, even if the clock has gone back."""
        self._last = int(newest[:13] or "0", 16)
        self._maker = secrets.token_hex(3)

    def new(self, now: int) -> str:
        self._last = max(self._last + 1, now << 8)
        return f"{self._last:013x}{self._maker}"


@lru_cache(maxsize=65_536)
def rule_key(name: str) -> str:
    """Normalise a rule's name, ignoring case and spacing. A rule's first name gives its key."""
    # No rule has a control character in its name, but PostgreSQL cannot even be asked for a NUL.
    return unicodedata.normalize("NFC", " ".join(name.split()).casefold()).replace("\0", "\1")
