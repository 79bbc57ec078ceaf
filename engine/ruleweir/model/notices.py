"""Notices: lasting conditions that do not stop a rule, but need a look."""

from typing import NamedTuple

from msgspec import Struct

ENGINE = ""
"""The rule key of a notice about the whole engine."""
OTHERS = "(others)"
"""The kind or subject under which notices are counted together once a rule has too many."""

_QUIET_MS = 3_600_000


class NoticeKey(NamedTuple):
    rule: str
    kind: str
    subject: str = ""


class Notice(Struct, frozen=True):
    """What is known of one condition. Times are those of its first and last reports."""

    text: str
    count: int
    first_at: int
    last_at: int
    dismissed_count: int | None = None
    """The count when someone dismissed it. None while it shows."""

    def followed_by(self, later: "Notice") -> "Notice":
        """Add a later report. A dismissal ends if the count has doubled, or after a quiet hour."""
        count, dismissed = self.count + later.count, self.dismissed_count
        has_doubled = later.count > 0 and count >= 2 * (dismissed or 0)
        if has_doubled or later.first_at - self.last_at >= _QUIET_MS:
            dismissed = None
        return Notice(later.text, count, self.first_at, later.last_at, dismissed)
